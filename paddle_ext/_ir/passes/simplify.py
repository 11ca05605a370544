"""Runs the passes, in rounds, until none has more to offer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Optional

from ..nodes import IrNode, in_order
from . import algebra, attention, folding, patterns, upsampling
from .facts import Facts

Pass = Callable[[IrNode, Facts], Optional[IrNode]]

_MERGES = (algebra.merged_affines, algebra.merged_repeats)
_ROUNDS: Sequence[Sequence[Pass]] = (
    (algebra.plain_arithmetic, *_MERGES),
    (
        patterns.gated_activations,
        patterns.layer_norms,
        patterns.gated_residuals,
        patterns.plain_pads,
        algebra.plain_arithmetic,
        *_MERGES,
    ),
    (
        folding.through_transposes,
        folding.through_batch_splits,
        folding.into_weights,
        folding.pads,
        folding.crops,
        folding.parallel_branches,
        *_MERGES,
    ),
    (
        attention.attention,
        upsampling.products_before_resizes,
        upsampling.stacked_transposes,
        folding.strided_concats,
    ),
    (algebra.squeezes_as_reshapes,),
)


def simplify(outputs: list[IrNode], rounds: Sequence[Sequence[Pass]] = _ROUNDS) -> list[IrNode]:
    for passes in rounds:
        changed = True
        while changed:
            outputs, changed = _sweep(outputs, passes)
    return outputs


def _sweep(outputs: list[IrNode], passes: Sequence[Pass]) -> tuple[list[IrNode], bool]:
    nodes = in_order(outputs)
    facts = Facts(outputs, nodes)
    successors: dict[IrNode, IrNode] = {}
    for node in nodes:
        node.inputs = [successors.get(x, x) for x in node.inputs]
        for offer in passes:
            if better := offer(node, facts):
                facts.replace(node, better)
                better.name, better.shape = better.name or node.name, better.shape or node.shape
                successors[node] = better
                break
    return [successors.get(x, x) for x in outputs], bool(successors)
