"""Simplifies a region. Each pass is a function that may offer a cheaper form of one term."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Sequence
from typing import Optional

import numpy as np

from . import folding, patterns
from .terms import Term, extents, in_order, make, reshape

# Takes a term, and a function that tells whether a term has just one reader.
Pass = Callable[[Term, Callable[[Term], bool]], Optional[Term]]


def _plain_arithmetic(term: Term, _: object) -> Term | None:
    """Constants go second, are added or multiplied by, and become numbers where they can."""
    if term.op not in ("add", "subtract", "multiply", "divide", "maximum", "minimum"):
        return None
    x, other = term.inputs
    if x.op == "constant":
        if term.op == "subtract":
            return make("add", make("affine", other, numbers=[-1, 0]), x)
        return None if term.op == "divide" or other.op == "constant" else make(term.op, other, x)
    if other.op != "constant" or not np.isfinite(array := other.payload).all():
        return None
    if term.op == "subtract":
        return make("add", x, -array)
    if term.op == "divide":
        return make("multiply", x, 1 / array) if (np.abs(array) > 1e-30).all() else None
    if array.size != 1 or array.ndim > x.ndim:
        return None
    number = array.item()
    op, *numbers = {
        "add": ("affine", 1, number),
        "multiply": ("affine", number, 0),
        "maximum": ("clamp", number, math.inf),
        "minimum": ("clamp", -math.inf, number),
    }[term.op]
    return make(op, x, numbers=numbers)


def _merge_repeats(term: Term, _: object) -> Term | None:
    if term.op == "affine" and np.allclose(term.numbers, [1, 0], rtol=1e-7, atol=0):
        return term.inputs[0]
    if not term.inputs or (inner := term.inputs[0]).op != term.op:
        return None
    if term.op == "affine":
        (a, b), (c, d) = inner.numbers, term.numbers
        numbers = [a * c, b * c + d]
        return (
            make("affine", *inner.inputs, numbers=numbers)
            if np.all(np.abs(numbers) < 1e30)
            else None
        )
    if term.op == "clamp":
        return make(
            "clamp",
            *inner.inputs,
            numbers=np.clip(inner.numbers, term.numbers[0], term.numbers[1]).tolist(),
        )
    if term.op == "transpose":
        order = [inner.numbers[int(axis)] for axis in term.numbers]
        return (
            inner.inputs[0]
            if order == sorted(order)
            else make("transpose", *inner.inputs, numbers=order)
        )
    return None


def _squeezes_as_reshapes(term: Term, _: object) -> Term | None:
    if term.op not in ("squeeze", "unsqueeze"):
        return None
    (x,), axis = term.inputs, int(term.numbers[0])
    shape = extents(x)
    shape[axis : axis + (term.op == "squeeze")] = [1] * (term.op == "unsqueeze")
    result = reshape(x, shape)
    assert isinstance(result, Term)
    return result


_ROUNDS: Sequence[Sequence[Pass]] = (
    (_plain_arithmetic, _merge_repeats),
    (
        patterns.gated_activations,
        patterns.layer_norms,
        patterns.gated_residuals,
        patterns.plain_pads,
        _merge_repeats,
    ),
    (
        folding.through_transposes,
        folding.into_weights,
        folding.pads,
        folding.crops,
        folding.parallel_branches,
        _merge_repeats,
    ),
    (_squeezes_as_reshapes,),
)


def simplify(outputs: list[Term]) -> list[Term]:
    for passes in _ROUNDS:
        changed = True
        while changed:
            outputs, changed = _sweep(outputs, passes)
    return outputs


def _sweep(outputs: list[Term], passes: Sequence[Pass]) -> tuple[list[Term], bool]:
    terms = in_order(outputs)
    # Reading only a size does not count: no pass changes a term's shape.
    readers = collections.Counter(
        [*outputs, *(x for term in terms if term.op != "extent" for x in term.inputs)]
    )
    successors: dict[Term, Term] = {}
    for term in terms:
        term.inputs = [successors.get(x, x) for x in term.inputs]
        for offer in passes:
            if better := offer(term, lambda x: readers[x] == 1):
                # Counts may only err upwards; the next sweep makes them exact.
                readers.update(
                    x for x in better.inputs if x not in term.inputs and better not in readers
                )
                readers[better] += readers[term] - (better in term.inputs)
                successors[term] = better
                break
    return [successors.get(x, x) for x in outputs], bool(successors)
