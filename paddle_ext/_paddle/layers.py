"""The settings of Paddle's layers, which they keep in private attributes."""

from __future__ import annotations

from typing import Any, NamedTuple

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


class NormSettings(NamedTuple):
    mean: Tensor
    variance: Tensor
    momentum: float
    epsilon: float
    use_global_stats: bool
    trainable_statistics: bool  # whether it uses the batch's even in eval()
    data_format: str
    activation: str | None


def norm_settings(layer: nn.BatchNorm | nn.BatchNorm2D) -> NormSettings:
    is_old = isinstance(layer, nn.BatchNorm)
    return NormSettings(
        layer._mean,
        layer._variance,
        layer._momentum,
        layer._epsilon,
        bool(layer._use_global_stats),
        layer._trainable_statistics if is_old else layer._use_global_stats is False,
        layer._data_layout if is_old else layer._data_format,
        layer._act if is_old else None,
    )


def layer_norm_epsilon(layer: nn.LayerNorm) -> float | None:
    """None unless it normalises the last axis alone."""
    return float(layer._epsilon) if len(layer._normalized_shape) == 1 else None
