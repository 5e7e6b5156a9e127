"""The checks of traffic tests."""
