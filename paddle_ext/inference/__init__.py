"""Serving: turns a model into one file for a session, or each of its regions into one op."""
