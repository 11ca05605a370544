"""Builds, caches and loads the engine and the ops, and calls the ops."""
