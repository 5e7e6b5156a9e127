"""The drill: each known fault is injected, and what is blamed for it is compared with what should be."""
