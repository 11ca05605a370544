"""The training ops, and the tensors that they take."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import paddle

from .. import _paddle
from .._native.op import Op
from .._paddle import Tensor
from .._paddle.storage import while_pointing

CONV, CONV_WITH_BIAS = Op("paddle_ext_conv2d"), Op("paddle_ext_conv2d_bias")
LINEAR, LINEAR_WITH_BIAS = Op("paddle_ext_linear"), Op("paddle_ext_linear_bias")
NO_WINDOW = {"strides": [1, 1], "paddings": [0] * 4, "dilations": [1, 1], "same_padding": False}
NORM = Op("paddle_ext_batch_norm")
ACTIVATIONS = ("relu", "relu6", "hardsigmoid", "hardswish", "swish", "silu")
_CONTIGUOUS = Op("paddle_ext_contiguous")
_ACTIVATION, _CLAMP = Op("paddle_ext_activation"), Op("paddle_ext_clamp")


def activation_op(name: str) -> Op:
    return _CLAMP if name in ("relu", "relu6", "hardsigmoid") else _ACTIVATION


def activation_attributes(name: str, slope: float = 0.0, offset: float = 0.0) -> dict[str, Any]:
    name = "swish" if name == "silu" else name
    return {"activation": name, "slope": float(slope), "offset": float(offset)}


def norm_attributes(
    momentum: float, epsilon: float, is_test: bool, use_global_stats: bool | None
) -> dict[str, Any]:
    return {
        "momentum": float(momentum),
        "epsilon": float(epsilon),
        "is_test": is_test,
        "use_global_stats": bool(use_global_stats),
        **activation_attributes("identity"),
    }


def count(x: Tensor) -> int:
    return math.prod(x.shape)  # x.size takes ten times as long


def is_plain(x: Any) -> bool:
    """Whether it is a dygraph tensor of float32 on the CPU, and not empty."""
    return (
        isinstance(x, _paddle.EagerTensor)
        and _paddle.dtype_name(x.dtype) == "float32"
        and _paddle.is_dense_on_cpu(x)
        and 0 not in x.shape
    )


def take(*tensors: Any) -> bool:
    """Whether our dygraph kernels take these. Paddle gets the rest, and reports any mistake."""
    return all(map(is_plain, tensors)) and _paddle.in_dygraph() and not _paddle.amp_is_on()


def contiguous(x: Tensor) -> Tensor:
    """A row-major copy of a plain tensor, with no gradient."""
    with paddle.no_grad():
        return _CONTIGUOUS.run_directly([x], {})[0]


def without_views(tensors: Iterable[Any], work: Callable[[], Any]) -> Any:
    """Runs ``work`` while each strided tensor is a copy, which Paddle would make more slowly."""
    views = {id(x): x for x in tensors if is_plain(x) and not x.is_contiguous()}
    return while_pointing([(x, contiguous(x)) for x in views.values()], work) if views else work()


def run(op: Op, inputs: list[Tensor], attributes: Mapping[str, Any]) -> list[Tensor]:
    def work() -> list[Tensor]:
        return op.run_directly(inputs, dict(attributes)) or op.run(inputs, attributes)

    return work() if all(x.is_contiguous() for x in inputs) else without_views(inputs, work)


def is_recorded(x: Tensor) -> bool:
    return bool(paddle.is_grad_enabled() and not x.stop_gradient)
