"""Writes a whole model as the one file that docs/format.md defines."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._ir import text
from .._ir.cutting import joined
from .._ir.lowering import Lowering
from .._ir.nodes import DTYPES, IrNode, tensor
from .._ir.passes.simplify import simplify
from .._ir.whole import WholeLowering
from .._native.c_api import MAX_RANK
from .._paddle import Array
from .._paddle.functional import functional
from .._paddle.graph import Value
from .constants import fold
from .regions import Marker, mark_sensitive_products, report_of
from .report import Report
from .rewriting import open_model

MAGIC = b"paddle_ext file\n"
_VERSION = 1
_ALIGNMENT = 64
_NAME_BYTES = 248  # with the zero that ends it
_MOST_PORTS = 1024
_MOST_LINES, _MOST_TEXT_BYTES = 60_000, 8 << 20  # within the limits of custom_ops/network/text.h
_HEADER = struct.Struct(f"<{len(MAGIC)}s6Q")
_RECORD = struct.Struct(f"<{_NAME_BYTES}s{1 + MAX_RANK}q")


class NotWhole(ValueError):
    """The model needs Paddle."""


class Renaming(NamedTuple):
    inputs: Mapping[str, str]  # from the model's names to the file's, in the file's order
    outputs: Sequence[str]  # of the first few; any others are left out


def write(
    graph: Path,
    target: Path,
    marker: Marker,
    renaming: Renaming | None = None,
    takes_any_sizes: bool = False,
) -> Report:
    """With ``takes_any_sizes`` only the inputs' ranks are checked, as Paddle's own ops would do."""
    model = open_model(graph)
    inputs, outputs = model.inputs(), model.outputs()
    if renaming:
        inputs = {new: inputs[old] for old, new in renaming.inputs.items()}
        outputs = dict(zip(renaming.outputs, outputs.values()))
    nodes, results = functional(model.graph, list(outputs.values()))
    with model.editing():
        lowering = WholeLowering(nodes, results, model.arrays, fold([nodes], model.arrays, results))
    if (report := report_of(lowering, 1, [])).left:
        raise NotWhole(
            "export: a session has no Paddle to fall back on, and these ops would stay with it; "
            "optimize_saved and optimize take such a model.\n" + "\n".join(report.lines_of_left())
        )
    records = b"".join(_record(name, x, takes_any_sizes) for name, x in inputs.items())
    records += b"".join(_record(name, y, False) for name, y in outputs.items())
    if max(len(inputs), len(outputs)) > _MOST_PORTS:
        raise NotWhole(
            f"export: a model may have at most {_MOST_PORTS} inputs, and as many outputs."
        )

    mark_sensitive_products([nodes], lowering)
    roots = [_definition(y, lowering) for y in results]
    sources, roots = joined(list(inputs.values()), roots, lowering.definitions)
    roots = simplify(roots)
    report.layers = marker(roots)
    graph_text, weights = text.write(sources, roots)
    if graph_text.count("\n") > _MOST_LINES or len(graph_text) > _MOST_TEXT_BYTES:
        raise NotWhole("export: the model has more ops than one graph may; use optimize_saved.")
    _write_parts(target, (len(inputs), len(outputs)), records, graph_text.encode(), weights)
    return report


def _definition(y: Value, lowering: Lowering) -> IrNode:
    if y in lowering.arrays:
        return tensor(lowering.arrays[y], y.dtype)
    return IrNode("value", [], {}, len(y.shape or ()), y.dtype, y, shape=y.shape)


def _record(name: str, x: Value, takes_any_sizes: bool) -> bytes:
    if x.shape is None or len(x.shape) > MAX_RANK or x.dtype not in DTYPES:
        raise NotWhole(
            f"export: {name} must be a tensor of up to {MAX_RANK} axes and one of {list(DTYPES)}, "
            f"got {x.dtype or 'a list'} of shape {x.shape}."
        )
    if len(encoded := name.encode()) >= _NAME_BYTES or 0 in encoded:
        raise NotWhole(f"export: a name must be text of under {_NAME_BYTES} bytes, got {name!r}.")
    sizes = [*(-1 if takes_any_sizes else n for n in x.shape), *[0] * (MAX_RANK - len(x.shape))]
    return _RECORD.pack(encoded, len(x.shape), *sizes)


def _write_parts(
    target: Path, counts: tuple[int, int], records: bytes, graph_text: bytes, weights: Array
) -> None:
    sizes = struct.pack("<4Q", *counts, len(graph_text), weights.size)
    head = sizes + records + graph_text + bytes(-len(graph_text) % _ALIGNMENT)
    checksum = text.weighted_sum(np.frombuffer(head + weights.data.cast("B")[:_ALIGNMENT], "<u4"))
    with target.open("wb") as file:
        file.writelines([MAGIC, struct.pack("<Q", _VERSION), checksum, head, weights.data])


def graph_in(content: bytes) -> tuple[str, Array]:
    """The text and the weights of a file that a session has accepted."""
    *_, inputs, outputs, text_bytes, weight_count = _HEADER.unpack_from(content)
    start = _HEADER.size + (inputs + outputs) * _RECORD.size
    weights = np.frombuffer(content, "float32", offset=len(content) - 4 * weight_count)
    return content[start : start + text_bytes].decode(), weights
