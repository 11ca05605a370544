"""The settings of Paddle's layers, which they keep in private attributes."""

from __future__ import annotations

from typing import Any

from paddle import nn
from paddle.nn import functional as F

from .tensors import Tensor


def conv_settings(layer: nn.Conv2D) -> tuple[Any, Any, str, Any, int, str]:
    """Its strides, padding, padding algorithm, dilations, groups and data format."""
    padding = layer._updated_padding, layer._padding_algorithm
    return (layer._stride, *padding, layer._dilation, layer._groups, layer._data_format)


def padding_as_given(layer: nn.Conv2D) -> Any:
    """The padding that the convolution itself must add, after :func:`pad_edges`."""
    return layer._padding if layer._padding_mode == "zeros" else 0


def pad_edges(layer: nn.Conv2D, x: Tensor) -> Tensor:
    """Applies a ``padding_mode`` other than zeros, which our ops do not have."""
    if layer._padding_mode == "zeros":
        return x
    pads = layer._reversed_padding_repeated_twice
    return F.pad(x, pads, mode=layer._padding_mode, data_format=layer._data_format)


def norm_format(layer: nn.Layer) -> str:
    """A batch norm's data format, such as "NCHW". Any other layer has an empty one."""
    if not hasattr(layer, "_variance"):
        return ""
    found = str(vars(layer).get("_data_format") or vars(layer).get("_data_layout", ""))
    return "" if found == "NC" else found
