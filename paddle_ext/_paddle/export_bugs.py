"""Finds a bug of Paddle 3's export: for an input ``x``, an output ``x + 1`` is saved as ``x``."""

from __future__ import annotations

from pathlib import Path

import paddle
from paddle.base import core


def outputs_that_lost_an_addition(graph: Path) -> list[str]:
    """The addition stays in the file, as a scale op that nothing reads."""
    if graph.suffix != ".json":
        return []
    program = paddle.pir.Program()
    core.deserialize_pir_program(str(graph), program)
    return [
        reader.attrs()["name"]
        for op in program.global_block().ops
        if op.name() == "pd_op.scale" and op.attrs()["bias"] and op.result(0).use_empty()
        for reader in op.operand_source(0).all_used_ops()
        if reader.name() == "pd_op.fetch"
    ]
