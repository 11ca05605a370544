"""Describes what a callback must return, and checks what it did return."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._native.checks import fits
from .._paddle import Array
from .._paddle.tensors import CONCRETE_TENSORS
from .lod import lod_of, to_array, with_lod


class Spec(NamedTuple):
    shape: Sequence[int]  # -1 for any size
    dtype: str

    @property
    def host_dtype(self) -> np.dtype[Any]:
        """NumPy has no bfloat16, so functions see float32 in its place."""
        return np.dtype("float32" if self.dtype == "bfloat16" else self.dtype)

    @property
    def is_differentiable(self) -> bool:
        return self.host_dtype.kind in "fc"


def checked(
    name: str, noun: str, returned: Any, specs: Sequence[Spec], none_is_zero: bool = False
) -> list[Array]:
    """The returned values as dense arrays of the declared dtypes."""
    values = list(returned) if isinstance(returned, (list, tuple)) else [returned]
    if len(values) != len(specs):
        raise ValueError(
            f"py_func: {name} must return {len(specs)} {noun}(s), got {len(values)}; "
            "a list or tuple counts as several."
        )
    return [
        np.zeros(spec.shape, spec.host_dtype)
        if value is None and none_is_zero
        else _checked_one(f"py_func: {noun} {index} of {name}", value, spec)
        for index, (value, spec) in enumerate(zip(values, specs))
    ]


def _without_tensors(value: Any) -> Any:
    """NumPy would take the bits of bfloat16 for integers, and drop the LoD."""
    if isinstance(value, (list, tuple)):
        return [_without_tensors(item) for item in value]
    return to_array(value) if isinstance(value, CONCRETE_TENSORS) else value


def _as_declared(empty: Array, spec: Spec) -> Array:
    """``np.array([])`` means "no rows": its float64 and its single axis are accidents."""
    least = [max(size, 0) for size in spec.shape]
    return np.empty(least if empty.ndim == 1 and 0 in least else empty.shape, spec.host_dtype)


def _checked_one(subject: str, value: Any, spec: Spec) -> Array:
    value = _without_tensors(value)
    try:
        array, dtype = np.asarray(value), spec.host_dtype
    except ValueError as error:
        raise ValueError(f"{subject} must be rectangular: {error}") from None
    if array.size == 0:
        array = _as_declared(array, spec)
    both_integers = array.dtype.kind in "iu" and dtype.kind in "iu"
    if not both_integers and not np.can_cast(array.dtype, dtype, "same_kind"):
        got = type(value).__name__ if array.dtype.kind == "O" else array.dtype
        raise TypeError(f"{subject} must have dtype {spec.dtype}, got {got}.")
    if not fits(array.shape, spec.shape):
        declared = [None if size == -1 else size for size in spec.shape]
        raise ValueError(f"{subject} must have shape {declared}, got {list(array.shape)}.")
    result = array.astype(dtype, order="C", copy=False)
    if both_integers and result is not array and not np.array_equal(result, array):
        raise ValueError(
            f"{subject} must fit in {dtype}, got values from {array.min()} to {array.max()}."
        )
    return with_lod(result, lod_of(value))
