"""Opt-in protection for softmax, and for ERNIE and its relatives."""
