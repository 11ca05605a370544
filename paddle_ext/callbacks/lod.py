"""An ndarray that remembers how its rows group into sequences."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._paddle import Tensor, to_numpy
from .._paddle.tensors import tensor_lod


class LoDArray(np.ndarray):
    """An ndarray with Paddle's level-of-detail offsets.

    ``lod`` holds one list of offsets for each level, outermost first. The last level counts rows,
    and each other level counts the sequences of the next. Elementwise arithmetic, ``copy`` and
    ``astype`` keep the offsets; anything that could move rows gives an array without them.
    """

    lod: list[list[int]]

    def __new__(cls, data: Any, lod: Sequence[Sequence[int]] = ()) -> LoDArray:
        array = np.asarray(data).view(cls)
        array.lod = checked_lod(lod, array.shape)
        return array

    def __array_finalize__(self, source: Any) -> None:
        self.lod = []

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        targets = options.get("out", ())
        if targets:
            options["out"] = tuple(map(_plain, targets))
        if "where" in options:
            options["where"] = _plain(options["where"])
        result = getattr(ufunc, method)(*map(_plain, inputs), **options)
        if len(targets) == 1:
            return targets[0]
        elementwise = method == "__call__" and ufunc.signature is None and ufunc.nout == 1
        same_rows = elementwise and result.ndim == self.ndim and result.shape[:1] == self.shape[:1]
        return LoDArray(result, self.lod) if same_rows and self.lod else result

    def __reduce__(self) -> tuple[Any, ...]:
        return LoDArray, (np.asarray(self), self.lod)

    def __copy__(self, *memo: Any) -> LoDArray:
        return self.copy()

    __deepcopy__ = __copy__

    def copy(self, order: Any = "C") -> LoDArray:
        return LoDArray(np.asarray(self).copy(order), self.lod)

    def astype(self, *arguments: Any, **options: Any) -> LoDArray:
        return LoDArray(np.asarray(self).astype(*arguments, **options), self.lod)

    def sequences(self) -> Iterator[np.ndarray[Any, Any]]:
        """Views of the outermost sequences. Each is a LoDArray while it has levels left."""
        if not self.lod:
            raise ValueError("LoDArray.sequences: the array has no LoD.")
        for start, stop in zip(self.lod[0], self.lod[0][1:]):
            levels = []
            for level in self.lod[1:]:
                levels.append([offset - level[start] for offset in level[start : stop + 1]])
                start, stop = level[start], level[stop]
            yield with_lod(np.asarray(self)[start:stop], levels)


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, LoDArray) else value


def with_lod(array: np.ndarray[Any, Any], lod: Sequence[Sequence[int]]) -> np.ndarray[Any, Any]:
    return LoDArray(array, lod) if lod else array


def to_array(tensor: Tensor) -> np.ndarray[Any, Any]:
    return with_lod(to_numpy(tensor), tensor_lod(tensor))


def lod_of(value: Any) -> list[list[int]]:
    return value.lod if isinstance(value, LoDArray) else []


def checked_lod(lod: Sequence[Sequence[int]], shape: Sequence[int]) -> list[list[int]]:
    try:
        levels = [[operator.index(offset) for offset in level] for level in lod]
    except TypeError:
        raise TypeError(
            f"LoDArray: lod must be a list of lists of integers, got {lod!r}."
        ) from None
    end = shape[0] if shape else None
    for level in reversed(levels):
        if level[:1] != [0] or level[-1] != end or level != sorted(level):
            raise ValueError(
                f"LoDArray: each level of lod must be offsets that rise from 0, here to {end}, "
                f"got {level} for an array of shape {list(shape)}."
            )
        end = len(level) - 1
    return levels
