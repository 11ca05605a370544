"""The ops that run in dygraph by the rules of a region. Each takes the arguments of Paddle's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import paddle

from ..._ir.nodes import IrNode, make
from ..._ir.ops.operands import need
from ..._paddle import HAS_PIR, Tensor
from ..._paddle.diverting import Handler
from .. import ops
from ..regions.rules import RULES, dropout_mask
from .single import LEAST_COUNT, Single, broadcast_count


def _by_position(op: str, operands: int, attributes: str = "") -> Callable[..., Any]:
    """A rule takes its op's operands in order, and the attributes by name."""
    names = attributes.split()

    def build(*arguments: Any) -> Any:
        need(len(arguments) == operands + len(names), "this Paddle's op has other arguments")
        return RULES[op](*arguments[:operands], **dict(zip(names, arguments[operands:])))

    return build


def _function(op: str) -> Callable[..., Any]:
    return lambda x, name=None: RULES[op](x)


def _operator(op: str, is_reflected: bool = False) -> Single:
    def build(x: Any, y: Any, name: Any = None) -> Any:
        need(isinstance(x, IrNode) and isinstance(y, IrNode), "one operand is a number")
        return RULES[op](y, x) if is_reflected else RULES[op](x, y)

    return Single(build, broadcast_count)


def _reduction(op: str) -> Single:
    def build(x: IrNode, axis: Any = None, keepdim: bool = False) -> Any:
        return RULES[op](x, [] if axis is None else axis, keepdim=keepdim)

    # Paddle 3.3 takes over a microsecond a number for the gradient of an extreme.
    return Single(build, None if op == "mean" else lambda x, *_: 64 * ops.count(x))


def _sum(
    x: IrNode, axis: Any = None, dtype: Any = None, keepdim: bool = False, name: Any = None
) -> Any:
    need(dtype is None, "it is given a dtype")
    return RULES["sum"](x, [] if axis is None else axis, keepdim=keepdim)


def _power(x: IrNode, y: Any) -> Any:
    need(isinstance(y, (int, float)), "its exponent is a tensor")
    return RULES["pow"](x, y)


def _layer_norm(x: IrNode, scale: Any, bias: Any, epsilon: float, begin_norm_axis: int) -> Any:
    if scale and bias and begin_norm_axis == x.ndim - 1:  # which needs no sizes
        return make("layer_norm", x, scale, bias, epsilon=epsilon)
    return RULES["layer_norm"](x, scale, bias, epsilon=epsilon, begin_norm_axis=begin_norm_axis)


def _mish(x: IrNode, threshold: float) -> Any:
    return RULES["mish"](x, threshold=threshold)


def _grid_sample(
    x: IrNode,
    grid: IrNode,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: Any = None,
) -> Any:
    return RULES["grid_sample"](
        x, grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners
    )


def _transposed(op: str) -> Single:
    def build(
        x: Any,
        weight: Any,
        strides: Any,
        paddings: Any,
        output_padding: Any,
        output_size: Any,
        padding_algorithm: str,
        groups: int,
        dilations: Any,
        data_format: str,
    ) -> Any:
        return RULES[op](
            x,
            weight,
            output_size,
            strides=strides,
            paddings=paddings,
            output_padding=output_padding,
            padding_algorithm=padding_algorithm,
            groups=groups,
            dilations=dilations,
            data_format=data_format,
        )

    return Single(build, lambda x, weight, *_: ops.count(x) * ops.count(weight))


def _resize(op: str) -> Single:
    names = "data_format out_d out_h out_w scale interp_method align_corners align_mode"
    return Single(_by_position(op, 4, names), lambda x, *_: 8 * ops.count(x))


_einsum = Single(lambda operands, equation: RULES["einsum"](operands, equation=equation))
_mask = Single(dropout_mask)
_multiply = _operator("multiply")


def _run_einsum(_stock: Any, operands: list[Tensor], equation: str) -> Any:
    y = _einsum(None, operands, equation)
    return None if y is None else (y, [], [])


def _dropout(
    _stock: Any,
    x: Any,
    given_seed: Any,
    p: Any,
    is_test: bool,
    mode: str,
    seed: int,
    fix_seed: bool,
) -> Any:
    """It draws the very mask that Paddle's would."""
    is_usual = given_seed is None and not (is_test or fix_seed) and isinstance(p, float)
    if not (is_usual and 0 < p < 1 and ops.take(x) and ops.count(x) >= LEAST_COUNT):
        return None
    shaped = paddle.empty(x.shape, "float32")  # only its shape is read
    if (mask := _mask(None, shaped, p, mode == "upscale_in_train")) is None:
        return None
    y = _multiply(paddle.multiply, x, mask)
    return y if HAS_PIR else (y, None)  # Paddle 2.6 also returns its mask, and never reads it


_POOL = """strides paddings ceil_mode exclusive data_format pooling_type global_pooling adaptive
    padding_algorithm"""

_BUILDERS: dict[str, Callable[..., Any]] = {
    **{op: _function(op) for op in ("sigmoid", "tanh", "log")},
    "gelu": lambda x, approximate=False, name=None: RULES["gelu"](
        x, approximate=approximate in (True, "tanh")
    ),
    "leaky_relu": _by_position("leaky_relu", 1, "negative_slope"),
    "elu": _by_position("elu", 1, "alpha"),
    "mish": _mish,
    "softplus": lambda x, beta=1, threshold=20, name=None: RULES["softplus"](
        x, beta=beta, threshold=threshold
    ),
    "prelu": _by_position("prelu", 2, "data_format mode"),
    "softmax": _by_position("softmax", 1, "axis"),
    "log_softmax": _by_position("log_softmax", 1, "axis"),
    "layer_norm": _layer_norm,
    "group_norm": _by_position("group_norm", 3, "epsilon groups data_format"),
    "instance_norm": _by_position("instance_norm", 3, "epsilon"),
    "pool2d": _by_position("pool2d", 2, _POOL),
    "pad3d": _by_position("pad3d", 2, "mode pad_value data_format"),
    "grid_sample": _grid_sample,
    "concat": _by_position("concat", 2),
    "stack": _by_position("stack", 1, "axis"),
    "sum": _sum,
    "pow": _power,
    "Tensor.__pow__": _power,
}
_OPERATORS = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv"}

HANDLERS: dict[str, Handler] = {
    **{op: Single(build) for op, build in _BUILDERS.items()},
    **{op: _operator(op) for op in (*_OPERATORS, "maximum", "minimum")},
    **{f"Tensor.__{method}__": _operator(op) for op, method in _OPERATORS.items()},
    **{f"Tensor.__r{method}__": _operator(op, True) for op, method in _OPERATORS.items()},
    **{op: _reduction(op) for op in ("mean", "max", "min")},
    **{op: _resize(op) for op in ("nearest_interp", "bilinear_interp")},
    **{op: _transposed(op) for op in ("conv2d_transpose", "depthwise_conv2d_transpose")},
    "einsum": _run_einsum,
    "dropout": _dropout,
}
