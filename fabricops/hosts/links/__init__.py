"""The counters of a host's links."""
