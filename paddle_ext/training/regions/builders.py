"""Builders for the ops of custom_ops/network/ops/trained.h."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._ir.nodes import IrNode, Known, expand, make, tensor

_RAMP = {"low": 0, "high": 1}
# The activations that a norm or a layer can apply, with the attributes that they then need too.
FUNCTIONS: dict[str, dict[str, Any]] = {
    **{name: {} for name in ("clamp", "leaky_relu", "sigmoid", "swish", "gelu", "tanh")},
    **dict.fromkeys(["hardsigmoid", "hardswish"], _RAMP),
}
_OF_A_FUNCTION = ("function", "slope", "offset", "low", "high")


def absent() -> IrNode:
    """Fills the place of an optional input."""
    return tensor(np.zeros(0))


def is_absent(node: IrNode) -> bool:
    return node.op == "constant" and node.shape == (0,)


def zeros(sizes: Sequence[Any]) -> IrNode:
    return tensor(expand(tensor(np.zeros(())), sizes))


def detached(x: Known) -> Known:
    return IrNode("detach", [x], {}, x.ndim, x.dtype, shape=x.shape) if isinstance(x, IrNode) else x


def several(op: str, ranks: Sequence[int], *inputs: Known, **attributes: Any) -> list[IrNode]:
    """The results of an op, given their ranks."""
    first = make(op, *inputs, ndim=ranks[0], **attributes)
    first.further_results = ("float32",) * (len(ranks) - 1)
    return [first, *(result(first, index, ranks[index]) for index in range(1, len(ranks)))]


def result(first: IrNode, index: int, ndim: int) -> IrNode:
    return IrNode("result", [first], {"index": index}, ndim)


def layer(x: Known, weight: Known, bias: Known | None = None, **attributes: Any) -> IrNode:
    """A convolution or Linear. Fusion may give it a norm as input 1, and moments as result 1."""
    shift = absent() if bias is None else bias
    return several("layer", [x.ndim, 2], x, absent(), weight, shift, **attributes)[0]


def layer_grad(
    x: Known, norm: IrNode, weight: Known, *upstream: Known, **attributes: Any
) -> list[IrNode]:
    """Gives the gradients of a layer's x, norm, weight and bias.

    ``upstream`` is the gradient of the layer's output, or the four parts of a ThroughNorm.
    """
    filled = [*upstream, *(absent() for _ in range(4 - len(upstream)))]
    return several(
        "layer_grad", [x.ndim, 2, weight.ndim, 1], x, norm, weight, *filled, **attributes
    )


def as_function(activation: IrNode) -> dict[str, Any]:
    """The attributes that make a layer or a norm apply this activation itself."""
    return {"function": activation.op, **FUNCTIONS[activation.op], **activation.attributes}


def geometry_of(node: IrNode) -> dict[str, Any]:
    others = (*_OF_A_FUNCTION, "moments", "wants", "uses_batch")
    return {key: value for key, value in node.attributes.items() if key not in others}


def function_of(node: IrNode) -> dict[str, Any]:
    return {key: value for key, value in node.attributes.items() if key in _OF_A_FUNCTION}
