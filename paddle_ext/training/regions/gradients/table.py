"""The table of gradient rules, and what its families share.

A rule takes a node, its gradient, and the nodes that want one. It yields pairs of an earlier node
and a partial gradient for it. One that nobody wants is never written, so it costs nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Iterator
from typing import Any

import numpy as np

from ...._ir.nodes import IrNode, extents, make, reshape, size

Partials = Iterator[tuple[IrNode, Any]]
Rule = Callable[[IrNode, Any, Container[IrNode]], Partials]

RULES: dict[str, Rule] = {}


def rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def of_one(*ops: str) -> Callable[[Callable[..., Any]], None]:
    """For a rule ``(x, y, dy) -> dx``, where x is the op's first input and y its result."""

    def register(function: Callable[..., Any]) -> None:
        rule(*ops)(lambda y, dy, _: iter([(y.inputs[0], function(y.inputs[0], y, dy))]))

    return register


times = functools.partial(make, "multiply")
ZERO = np.zeros((), "float32")


def row_sums(x: IrNode) -> IrNode:
    return make("sum", x, axes=[x.ndim - 1])


def summed_to(x: IrNode, gradient: Any) -> Any:
    """Undoes a broadcast of x. If there was none, the runtime drops the sum."""
    shape = [*[1] * (gradient.ndim - x.ndim), *extents(x)]
    summed = make("sum_to", gradient, *map(size, shape))
    return summed if x.ndim == gradient.ndim else reshape(summed, extents(x))
