"""Builds, caches and loads the C++ library, and calls its ops."""
