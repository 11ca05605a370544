"""Leaves a weight without a gradient if it leads only to outputs that the loss does not use.

A graph gives it zeros, so an optimiser would decay it, and count the step. Dygraph gives it none.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import paddle
from paddle.base import core

from .tensors import EagerTensor, Tensor

# Weights that only some of a graph's trained outputs depend on, by the places of those outputs.
Heads = dict[frozenset[int], list[Tensor]]


def heads_of(traced: Any, weights: Sequence[Tensor]) -> Heads:
    """``traced`` is a RunnableProgram, and ``weights`` are its parameters in order."""
    ends = {i: y for i, y in enumerate(traced.out_values) if not y.stop_gradient}
    if len(ends) < 2:
        return {}
    reached: dict[int, frozenset[int]] = {}

    def reach(value: Any, places: frozenset[int]) -> None:
        reached[value.hash()] = reached.get(value.hash(), frozenset()) | places

    for place, value in ends.items():
        reach(value, frozenset([place]))
    for op in reversed(traced.program.global_block().ops):
        places = frozenset[int]().union(*(reached.get(y.hash(), ()) for y in op.results()))
        captured = paddle.base.libpaddle.pir.get_used_external_value(op) if op.blocks() else []
        for value in (*op.operands_source(), *captured):
            if value.initialized():
                reach(value, places)
    heads = Heads()
    for weight, value in zip(weights, traced.param_values):
        places = reached.get(value.hash(), frozenset())
        if not weight.stop_gradient and len(places) < len(ends):
            heads.setdefault(places, []).append(weight)
    return heads


def _is_zero(gradient: Any) -> bool:
    return gradient is None or not gradient._is_initialized() or not gradient.numpy().any()


def _has_gradient(weight: Tensor) -> bool:
    return (gradient := weight._grad_ivar()) is not None and gradient._is_initialized()


def watch(outputs: Sequence[Any], heads: Heads) -> None:
    """For one run of the graph. Once every weight has had a gradient, it costs nothing."""
    bare = {places: [w for w in each if not _has_gradient(w)] for places, each in heads.items()}
    if not any(bare.values()):
        return
    used, has_begun = set[int](), list[bool]()

    def after_backward() -> None:
        for places, weights in bare.items():
            for weight in () if places & used else weights:
                if _has_gradient(weight) and _is_zero(weight.grad):  # or another call has used it
                    weight.clear_gradient(False)

    def noting(place: int) -> Any:
        def note(gradient: Tensor) -> None:
            if not has_begun:
                has_begun.append(True)
                core.eager._add_backward_final_hook(after_backward)
            if not _is_zero(gradient):
                used.add(place)

        return note

    for place, y in enumerate(outputs):
        if isinstance(y, EagerTensor) and not y.stop_gradient:
            y.register_hook(noting(place))
