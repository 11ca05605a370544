"""Writes a region in the format of docs/format.md."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import numpy as np

from .terms import Array, Size, Term, in_order

_HEADER = "paddle_ext network 1"
_ALIGNMENT = 16  # floats; the digest takes the first such line


class _Weights:
    """Holds equal constants once, such as those of a layer that is called many times."""

    def __init__(self) -> None:
        self._parts: list[Array] = [np.zeros(_ALIGNMENT, "float32")]
        self._offsets: dict[bytes, int] = {}
        self._size = _ALIGNMENT

    def offset_of(self, constant: Array) -> int:
        vector = constant.ravel()
        digest = hashlib.sha256(vector.data).digest()
        if digest not in self._offsets:
            self._offsets[digest] = self._size
            self._parts += [vector, np.zeros(-vector.size % _ALIGNMENT, "float32")]
            self._size += vector.size + self._parts[-1].size
        return self._offsets[digest]

    def joined(self) -> Array:
        weights = np.concatenate(self._parts)
        weights[:_ALIGNMENT] = np.frombuffer(hashlib.sha256(weights.data).digest(), "<u2")
        return weights


def write(inputs: Sequence[Term], outputs: Sequence[Term]) -> tuple[str, Array]:
    """The graph's text, and its weights."""
    lines: list[str] = []
    index_of: dict[Term, int] = {}
    index_of_size: dict[str, int] = {}
    weights = _Weights()
    for term in in_order([*inputs, *outputs]):
        numbers = [-1] * term.ndim if term.op == "input" else term.numbers
        if term.op == "constant":
            numbers = [weights.offset_of(term.payload), *term.payload.shape]
        words = [term.op, *(str(index_of[x]) for x in term.inputs)]
        line = " ".join([*words, ":", *map(_spelt, numbers)] if numbers else words)
        index_of[term] = (
            index_of_size.setdefault(line, len(lines)) if isinstance(term, Size) else len(lines)
        )
        if index_of[term] == len(lines):
            lines.append(line)
    lines += [f"output {index_of[term]}" for term in outputs]
    return "\n".join([_HEADER, *lines, "end"]), weights.joined()


def _spelt(number: float) -> str:
    if abs(number) < 2**31 and number == int(number):
        return str(int(number))
    with np.errstate(over="ignore"):
        return repr(float(np.float32(number)))
