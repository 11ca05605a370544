"""The arguments of one call, and the means to inspect them and to complain."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from .. import _paddle
from .._native import checks
from .._paddle import Array

INTEGER_TYPES = ("int32", "int64")


def to_host(value: Any) -> Array:
    if isinstance(value, np.ndarray):
        return value
    is_half = _paddle.dtype_name(value.dtype) in checks.HALF_TYPES
    return np.asarray((value.astype("float32") if is_half else value).numpy())


def first_place(found: Array) -> str:
    index = np.unravel_index(found.argmax(), found.shape)
    return f"row {index[0]}, position {index[1]}" if len(index) > 1 else f"index {found.argmax()}"


@dataclass(frozen=True)
class Arguments:
    op: str
    values: Mapping[str, Any]
    may_be_arrays: bool = False

    def __getitem__(self, name: str) -> Any:
        return self.values.get(name)

    def __contains__(self, name: str) -> bool:
        return self[name] is not None

    def warn(self, text: str) -> None:
        warnings.warn(f"{self.op}: {text}.", stacklevel=2)

    def refuse(self, name: str, rule: str, got: object, hint: str) -> NoReturn:
        raise ValueError(f"{self.op}: {name} must {rule}, got {got}; {hint}.")

    def dtype(self, name: str, allowed: Collection[str] | None = None) -> str:
        value = self[name]
        if not self.may_be_arrays or _paddle.is_tensor(value):
            return checks.tensor(self.op, name, value, allowed)
        if not isinstance(value, np.ndarray):
            raise TypeError(
                f"{self.op}: {name} must be a NumPy array or a tensor, got {type(value).__name__}; "
                'tokenise with padding=True, return_tensors="np".'
            )
        if value.dtype.kind not in "biuf" or (allowed and value.dtype.name not in allowed):
            rule = f"one of the dtypes {list(allowed)}" if allowed else "a real dtype"
            raise TypeError(f"{self.op}: {name} must have {rule}, got {value.dtype}.")
        return str(value.dtype.name)

    def on_host(self, name: str, dtypes: Collection[str] | None = INTEGER_TYPES) -> Array:
        self.dtype(name, dtypes)
        return to_host(self[name])

    def check_shape(self, name: str, allowed: Sequence[Sequence[int]], hint: str) -> None:
        """The message gives the first of the allowed shapes."""
        if (shape := list(self[name].shape)) not in map(list, allowed):
            self.refuse(name, f"have shape {list(allowed[0])}", shape, hint)

    def check_range(self, name: str, values: Array, limit: int, reason: str, hint: str) -> None:
        if (outside := (values < 0) | (values >= limit)).any():
            got = f"{values[outside][0]} at {first_place(outside)}"
            self.refuse(name, f"be from 0 to {limit - 1} ({reason})", got, hint)
