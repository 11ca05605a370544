"""Runs some of a program's ops on Paddle's own kernels, apart from the rest of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import paddle
from paddle.base import core, libpaddle

from .graph import Node, Value
from .modes import static_mode
from .tensors import Array


def evaluate(
    nodes: Sequence[Node], given: Mapping[Value, Array], wanted: Sequence[Value]
) -> list[Array]:
    """The nodes read only each other and ``given``. bfloat16 goes in and out as its bits.

    Paddle may start threads, abort, or raise anything, so this belongs in a forked child.
    """
    run = _on_legacy_ops if isinstance(wanted[0].handle, str) else _on_pir_ops
    found = run(nodes, given, set(wanted))
    return [found[value] for value in wanted]


def _on_pir_ops(
    nodes: Sequence[Node], given: Mapping[Value, Array], wanted: set[Value]
) -> dict[Value, Array]:
    program, clones, feed, fetched = paddle.pir.Program(), libpaddle.pir.IrMapping(), {}, {}
    with static_mode(pir=True), paddle.pir.core.program_guard(program, paddle.pir.Program()):
        for index, (value, array) in enumerate(given.items()):
            feed[f"given_{index}"] = np.array(array)
            clones.add(value.handle, paddle.static.data(f"given_{index}", array.shape, value.dtype))
        for node in nodes:
            for op in node.handles:
                op.clone(clones, libpaddle.pir.CloneOptions(False, True, False))
            for value in wanted.intersection(node.outputs):  # a later op may overwrite it
                fetched[value] = paddle._C_ops.assign(clones.look_up(value.handle))
        arrays = paddle.static.Executor(paddle.CPUPlace()).run(program, feed, [*fetched.values()])
    return dict(zip(fetched, arrays))


def _on_legacy_ops(
    nodes: Sequence[Node], given: Mapping[Value, Array], wanted: set[Value]
) -> dict[Value, Array]:
    scope, place, found = core.Scope(), paddle.CPUPlace(), {}
    for value, array in given.items():
        scope.var(value.handle).get_tensor().set(array, place)
    for node in nodes:
        for op in node.handles:
            for name in op.output_arg_names:
                scope.var(name).get_tensor()
            core.Operator.create(op.desc.serialize_to_string()).run(scope, place)
        for value in wanted.intersection(node.outputs):
            found[value] = np.array(scope.find_var(value.handle).get_tensor())
    return found
