"""Readers of what benchmark programs print."""
