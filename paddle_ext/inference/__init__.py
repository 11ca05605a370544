"""``optimize``: replaces each region of a model that we can run by one op."""
