"""What a site keeps between runs."""
