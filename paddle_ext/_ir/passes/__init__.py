"""Simplifies a region. Each pass is a function that may offer a cheaper form of one node."""

from .simplify import simplify

__all__ = ["simplify"]
