"""Addresses, GIDs and routes of NICs."""
