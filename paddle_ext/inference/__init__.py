"""``optimize``: replaces each region of a model that we can run by one op."""

from . import regions  # noqa: F401  it declares that op when the library loads
