"""Writes the optimised form of one graph file, and of its parameters."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from .._native.library import library
from .._paddle import read_graph
from .._paddle.graph import Value
from .._paddle.saved_models import SavedModel
from . import files
from .fresh_buffers import keep_calls_apart
from .regions import Marker, replace_regions
from .report import Report


def open_model(graph: Path) -> SavedModel:
    if b"paddle_ext_" in graph.read_bytes():
        library()
    try:
        return SavedModel(graph)
    except ValueError as error:
        raise ValueError(f"{files.OP}: {error}") from error


class Source(NamedTuple):
    """What a check needs to know of a stock model."""

    graph: Path
    inputs: dict[str, Value]
    op_types: set[str]


def read_source(graph: Path) -> Source:
    model = open_model(graph)
    return Source(graph, model.inputs(), model.op_types)


def rewrite(graph: Path, target: Path, marker: Marker) -> Report:
    library()
    model = open_model(graph)
    with model.editing():
        weights, report = replace_regions(model.graph, model.arrays, marker)
        report.fresh_buffers = keep_calls_apart(read_graph(model.graph.program))
        model.write(target, weights)
    return report
