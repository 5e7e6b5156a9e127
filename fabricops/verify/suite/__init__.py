"""The testinfra suite: the checks that `drift` shares, and what only a live host can be asked."""
