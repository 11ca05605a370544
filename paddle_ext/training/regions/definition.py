"""Gives the runtime both passes of a region."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

from ..._ir.nodes import IrNode, extents, make
from ..._ir.text import Writer
from ..._native.library import library
from ..._native.op import Op
from ..._paddle import Array
from .fusion import fused
from .gradients import gradients

# Each input or output, and whether it has a gradient.
Ends = Sequence[tuple[IrNode, bool]]


def define(
    inputs: Ends, outputs: Ends, effects: Sequence[IrNode] = ()
) -> tuple[Op, dict[str, Any]]:
    """Returns the op that runs a region, and its attributes. ``effects`` run even if unused."""
    roots = fused([*effects, *(y for y, _ in outputs)], {x for x, trains in inputs if trains})
    results = roots[len(effects) :]
    upstream = [
        make("upstream", *extents(y), ndim=y.ndim, index=index) if outputs[index][1] else None
        for index, y in enumerate(results)
    ]
    trained = [index for index, (_, is_trained) in enumerate(inputs) if is_trained]
    found = dict(zip(trained, gradients(results, upstream, [inputs[i][0] for i in trained])))
    reached = {index: dx for index, dx in found.items() if dx}

    writer = Writer()
    writer.define([*(x for x, _ in inputs), *roots])
    writer.give(results)
    writer.add_line("turn")
    writer.give(list(reached.values()))
    attributes = {
        "region": number_of(*writer.finish()),
        "outputs": [n for y in results for n in (y.ndim, *[-1] * y.ndim)],
        "gradients": list(reached),
    }
    library().paddle_ext_declare_region(len(inputs), len(outputs))
    return Op(f"paddle_ext_region_{len(inputs)}_{len(outputs)}"), attributes


def number_of(text: str, constants: Array) -> int:
    """Gives the runtime a graph, which it then knows by that number."""
    return _number_of(text, constants.tobytes())


@functools.cache  # a graph is kept for ever, and to_static traces one model many times
def _number_of(text: str, constants: bytes) -> int:
    count = ctypes.c_int64(len(constants) // 4)
    number: int = library().paddle_ext_define_graph(text.encode(), constants, count)
    if number < 0:
        raise RuntimeError(f"accelerate: {library().paddle_ext_take_shape_error().decode()}.")
    return number
