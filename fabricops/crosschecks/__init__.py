"""What needs hosts and switches together: cables and paths."""
