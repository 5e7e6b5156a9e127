"""What one node can see of the networks that it is on, without asking a switch or a subnet manager."""
