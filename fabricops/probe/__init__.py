"""What runs on a host to record its evidence."""
