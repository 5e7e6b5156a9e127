"""The firmware of cards, and its settings."""
