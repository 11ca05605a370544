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
from .._native.c_api import MAX_RANK
from .._paddle import Array
from .._paddle.graph import Value
from .regions import Marker, lowered, report_of
from .report import Report
from .rewriting import open_model

MAGIC = b"paddle_ext file\n"
_VERSION = 1
_ALIGNMENT = 64
_NAME_BYTES = 248  # with the zero that ends it
_MOST_PORTS = 1024


class Renaming(NamedTuple):
    inputs: Mapping[str, str]  # from the model's names to the file's, in the file's order
    outputs: Sequence[str]  # of the first few; any others are left out


def write(graph: Path, target: Path, marker: Marker, renaming: Renaming | None = None) -> Report:
    """Raises ValueError if any op would stay with Paddle."""
    model = open_model(graph)
    inputs, outputs = model.inputs(), model.outputs()
    if renaming:
        inputs = {new: inputs[old] for old, new in renaming.inputs.items()}
        outputs = dict(zip(renaming.outputs, outputs.values()))
    with model.editing():
        lowering = lowered(model.graph, model.arrays)
    if (report := report_of(lowering, 1, [])).left:
        raise ValueError(
            "export: a session has no Paddle to fall back on, and these ops would stay with it; "
            "optimize_saved and optimize take such a model.\n" + "\n".join(report.lines_of_left())
        )
    records = b"".join(_record(*port) for ports in (inputs, outputs) for port in ports.items())
    if max(len(inputs), len(outputs)) > _MOST_PORTS:
        raise ValueError(
            f"export: a model may have at most {_MOST_PORTS} inputs, and as many outputs."
        )

    roots = [_definition(name, y, lowering, inputs) for name, y in outputs.items()]
    sources, results = joined(list(inputs.values()), roots, lowering.definitions)
    results = simplify(results)
    report.layers = marker(results)
    graph_text, weights = text.write(sources, results)
    _write_parts(target, (len(inputs), len(outputs)), records, graph_text.encode(), weights)
    return report


def _definition(name: str, y: Value, lowering: Lowering, inputs: Mapping[str, Value]) -> IrNode:
    if y in lowering.arrays:
        return tensor(lowering.arrays[y], y.dtype)
    if y not in lowering.definitions and y not in inputs.values():
        raise ValueError(f"export: the output {name} follows neither from inputs nor from weights.")
    return IrNode("value", [], {}, len(y.shape or ()), y.dtype, y, shape=y.shape)


def _record(name: str, x: Value) -> bytes:
    if x.shape is None or len(x.shape) > MAX_RANK or x.dtype not in DTYPES:
        raise ValueError(
            f"export: {name} must be a tensor of up to {MAX_RANK} axes and one of {list(DTYPES)}, "
            f"got {x.dtype or 'a list'} of shape {x.shape}."
        )
    if len(encoded := name.encode()) >= _NAME_BYTES or 0 in encoded:
        raise ValueError(f"export: a name must be text of under {_NAME_BYTES} bytes, got {name!r}.")
    sizes = [*x.shape, *[0] * (MAX_RANK - len(x.shape))]
    return struct.pack(f"<{_NAME_BYTES}s{1 + MAX_RANK}q", encoded, len(x.shape), *sizes)


def _write_parts(
    target: Path, counts: tuple[int, int], records: bytes, graph_text: bytes, weights: Array
) -> None:
    sizes = struct.pack("<4Q", *counts, len(graph_text), weights.size)
    head = sizes + records + graph_text + bytes(-len(graph_text) % _ALIGNMENT)
    checksum = text.weighted_sum(np.frombuffer(head + weights.data.cast("B")[:_ALIGNMENT], "<u4"))
    with target.open("wb") as file:
        file.writelines([MAGIC, struct.pack("<Q", _VERSION), checksum, head, weights.data])
