"""Lossless QoS on Ethernet switches."""
