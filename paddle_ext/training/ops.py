"""The training ops, and the tensors that they take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import paddle

from .. import _paddle
from .._native.op import Op
from .._paddle import Tensor

CONV, CONV_WITH_BIAS = Op("paddle_ext_conv2d"), Op("paddle_ext_conv2d_bias")
LINEAR, LINEAR_WITH_BIAS = Op("paddle_ext_linear"), Op("paddle_ext_linear_bias")
NO_WINDOW = {"strides": [1, 1], "paddings": [0] * 4, "dilations": [1, 1], "same_padding": False}
NORM = Op("paddle_ext_batch_norm")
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


def take(*tensors: Any) -> bool:
    """Whether our dygraph kernels take these. Paddle gets the rest, and reports any mistake."""
    return (
        _paddle.in_dygraph()
        and not _paddle.amp_is_on()
        and all(
            isinstance(x, _paddle.EagerTensor)
            and x.is_dense()
            and _paddle.dtype_name(x.dtype) == "float32"
            and _paddle.device_of(x) == "cpu"
            and 0 not in x.shape
            for x in tensors
        )
    )


def run(op: Op, inputs: list[Tensor], attributes: Mapping[str, Any]) -> list[Tensor]:
    return op.run_directly(inputs, dict(attributes)) or op.run(inputs, attributes)


def is_recorded(x: Tensor) -> bool:
    return bool(paddle.is_grad_enabled() and not x.stop_gradient)
