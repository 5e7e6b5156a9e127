"""OpenSM: its files, its hosts and its election."""
