"""Argument checks. Every message gives the op, the argument, the rule and the value received."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from .. import _paddle

INT32_MAX = 2**31 - 1
HALF_TYPES = ("float16", "bfloat16")
FLOAT_TYPES = (*HALF_TYPES, "float32", "float64")


def integer(op: str, name: str, value: Any, least: int, most: int = INT32_MAX) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{op}: {name} must be an integer, got {value!r}.")
    if not least <= int(value) <= most:
        raise ValueError(f"{op}: {name} must be from {least} to {most}, got {value}.")
    return int(value)


def pair(op: str, name: str, value: Any, least: int) -> list[int]:
    """One integer for both axes, or (height, width)."""
    if not isinstance(value, (list, tuple)):
        value = (value, value)
    if len(value) != 2:
        raise ValueError(f"{op}: {name} must be an integer or a pair of them, got {value!r}.")
    return [integer(op, name, item, least) for item in value]


def flag(op: str, name: str, value: Any) -> bool:
    if value is True or value is False:
        return value
    if not isinstance(value, (numbers.Integral, np.bool_)) or value not in (0, 1):
        raise TypeError(f"{op}: {name} must be True or False, got {value!r}.")
    return bool(value)


def text(op: str, name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{op}: {name} must be a string, got {value!r}.")
    return value


def choice(op: str, name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{op}: {name} must be one of {list(choices)}, got {value!r}.")
    return value


def tensor(op: str, name: str, value: Any, dtypes: Collection[str] | None = None) -> str:
    """Checks that ``value`` is a dense tensor of the current mode, and returns its dtype's name."""
    if not _paddle.is_tensor(value):
        maker = (
            "paddle.to_tensor" if _paddle.in_dygraph() else "paddle.static.data or paddle.assign"
        )
        raise TypeError(
            f"{op}: {name} must be a dense Paddle tensor of the current mode, "
            f"got {type(value).__name__}; make one with {maker}."
        )
    dtype = _paddle.dtype_name(value.dtype)
    if dtypes is not None and dtype not in dtypes:
        raise TypeError(f"{op}: {name} must have one of the dtypes {list(dtypes)}, got {dtype}.")
    return dtype


def fits(shape: Sequence[int], declared: Sequence[int]) -> bool:
    """-1 declares any size."""
    return len(shape) == len(declared) and all(n in (-1, m) for n, m in zip(declared, shape))
