"""NumPy functions as ops in any Paddle graph."""

from . import bridge  # noqa: F401  it connects the py_func ops when the library loads
