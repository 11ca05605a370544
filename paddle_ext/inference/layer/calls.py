"""One way of calling a model: the structure of its arguments, and a spec for each tensor."""

from __future__ import annotations

import copy
import hashlib
import inspect
import io
import pickle
import types
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle.static import InputSpec
from paddle.utils import flatten, map_structure, pack_sequence_as

from ... import _paddle
from ..._native.checks import fits


class Slot(NamedTuple):
    """A tensor's place. A size of -1 is any."""

    shape: tuple[int, ...]
    dtype: str

    def __str__(self) -> str:
        return f"{self.dtype} {list(self.shape)}"


class Hole:
    """Marks a tensor's place in a structure. As a class, it is the same object after a pickle."""


def is_tensor_like(x: Any) -> bool:
    return isinstance(x, (paddle.Tensor, np.ndarray)) or _paddle.is_graph_value(x)


def is_slot(x: Any) -> bool:
    return is_tensor_like(x) or isinstance(x, InputSpec)


def hollowed(structure: Any) -> Any:
    return map_structure(lambda x: Hole if is_slot(x) else x, structure)


def filled(structure: Any, tensors: Sequence[Any]) -> Any:
    rest = iter(tensors)
    return pack_sequence_as(structure, [next(rest) if x is Hole else x for x in flatten(structure)])


class Call:
    def __init__(self, bound: inspect.BoundArguments) -> None:
        """Its arguments hold tensors, arrays or specs."""
        self.signature, self._arguments = bound.signature, hollowed(dict(bound.arguments))
        tensors = [x for x in flatten(dict(bound.arguments)) if is_slot(x)]
        self.slots = [Slot(tuple(x.shape), _paddle.dtype_name(x.dtype)) for x in tensors]
        # All that a trace depends on but the tensors' sizes.
        self.form = _form(self._arguments), *((len(x.shape), x.dtype) for x in self.slots)

    def __str__(self) -> str:
        leaves = flatten(filled(self._arguments, [str(slot) for slot in self.slots]))
        holes = [x is Hole for x in flatten(self._arguments)]
        return ", ".join(x if is_hole else f"{x!r:.40}" for x, is_hole in zip(leaves, holes))

    def bind(self, tensors: Sequence[Any]) -> inspect.BoundArguments:
        return inspect.BoundArguments(self.signature, filled(self._arguments, tensors))

    def apply(self, model: Any, tensors: Sequence[Any]) -> Any:
        bound = self.bind(tensors)
        return model(*bound.args, **bound.kwargs)

    def has_known_arguments(self) -> bool:
        """Whether a change in any of them would change the form."""
        return all(_form(x) is not None for x in flatten(self._arguments))

    def is_open(self) -> bool:
        return any(-1 in slot.shape for slot in self.slots)

    def covers(self, other: Call) -> bool:
        pairs = zip(other.slots, self.slots)
        return self.form == other.form and all(fits(x.shape, own.shape) for x, own in pairs)

    def joined(self, other: Call) -> Call:
        """Leaves open each size in which two calls of one form differ."""
        both = copy.copy(self)
        both.slots = [
            Slot(tuple(n if n == m else -1 for n, m in zip(x.shape, y.shape)), x.dtype)
            for x, y in zip(self.slots, other.slots)
        ]
        return both


def identity_of(arguments: Any) -> Any:
    """A value that changes if an argument is replaced or written to, even with equal numbers."""
    tensors = [
        (id(x), x.inplace_version) for x in flatten(arguments) if isinstance(x, paddle.Tensor)
    ]
    return _form(hollowed(arguments)), tensors


def _form(x: Any) -> Any:
    if isinstance(x, dict):  # a model may read it in order
        return type(x), tuple((key, _form(value)) for key, value in x.items())
    if isinstance(x, (list, tuple)):
        return type(x), tuple(map(_form, x))
    if x is Hole or x is None or type(x) in (bool, int, float, str):
        return type(x), repr(x)
    return fingerprint(x)


class _Fingerprinter(pickle.Pickler):
    """Writes what an object holds now, with its classes and functions, even local ones."""

    def reducer_override(self, x: Any) -> Any:
        if isinstance(x, types.ModuleType):
            return tuple, ([x.__name__],)
        if isinstance(x, type) and "<locals>" in x.__qualname__:
            return tuple, ([x.__qualname__, id(x)],)
        if isinstance(x, types.FunctionType) and "<" in x.__qualname__:
            cells = [cell.cell_contents for cell in x.__closure__ or ()]
            return tuple, ([hash(x.__code__), x.__defaults__, cells],)
        if isinstance(x, paddle.Tensor):
            return tuple, ([x.numpy()],)
        if "<locals>" in type(x).__qualname__ and hasattr(x, "__dict__"):
            return tuple, ([type(x), vars(x)],)
        return NotImplemented


def fingerprint(x: Any) -> bytes | None:
    """None for an object whose state cannot be read, such as one that holds a lock."""
    content = io.BytesIO()
    try:
        _Fingerprinter(content).dump(x)
    except Exception:  # an object's own __reduce__ may raise anything
        return None
    return hashlib.sha256(content.getbuffer()).digest()
