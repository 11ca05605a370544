"""Serving in int16 and int8: which layers may round, and what they need to know to do so."""
