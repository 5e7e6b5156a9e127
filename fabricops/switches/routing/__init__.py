"""Routing on Ethernet switches: BGP sessions, forwarding tables and load balancing."""
