"""Two sites side by side, as `topology compare` gives them."""
