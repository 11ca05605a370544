"""Rules for constants, and for the ops that pass a tensor on as it is."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..terms import Known
from .operands import need, rule


@rule("full")
def _full(
    *, shape: list[int], value: Any, dtype: Any, place: Any = None, str_value: str = ""
) -> Known:
    need(isinstance(value, (int, float)) and min(shape, default=0) >= 0, "its value is unusual")
    number = float(str_value) if str_value[-1:].isdigit() else value
    return np.broadcast_to(np.float64(number), shape)


@rule("full_int_array")
def _full_int_array(*, value: list[int], dtype: Any, place: Any) -> Known:
    return np.array(value, "int64")


@rule("assign", "cast")
def _unchanged(x: Known, *, dtype: Any = None) -> Known:
    """Whatever a rule returns is checked against, or cast to, the dtype of the op's output."""
    return x
