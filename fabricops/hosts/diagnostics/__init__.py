"""Early signs of failing hardware, which take too long to read in a Prolog."""
