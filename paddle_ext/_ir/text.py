"""Writes a region in the format of docs/format.md."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import numpy as np

from .._paddle import Array
from .nodes import IrNode, Size, in_order

_HEADER = "paddle_ext network 2"
_ALIGNMENT = 16  # in floats; the digest fills the first 16
_MOST_NAME_LETTERS = 120
_CONTROL = ("if", "while")


class _Weights:
    """Holds equal constants once, such as those of a layer that is called many times."""

    def __init__(self) -> None:
        self._parts: list[Array] = [np.zeros(4 * _ALIGNMENT, "uint8")]
        self._offsets: dict[bytes, int] = {}
        self._size = _ALIGNMENT
        self._identity = hashlib.sha256()

    def offset_of(self, constant: Array) -> int:
        content = np.ascontiguousarray(constant).reshape(-1).view("uint8")
        digest = hashlib.sha256(content.data).digest()
        if digest not in self._offsets:
            self._identity.update(digest)
            self._offsets[digest] = self._size
            self._parts += [content, np.zeros(-content.size % (4 * _ALIGNMENT), "uint8")]
            self._size += (content.size + self._parts[-1].size) // 4
        return self._offsets[digest]

    def joined(self) -> Array:
        weights = np.concatenate(self._parts).view("float32")
        digest = self._identity.digest()[:24] + weighted_sum(weights[_ALIGNMENT:].view("<u4"))
        weights[:_ALIGNMENT] = np.frombuffer(digest, "<u2")
        return weights


def weighted_sum(words: Array) -> bytes:
    """As custom_ops/core/digests.h computes it."""
    total, stretch = 0, 1 << 18
    for start in range(0, len(words), stretch):
        part = words[start : start + stretch]
        total += int(np.arange(2 * start + 1, 2 * (start + len(part)), 2, dtype="uint64") @ part)
    return (total % 2**64).to_bytes(8, "little")


class Writer:
    """Makes a graph's text, and its weights."""

    def __init__(self) -> None:
        self._lines, self._weights, self._values = [_HEADER], _Weights(), 0
        self._index_of: dict[IrNode, int] = {}
        self._index_of_size: dict[str, int] = {}

    def define(self, nodes: Sequence[IrNode]) -> None:
        """Writes a line for each node, after those of its inputs."""
        for node in in_order(nodes, self._needed_before):
            if node not in self._index_of:
                self._index_of[node] = self._define(node)

    def _needed_before(self, node: IrNode) -> list[IrNode]:
        if node in self._index_of:
            return []
        return (
            [x for part in _parts(node)[:2] for x in part] if node.op in _CONTROL else node.inputs
        )

    def give(self, outputs: Sequence[IrNode]) -> None:
        self.define(outputs)
        self._lines += [f"output {self._index_of[node]}" for node in outputs]

    def add_line(self, line: str) -> None:
        self._lines.append(line)

    def finish(self) -> tuple[str, Array]:
        return "\n".join([*self._lines, "end"]), self._weights.joined()

    def _define(self, node: IrNode) -> int:
        attributes = node.attributes
        if node.op in ("result", "detach"):
            return self._index_of[node.inputs[0]] + int(attributes.get("index", 0))
        results = [_result(node), *node.further_results]
        if node.op in _CONTROL:
            return self._control(node.op, _parts(node)[1:], results)
        if node.op == "constant":
            attributes = {
                "offset": self._weights.offset_of(node.payload),
                "shape": node.payload.shape,
            }
        settings = [f"{name}={_spelt(value)}" for name, value in attributes.items()]
        line = " ".join([self._call(node.op, node.inputs), *settings, "->", *results])
        if isinstance(node, Size) and line in self._index_of_size:
            return self._index_of_size[line]
        if isinstance(node, Size):
            self._index_of_size[line] = self._values
        return self._add(line, len(results))

    def _call(self, op: str, inputs: Sequence[IrNode]) -> str:
        return " ".join([op, *(str(self._index_of[x]) for x in inputs)])

    def _add(self, line: str, results: int = 0) -> int:
        """Returns the index of its first result."""
        self._lines.append(line)
        self._values += results
        return self._values - results

    def _control(self, op: str, parts: Sequence[list[IrNode]], results: Sequence[str]) -> int:
        given, middle, last = parts
        if op == "if":
            self._add(self._call(op, given))
            self._add(self._block("else", middle))
            arguments = {}
        else:
            line = " ".join([self._call(op, given), "->", *(x.dtype for x in middle)])
            arguments = {x: i for i, x in enumerate(middle, self._add(line, len(middle)))}
        line = " ".join([self._block(f"end_{op}", last, arguments), "->", *results])
        return self._add(line, len(results))

    def _block(
        self, end: str, values: Sequence[IrNode], arguments: Mapping[IrNode, int] | None = None
    ) -> str:
        """Writes what the values need, and returns the call that gives them.

        What it writes is forgotten, since no line outside a block may read from it.
        """
        outside = self._index_of, self._index_of_size
        self._index_of, self._index_of_size = {**outside[0], **(arguments or {})}, dict(outside[1])
        self.define(values)
        call = self._call(end, values)
        self._index_of, self._index_of_size = outside
        return call


def _parts(control: IrNode) -> list[list[IrNode]]:
    """The lists that ops/control.py made its inputs of. The first two lie outside its blocks."""
    rest = iter(control.inputs)
    return [list(itertools.islice(rest, length)) for length in control.attributes["lengths"]]


def write(inputs: Sequence[IrNode], outputs: Sequence[IrNode]) -> tuple[str, Array]:
    writer = Writer()
    writer.define(inputs)
    writer.give(outputs)
    return writer.finish()


def _result(node: IrNode) -> str:
    if not node.name or node.op == "constant" or isinstance(node, Size):
        return node.dtype
    return f"{node.dtype}:{quote(node.name[-_MOST_NAME_LETTERS:], errors='replace')}"


def _spelt(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, (list, tuple)):
        return ",".join(map(_spelt, value))
    if abs(value) < 2**31 and value == int(value):
        return str(int(value))
    is_too_large = abs(value) > float(np.finfo("float32").max)
    return repr(float(value) * np.inf if is_too_large else float(value))
