"""Lossless QoS on the RoCE ports of a host."""
