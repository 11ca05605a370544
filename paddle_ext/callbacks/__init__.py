"""NumPy functions as ops in any Paddle graph."""
