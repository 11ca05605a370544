"""Runs the passes, in rounds, until none has more to offer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Optional

from ..terms import Term, in_order
from . import algebra, folding, patterns
from .facts import Facts

Pass = Callable[[Term, Facts], Optional[Term]]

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
        folding.into_weights,
        folding.pads,
        folding.crops,
        folding.parallel_branches,
        *_MERGES,
    ),
    (algebra.squeezes_as_reshapes,),
)


def simplify(outputs: list[Term], rounds: Sequence[Sequence[Pass]] = _ROUNDS) -> list[Term]:
    for passes in rounds:
        changed = True
        while changed:
            outputs, changed = _sweep(outputs, passes)
    return outputs


def _sweep(outputs: list[Term], passes: Sequence[Pass]) -> tuple[list[Term], bool]:
    terms = in_order(outputs)
    facts = Facts(outputs, terms)
    successors: dict[Term, Term] = {}
    for term in terms:
        term.inputs = [successors.get(x, x) for x in term.inputs]
        for offer in passes:
            if better := offer(term, facts):
                facts.replace(term, better)
                better.name, better.shape = better.name or term.name, better.shape or term.shape
                successors[term] = better
                break
    return [successors.get(x, x) for x in outputs], bool(successors)
