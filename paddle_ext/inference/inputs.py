"""Matches the arrays and shapes that a user gives to an exported model's inputs."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._native.checks import fits
from .._paddle import Array
from .._paddle.graph import Value
from .checking import Inputs


def _check_shape(what: str, name: str, shape: Sequence[int], declared: Value) -> None:
    wanted = list(declared.shape or ())
    if not fits(shape, wanted):
        raise ValueError(
            f"optimize: {what} must give {name} the shape {wanted}, where -1 is any size, "
            f"got {list(shape)}."
        )


def by_name(what: str, given: Any, declared: Mapping[str, Value]) -> Inputs:
    """``given`` is an array or a tensor, or a list or a dict of them."""
    if isinstance(given, Mapping):
        is_named = set(given) == set(declared)
        is_positional = len(given) == 1 or all(re.fullmatch(r"arr_\d+", str(key)) for key in given)
        parts = [given[name] for name in declared] if is_named else list(given.values())
    else:
        is_named, is_positional = False, True
        parts = list(given) if isinstance(given, (list, tuple)) else [given]
    if not is_named and not (is_positional and len(parts) == len(declared)):
        held = list(given) if isinstance(given, Mapping) else f"{len(parts)} array(s)"
        raise ValueError(f"optimize: {what} must hold the inputs {list(declared)}, got {held}.")
    return {
        name: _as_input(what, name, np.asarray(part), declared[name])
        for name, part in zip(declared, parts)
    }


def _as_input(what: str, name: str, array: Array, declared: Value) -> Array:
    if not np.can_cast(array.dtype, declared.dtype, "same_kind"):
        raise ValueError(
            f"optimize: {what} must give {name} as {declared.dtype}, got {array.dtype}."
        )
    _check_shape(what, name, array.shape, declared)
    return np.asarray(array, declared.dtype, order="C")


def read_file(path: str, declared: Mapping[str, Value]) -> Inputs:
    """From ``numpy.savez``, or for a model with one input from ``numpy.save``."""
    try:
        content = np.load(path)
        arrays = content if isinstance(content, np.ndarray) else dict(content)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"optimize: {path} must hold arrays of numbers, saved with numpy.savez."
        ) from error
    return by_name(path, arrays, declared)


def read_shapes(words: Sequence[str], declared: Mapping[str, Value]) -> dict[str, list[int]]:
    """Each word is ``1,3,224,224``, for the next input, or ``name=1,3,224,224``."""
    if len(declared) == 1 and len(words) > 1 and all(word.isdecimal() for word in words):
        words = [",".join(words)]
    shapes, names = {}, iter(declared)
    for word in words:
        name, _, sizes = word.rpartition("=")
        name = name or next(names, "")
        if name not in declared or not re.fullmatch(r"\d{1,9}([,x]\d{1,9})*", sizes):
            raise ValueError(
                f"optimize: --shape must be like 1,3,224,224 or NAME=1,3,224,224, once for each of "
                f"{list(declared)}, got {word!r}."
            )
        shapes[name] = [int(size) for size in re.split("[,x]", sizes)]
        _check_shape("--shape", name, shapes[name], declared[name])
    return shapes
