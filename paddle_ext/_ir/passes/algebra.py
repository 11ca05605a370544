"""Brings arithmetic and moves into the few forms that the other passes look for."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..nodes import IrNode, affine, extents, make, reshape, transpose
from .facts import Facts


def _is_power_of_two(numbers: Any) -> bool:
    return bool((np.abs(np.frexp(numbers)[0]) == 0.5).all())


def plain_arithmetic(node: IrNode, facts: Facts) -> IrNode | None:
    """``c + x`` becomes ``x + c``, ``x - c`` becomes ``x + -c``, and a scalar c an attribute."""
    if node.op not in ("add", "subtract", "multiply", "divide", "maximum", "minimum"):
        return None
    x, other = node.inputs
    if x.op == "constant":
        if node.op == "subtract":
            return make("add", affine(other, -1), x)
        return None if node.op == "divide" or other.op == "constant" else make(node.op, other, x)
    if other.op != "constant" or not np.isfinite(array := other.payload).all():
        return None
    if node.op == "subtract":
        return make("add", x, -array)
    if node.op == "divide":
        is_in_range = ((np.abs(array) > 1e-30) & (np.abs(array) < 1e30)).all()
        is_harmless = is_in_range and (facts.is_rounded(x) or _is_power_of_two(array))
        return make("multiply", x, 1 / array) if is_harmless else None
    if array.size != 1 or array.ndim > x.ndim:
        return None
    number = array.item()
    if node.op in ("add", "multiply"):
        return affine(x, shift=number) if node.op == "add" else affine(x, scale=number)
    low, high = (number, math.inf) if node.op == "maximum" else (-math.inf, number)
    return make("clamp", x, low=low, high=high)


def merged_affines(node: IrNode, facts: Facts) -> IrNode | None:
    """A shift is never scaled or added to: in ``(x - 1e6) * 0.3`` that would lose x's digits."""
    if node.op != "affine":
        return None
    (x,), scale, shift = node.inputs, node.attributes["scale"], node.attributes["shift"]
    if shift == 0 and abs(scale - 1) <= 1e-7 * facts.is_rounded(x):
        return x
    if x.op != "affine" or x.attributes["shift"] != 0:
        return None
    product = x.attributes["scale"] * scale
    if scale == 1 or (facts.is_rounded(x) and 1e-30 < abs(product) < 1e30):
        return affine(x.inputs[0], product, shift)
    return None


def merged_repeats(node: IrNode, _: Facts) -> IrNode | None:
    if not node.inputs or (inner := node.inputs[0]).op != node.op:
        return None
    if node.op == "clamp":
        bounds = node.attributes["low"], node.attributes["high"]
        low, high = np.clip([inner.attributes["low"], inner.attributes["high"]], *bounds).tolist()
        return make("clamp", *inner.inputs, low=low, high=high)
    if node.op == "transpose":
        order = [inner.attributes["order"][axis] for axis in node.attributes["order"]]
        merged: IrNode = transpose(inner.inputs[0], order)
        return merged
    return None


def squeezes_as_reshapes(node: IrNode, _: Facts) -> IrNode | None:
    if node.op not in ("squeeze", "unsqueeze"):
        return None
    (x,), axis = node.inputs, node.attributes["axis"]
    shape = extents(x)
    shape[axis : axis + (node.op == "squeeze")] = [1] * (node.op == "unsqueeze")
    result = reshape(x, shape)
    assert isinstance(result, IrNode)
    return result
