"""Similarity between boxes, and non-maximum suppression."""
