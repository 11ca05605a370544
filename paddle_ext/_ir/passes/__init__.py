"""Simplifies a region. Each pass is a function that may offer a cheaper form of one node."""
