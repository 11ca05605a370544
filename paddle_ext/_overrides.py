"""Pickles of accelerated and guarded layers from the first release name this function."""

from ._paddle.overrides import blank_layer as _blank_layer

__all__ = ["_blank_layer"]
