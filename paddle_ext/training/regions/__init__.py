"""Regions that train: parts of a graph whose two passes both run in the network runtime."""
