"""Finds where a graph would round a size otherwise than Python did.

In dygraph a size is a Python number, and ``int(33 / 1.1)`` is 29. In a graph's float32 it is 30.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from ..._paddle.graph import Node, Value
from ..precision.sensitivity import is_step

# How often a number may have been rounded. After one rounding, both widths agree on its whole part.
_EXACT, _ROUNDED_ONCE, _INEXACT = range(3)

_SIZES = ("shape", "shape64", "numel")
_MOVES = ("assign", "cast", "concat", "full", "full_with_tensor", "reshape", "slice", "stack")
_EXACT_ON_SMALL_NUMBERS = ("abs", "add", "maximum", "minimum", "multiply", "scale", "subtract")
_SCALINGS = ("multiply", "scale")
_ROUND_ONCE = ("divide", "elementwise_pow", "pow", "sqrt")


def rounds_a_size(blocks: Sequence[Sequence[Node]]) -> bool:
    roundings: dict[Value, int] = {}  # of all that follows from sizes and literals alone
    from_sizes, powers_of_two, large = set[Value](), set[Value](), set[Value]()
    for node in itertools.chain(*blocks):
        outputs = list(filter(None, node.outputs))
        if node.type in _SIZES:
            roundings.update(dict.fromkeys(outputs, _EXACT))
            from_sizes.update(outputs)
        elif not node.is_feed and node.type != "parameter" and roundings.keys() >= {*node.reads()}:
            worst = max([_of_literals(node), *(roundings[x] for x in node.reads())])
            if node.type in ("full", *_SCALINGS) and _has_a_large_literal(node):
                large.update(outputs)
            elif node.type in ("cast", *_SCALINGS) and not large.isdisjoint(node.reads()):
                large.update(outputs)
                worst = _INEXACT
            if not from_sizes.isdisjoint(node.reads()):
                if worst == _INEXACT and (is_step(node) or node.type == "arange"):
                    return True
                from_sizes.update(outputs)
            if node.type == "full" and _is_power_of_two(node.attributes["value"]):
                powers_of_two.update(outputs)
            if node.type != "divide" or node.inputs[1] not in powers_of_two:
                worst = _after(node, worst)
            roundings.update({y: worst * ("float" in y.dtype) for y in outputs})
    return False


def _literals(node: Node) -> list[float]:
    return [n for n in [*node.inputs, *node.attributes.values()] if isinstance(n, float)]


def _has_a_large_literal(node: Node) -> bool:
    """A size times such a literal may pass 2^24, beyond which float32 skips whole numbers."""
    return any(abs(n) > 4096 for n in _literals(node))


def _is_power_of_two(number: object) -> bool:
    return isinstance(number, (int, float)) and math.frexp(number)[0] == 0.5


def _of_literals(node: Node) -> int:
    return _EXACT if all((n * 256).is_integer() for n in _literals(node)) else _INEXACT


def _after(node: Node, worst: int) -> int:
    if is_step(node):
        return _EXACT
    if node.type in _MOVES or (worst == _EXACT and node.type in _EXACT_ON_SMALL_NUMBERS):
        return worst
    return _ROUNDED_ONCE if worst == _EXACT and node.type in _ROUND_ONCE else _INEXACT
