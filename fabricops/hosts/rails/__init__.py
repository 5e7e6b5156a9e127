"""What intent gives a NIC for its fabric: an address with its routes, and its half of adaptive routing."""
