"""GPUs and their drivers, as far as the fabric depends on them."""
