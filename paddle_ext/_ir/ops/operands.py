"""The table of rules that turn Paddle's ops into IR nodes, and the checks on their operands.

A rule takes the op's operands, in PIR's order, and its attributes by name. An attribute that the
rule does not name is one that we do not understand, and its op stays with Paddle.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..._paddle import Array
from ..nodes import IrNode, Known, Size, Unsupported

Rule = TypeVar("Rule", bound=Callable[..., Any])

RULES: dict[str, Callable[..., Any]] = {}

_MOST_WINDOW = 4096  # as custom_ops/network/text.cc allows


def rule(*op_types: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, function))
        return function

    return register


def need(holds: Any, reason: str) -> None:
    if not holds:
        raise Unsupported(reason)


def constant(x: Any, name: str) -> Array:
    need(
        not isinstance(x, IrNode) and np.asarray(x).dtype != object, f"its {name} is not a constant"
    )
    return np.asarray(x)


def number(x: Any, name: str) -> float:
    array = constant(x, name)
    need(array.size == 1 and not np.isnan(array.item()), f"its {name} is not one number")
    return float(array.item())


def sizes(operand: Any) -> list[Any]:
    """Integers and Sizes, from one tensor of them or from a list."""
    parts = operand if isinstance(operand, list) else [operand]
    need(
        not any(isinstance(part, IrNode) for part in parts),
        "a size is computed from a tensor's numbers",
    )
    return [n if isinstance(n, Size) else int(n) for part in parts for n in np.ravel(part)]


def integers(operand: Any, name: str) -> list[int]:
    return [int(n) for n in constant(sizes(operand), name)]


def axes(operand: Any, ndim: int) -> list[int]:
    found = integers(operand, "axis")
    need(all(-ndim <= axis < ndim for axis in found), "an axis is out of range")
    return [axis % ndim for axis in found]


def window(*numbers: int) -> list[int]:
    need(all(0 <= n <= _MOST_WINDOW for n in numbers), "a size, stride or pad is out of range")
    return list(numbers)


def static_shape(x: Known) -> tuple[int, ...]:
    """The shape that the model declares, with -1 for a size that varies."""
    assert x.shape is not None
    return tuple(x.shape)
