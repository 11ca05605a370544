"""Brings arithmetic and moves into the few forms that the other passes look for."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..terms import Term, affine, extents, make, reshape, transpose
from .facts import Facts


def _is_power_of_two(numbers: Any) -> bool:
    return bool((np.abs(np.frexp(numbers)[0]) == 0.5).all())


def plain_arithmetic(term: Term, facts: Facts) -> Term | None:
    """Constants go second, are added or multiplied by, and become numbers where they can."""
    if term.op not in ("add", "subtract", "multiply", "divide", "maximum", "minimum"):
        return None
    x, other = term.inputs
    if x.op == "constant":
        if term.op == "subtract":
            return make("add", affine(other, -1), x)
        return None if term.op == "divide" or other.op == "constant" else make(term.op, other, x)
    if other.op != "constant" or not np.isfinite(array := other.payload).all():
        return None
    if term.op == "subtract":
        return make("add", x, -array)
    if term.op == "divide":
        is_in_range = ((np.abs(array) > 1e-30) & (np.abs(array) < 1e30)).all()
        is_harmless = is_in_range and (facts.is_rounded(x) or _is_power_of_two(array))
        return make("multiply", x, 1 / array) if is_harmless else None
    if array.size != 1 or array.ndim > x.ndim:
        return None
    number = array.item()
    if term.op in ("add", "multiply"):
        return affine(x, shift=number) if term.op == "add" else affine(x, scale=number)
    low, high = (number, math.inf) if term.op == "maximum" else (-math.inf, number)
    return make("clamp", x, low=low, high=high)


def merged_affines(term: Term, facts: Facts) -> Term | None:
    """A shift is never scaled or added to: in ``(x - 1e6) * 0.3`` that would lose x's digits."""
    if term.op != "affine":
        return None
    (x,), scale, shift = term.inputs, term.attributes["scale"], term.attributes["shift"]
    if shift == 0 and abs(scale - 1) <= 1e-7 * facts.is_rounded(x):
        return x
    if x.op != "affine" or x.attributes["shift"] != 0:
        return None
    product = x.attributes["scale"] * scale
    if scale == 1 or (facts.is_rounded(x) and 1e-30 < abs(product) < 1e30):
        return affine(x.inputs[0], product, shift)
    return None


def merged_repeats(term: Term, _: Facts) -> Term | None:
    if not term.inputs or (inner := term.inputs[0]).op != term.op:
        return None
    if term.op == "clamp":
        bounds = term.attributes["low"], term.attributes["high"]
        low, high = np.clip([inner.attributes["low"], inner.attributes["high"]], *bounds).tolist()
        return make("clamp", *inner.inputs, low=low, high=high)
    if term.op == "transpose":
        order = [inner.attributes["order"][axis] for axis in term.attributes["order"]]
        merged: Term = transpose(inner.inputs[0], order)
        return merged
    return None


def squeezes_as_reshapes(term: Term, _: Facts) -> Term | None:
    if term.op not in ("squeeze", "unsqueeze"):
        return None
    (x,), axis = term.inputs, term.attributes["axis"]
    shape = extents(x)
    shape[axis : axis + (term.op == "squeeze")] = [1] * (term.op == "unsqueeze")
    result = reshape(x, shape)
    assert isinstance(result, Term)
    return result
