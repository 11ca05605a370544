"""Builds, caches and loads the C++ library, and calls its ops."""

import importlib

from .library import on_load


# Features such as py_func complete the library as it loads, so they must be imported by then. That
# is not yet so if an unpickled layer, or a DataFlow node, is the first to load it.
@on_load
def _import_every_feature(_: object) -> None:
    importlib.import_module("paddle_ext._api")
