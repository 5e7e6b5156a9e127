"""The way between NICs, GPUs and memory."""
