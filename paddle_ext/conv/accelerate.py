"""What accelerate makes of a depthwise ``Conv2D``. Pickles name this module."""

from __future__ import annotations

import warnings
from typing import Any

import paddle
from paddle.nn import functional as F

from .. import _paddle
from .._native.library import has_cann
from .._paddle import Tensor, overrides
from .._paddle.exporting import before_each_save
from .._paddle.layers import conv_settings, pad_edges
from .functional import convolve
from .options import as_stock_computes


def _warn_of_our_op(saved: Any) -> None:
    layers = saved.sublayers(include_self=True) if isinstance(saved, paddle.nn.Layer) else []
    if any(overrides.override_of(layer) is AcceleratedConv2D for layer in layers):
        warnings.warn(
            "accelerate: the exported model holds an op of paddle_ext, so it opens only in Python, "
            "after paddle_ext.load_ops(); for a stock model, call paddle_ext.restore(model) first.",
            stacklevel=4,
        )


class AcceleratedConv2D(paddle.nn.Conv2D):
    on_apply = staticmethod(lambda _: before_each_save(_warn_of_our_op))

    def forward(self, x: Tensor = None, **aliases: Any) -> Tensor:
        stride, padding, algorithm, dilation, groups, data_format = conv_settings(self)
        x = pad_edges(self, _paddle.layer_input(self, x, aliases))
        return _convolve_like_stock(
            x, self.weight, self.bias, stride, padding, algorithm, dilation, groups, data_format
        )


@_paddle.runs_in_every_mode
def _convolve_like_stock(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    algorithm: str,
    dilation: Any,
    groups: int,
    data_format: str,
) -> Tensor:
    if not _has_our_kernel(x):
        padding = padding if algorithm == "EXPLICIT" else algorithm
        return F.conv2d(x, weight, bias, stride, padding, dilation, groups, data_format)
    options = as_stock_computes(stride, padding, algorithm, dilation, groups, data_format)
    return convolve(x, weight, bias, options)


def _has_our_kernel(x: Tensor) -> bool:
    if not _paddle.is_tensor(x):
        return False
    device = _paddle.device_of(x)
    return device == "cpu" or (device == "npu" and not npu_obstacle())


def npu_obstacle() -> str | None:
    """Why our op would fail on npu where Paddle's runs."""
    if _paddle.npu_uses_private_formats():
        return "FLAGS_npu_storage_format is on"
    return None if has_cann() else "CANN's aclnn libraries were not found"
