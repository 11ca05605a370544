"""The table of rules that turn Paddle's ops into IR nodes, and the checks on their operands.

A rule takes the op's operands, in PIR's order, and its attributes by name. An attribute that the
rule does not name is one that we do not understand, and its op stays with Paddle.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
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
    is_list = isinstance(operand, list)
    parts = [_numbers_of(part, is_list) for part in (operand if is_list else [operand])]
    return [n if isinstance(n, Size) else int(n) for part in parts for n in part]


def _numbers_of(x: Any, is_one: bool) -> Any:
    if not isinstance(x, IrNode) or isinstance(x, Size):
        return np.ravel(np.array(x))
    need(is_one or -1 not in static_shape(x), "the number of its sizes varies")
    count = 1 if is_one else math.prod(static_shape(x))
    return [Size.of("read_size", x, index=i) for i in range(count)]


def listed(lists: Mapping[str, Any]) -> list[Any]:
    """A literal's numbers. The legacy IR has a list for each dtype, or wraps each in a Scalar."""
    need(lists and all(name.endswith("values") for name in lists), "its values are unusual")
    values = [x.value() if hasattr(x, "value") else x for x in max(lists.values(), key=len)]
    need(all(isinstance(value, (int, float)) for value in values), "its values are unusual")
    return values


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
