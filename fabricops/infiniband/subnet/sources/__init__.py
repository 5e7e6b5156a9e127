"""Where the evidence about a subnet comes from."""
