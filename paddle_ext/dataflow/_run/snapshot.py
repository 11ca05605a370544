"""Copies what is fed, since the caller may refill its buffers as soon as ``feed`` returns."""

from __future__ import annotations

import array
import collections
import copy
import dataclasses
import io
import pickle
import types
from typing import Any

import numpy as np

from ..._paddle import EagerTensor
from ..._paddle.tensors import copy_of
from .._errors import DfException, log
from .._values import Tensor

_PLAIN_CONTAINERS = (dict, list, tuple, set)
_CONTAINERS = (
    *_PLAIN_CONTAINERS,
    collections.deque,
    collections.UserDict,
    collections.UserList,
    types.SimpleNamespace,
    Tensor,
)


def snapshot(value: Any) -> Any:
    """Copies containers, arrays and tensors. Anything else, such as a file or a lock, is shared."""
    if not _is_container(value):
        return _copy_leaf(value)
    # Pickle rebuilds subclasses, repeats and cycles, and unlike deepcopy it can leave objects out.
    outline = io.BytesIO()
    writer = _OutlineWriter(outline)
    try:
        writer.dump(value)
    except RecursionError:
        raise DfException("feed_dict holds containers that are nested too deep to copy.") from None
    return _OutlineReader(outline.getvalue(), writer.leaves).load()


class _OutlineWriter(pickle.Pickler):
    """Pickles containers alone, and sets their contents aside."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.leaves: dict[int, Any] = {}

    def persistent_id(self, value: Any) -> int | None:
        if _is_container(value):
            return None
        self.leaves[id(value)] = value
        return id(value)


class _OutlineReader(pickle.Unpickler):
    def __init__(self, outline: bytes, leaves: dict[int, Any]) -> None:
        super().__init__(io.BytesIO(outline))
        self._copies = {key: _copy_leaf(leaf) for key, leaf in leaves.items()}

    def persistent_load(self, key: int) -> Any:
        return self._copies[key]


def _is_container(value: Any) -> bool:
    if type(value) in _PLAIN_CONTAINERS:
        return True
    if isinstance(value, np.ndarray):
        return bool(value.dtype.hasobject)
    if not isinstance(value, _CONTAINERS) and not dataclasses.is_dataclass(type(value)):
        return False
    try:
        copy.copy(value)
    except Exception as error:
        log.warning("a %s cannot be copied, so leave it unchanged: %r", type(value).__name__, error)
        return False
    return True


def _copy_leaf(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, EagerTensor):
        return copy_of(value)
    return copy.copy(value) if isinstance(value, (bytearray, array.array)) else value
