"""What runs in pods. It keeps to Python 3.9 and its standard library, so that any stock image can run it."""
