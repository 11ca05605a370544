"""Opt-in protection for softmax and for ERNIE models."""
