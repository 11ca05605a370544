"""Builders for the ops of custom_ops/network/ops/trained.h."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...inference.terms import Known, Term, expand, make, tensor

_RAMP = {"low": 0, "high": 1}
# The functions that a norm or a layer can apply, with what their own ops leave unsaid.
FUNCTIONS: dict[str, dict[str, Any]] = {
    **{name: {} for name in ("clamp", "leaky_relu", "sigmoid", "swish", "gelu", "tanh")},
    **dict.fromkeys(["hardsigmoid", "hardswish"], _RAMP),
}
_OF_A_FUNCTION = ("function", "slope", "offset", "low", "high")


def absent() -> Term:
    return tensor(np.zeros(0))


def is_absent(term: Term) -> bool:
    return term.op == "constant" and term.shape == (0,)


def zeros(sizes: Sequence[Any]) -> Term:
    return tensor(expand(tensor(np.zeros(())), sizes))


def detached(x: Known) -> Known:
    return Term("detach", [x], {}, x.ndim, x.dtype, shape=x.shape) if isinstance(x, Term) else x


def several(op: str, ranks: Sequence[int], *inputs: Known, **attributes: Any) -> list[Term]:
    """The results of an op, given their ranks."""
    first = make(op, *inputs, ndim=ranks[0], **attributes)
    first.results = len(ranks)
    return [first, *(result(first, index, ranks[index]) for index in range(1, len(ranks)))]


def result(first: Term, index: int, ndim: int) -> Term:
    return Term("result", [first], {"index": index}, ndim)


def layer(x: Known, weight: Known, bias: Known | None = None, **attributes: Any) -> Term:
    """Its second input is a norm's coefficients, and its second result its moments."""
    shift = absent() if bias is None else bias
    return several("layer", [x.ndim, 2], x, absent(), weight, shift, **attributes)[0]


def layer_grad(
    x: Known, norm: Term, weight: Known, *upstream: Known, **attributes: Any
) -> list[Term]:
    """``upstream`` is z's gradient. Or it is that of z's norm, z, and that norm's two tensors."""
    filled = [*upstream, *(absent() for _ in range(4 - len(upstream)))]
    return several(
        "layer_grad", [x.ndim, 2, weight.ndim, 1], x, norm, weight, *filled, **attributes
    )


def as_function(activation: Term) -> dict[str, Any]:
    """The attributes by which another op applies it."""
    return {"function": activation.op, **FUNCTIONS[activation.op], **activation.attributes}


def geometry_of(term: Term) -> dict[str, Any]:
    others = (*_OF_A_FUNCTION, "moments", "wants")
    return {key: value for key, value in term.attributes.items() if key not in others}


def function_of(term: Term) -> dict[str, Any]:
    return {key: value for key, value in term.attributes.items() if key in _OF_A_FUNCTION}
