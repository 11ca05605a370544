"""Regions that train: parts of a graph whose two passes both run in the network runtime."""

from .replacing import replace_regions

__all__ = ["replace_regions"]
