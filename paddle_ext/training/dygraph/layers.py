"""Convolutions, products, batch norm and the commonest activations, which have ops of their own."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import paddle

from ... import _paddle
from ..._paddle import Tensor
from ..._paddle.diverting import Handler
from ..._paddle.tracing import is_building_for_old_sot
from ...conv import suitability
from ...conv.functional import convolve
from ...conv.options import as_stock_computes
from .. import marks, ops
from ..regions.rules import RULES
from .single import Single

# Fewer rows, as in a decoder's step, do not repay the packing of the other matrix.
_LEAST_ROWS = 8
# Without gradients, Paddle's own product ends this many multiply-adds before ours has begun.
_LEAST_PRODUCT = 500_000


def _convolution(
    _stock: Any,
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    padding_algorithm: Any = None,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    *_others: Any,
    **_by_name: Any,
) -> Any:
    if not (_paddle.is_tensor(x) and _paddle.is_tensor(weight)) or not x.ndim == weight.ndim == 4:
        return None
    if bias is not None and list(getattr(bias, "shape", ())) != [weight.shape[0]]:
        return None
    if not all(isinstance(each, (list, tuple)) for each in (stride, padding, dilation)):
        return None
    inputs = [x, weight] if bias is None else [x, weight, bias]
    settings = stride, padding, padding_algorithm, dilation
    if suitability.is_depthwise(weight.shape, groups):
        if not _takes_depthwise(x) or suitability.reason_to_leave(weight.shape, groups, stride):
            return None
        options = as_stock_computes(*settings, groups, data_format)
        return ops.without_views(inputs, lambda: convolve(x, weight, bias, options))
    if not ops.take(*inputs) or x.shape[data_format.index("C")] != weight.shape[1] * groups:
        return None
    if data_format == "NHWC":
        return _channels_last(None, x, weight, bias, *settings, groups)
    op = ops.CONV if bias is None else ops.CONV_WITH_BIAS
    return ops.run(op, inputs, as_stock_computes(*settings, 0, "NCHW"))[0]


def _takes_depthwise(x: Tensor) -> bool:
    """It alone also goes into graphs, since no region can stand for it on an npu or an export."""
    if not _paddle.in_dygraph() and (marks.cover_everything or is_building_for_old_sot()):
        return False
    return not suitability.obstacle_on(_paddle.device_of(x))


def _build_channels_last(
    x: Any,
    weight: Any,
    bias: Any,
    strides: Any,
    paddings: Any,
    algorithm: str,
    dilations: Any,
    groups: int,
) -> Any:
    settings = {"strides": strides, "paddings": paddings, "dilations": dilations, "groups": groups}
    return RULES["conv2d"](
        x, weight, bias, padding_algorithm=algorithm, data_format="NHWC", **settings
    )


_channels_last = Single(_build_channels_last, lambda x, weight, *_: ops.count(x) * weight.shape[0])


def _conv2d(
    stock: Any,
    x: Any,
    weight: Any,
    stride: Any,
    padding: Any,
    algorithm: str,
    dilation: Any,
    groups: int,
    data_format: str,
) -> Any:
    return _convolution(
        stock, x, weight, None, stride, padding, algorithm, dilation, groups, data_format
    )


def _linear(_stock: Any, x: Any, weight: Any, bias: Any) -> Any:
    inputs = [x, weight] if bias is None else [x, weight, bias]
    if not ops.take(*inputs) or len(weight.shape) != 2 or x.shape[-1:] != weight.shape[:1]:
        return None
    if bias is not None and bias.shape != weight.shape[1:]:
        return None
    rows = ops.count(x) // weight.shape[0]
    is_small = rows < _LEAST_ROWS or rows * ops.count(weight) < _LEAST_PRODUCT
    if is_small and not any(map(ops.is_recorded, inputs)):
        return None
    return ops.run(ops.LINEAR if bias is None else ops.LINEAR_WITH_BIAS, inputs, ops.NO_WINDOW)[0]


def _build_product(x: Any, y: Any, transpose_x: bool, transpose_y: bool) -> Any:
    return RULES["matmul"](x, y, transpose_x=transpose_x, transpose_y=transpose_y)


def _product_work(x: Tensor, y: Tensor) -> int:
    """Each number is used many times, unless the matrices are thin."""
    uses: int = min(*x.shape[-1:], *y.shape[-1:], _LEAST_ROWS)
    return max(ops.count(x), ops.count(y)) * uses


_product = Single(_build_product, _product_work)


def _matmul(
    stock: Any,
    x: Any,
    y: Any,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: Any = None,
) -> Any:
    if not ops.take(x, y):
        return None
    if len(y.shape) == 2 and not (transpose_x or transpose_y):
        return _linear(stock, x, y, None)
    if x.ndim < 2 or x.shape[-1 if transpose_x else -2] < _LEAST_ROWS:
        return ops.without_views([x, y], lambda: stock(x, y, transpose_x, transpose_y))
    return _product(None, x, y, transpose_x, transpose_y)


def _bmm(stock: Any, x: Any, y: Any) -> Any:
    are_batches = ops.take(x, y) and x.ndim == y.ndim == 3 and x.shape[0] == y.shape[0]
    return _product(None, x, y, False, False) if are_batches and x.shape[1] >= _LEAST_ROWS else None


def _batch_norm(
    _stock: Any,
    x: Any,
    mean: Any,
    variance: Any,
    scale: Any,
    bias: Any,
    is_test: bool,
    momentum: float,
    epsilon: float,
    data_format: str,
    use_global_stats: bool,
    trainable_statistics: bool,
) -> Sequence[Any] | None:
    if not ops.take(x, scale, bias, mean, variance) or data_format != "NCHW":
        return None
    shape = x.shape
    if not all(each.shape == shape[1:2] for each in (scale, bias, mean, variance)):
        return None
    # Paddle has rules of its own for one number a channel, and for batch statistics in eval().
    if ops.count(x) == shape[1] or (is_test and trainable_statistics):
        return None
    if not (mean.is_contiguous() and variance.is_contiguous()):  # a copy would get the update
        return None
    # A loop that unfreezes every parameter reaches the statistics too, which have no gradient.
    statistics = [held if held.stop_gradient else held.detach() for held in (mean, variance)]
    images = x if len(shape) == 4 else x.reshape([*shape[:2], 1, -1])
    attributes = ops.norm_attributes(momentum, epsilon, is_test, use_global_stats)
    y = ops.run(ops.NORM, [images, scale, bias, *statistics], attributes)[0]
    return (y if len(shape) == 4 else y.reshape(shape), mean, variance, None, None, None)


def _activation(name: str, _stock: Any, x: Any, *ramp: Any) -> Any:
    is_usual = len(ramp) == 2 * (name == "hardsigmoid")
    if not (is_usual and ops.take(x) and all(isinstance(n, (int, float)) for n in ramp)):
        return None
    return ops.run(ops.activation_op(name), [x], ops.activation_attributes(name, *ramp))[0]


HANDLERS: dict[str, Handler] = {
    "convolution": _convolution,
    "conv2d": _conv2d,
    "linear": _linear,
    "matmul": _matmul,
    "Tensor.__matmul__": lambda _stock, x, y: _matmul(paddle.matmul, x, y),
    "bmm": _bmm,
    "batch_norm": _batch_norm,
    **{name: functools.partial(_activation, name) for name in ops.ACTIVATIONS},
    # The act of a BatchNorm goes by these.
    "legacy.relu": functools.partial(_activation, "relu"),
    "legacy.relu6": functools.partial(_activation, "relu6"),
    "legacy.swish": functools.partial(_activation, "swish"),
    "legacy.hard_swish": functools.partial(_activation, "hardswish"),
}
