"""``python -m paddle_ext optimize``."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import checking, inputs
from .precision.choice import Choice
from .rewriting import inputs_of, rewrite
from .saved import Draft, chooser, drafting


def optimize(
    source: str,
    target: str,
    precision: str,
    files: Sequence[str],
    shapes: Sequence[str],
    checks: bool,
) -> None:
    """Raises ValueError or OSError, and then writes nothing."""
    if precision == "int8" and not files:
        raise ValueError(
            "optimize: int8 needs a few real inputs; give them with --input, or use int16, which "
            "needs none."
        )

    def choose(graph: Path) -> Choice:
        return chooser(precision, _read(graph, files) if precision == "int8" else None)(graph)

    with drafting(source, target, choose) as draft:
        print(draft.report)
        if checks and precision == "float32":
            _check(draft.source, draft.optimised, files, shapes)
        elif checks:
            _check_reduced(draft, precision, files, shapes)
    print(f"wrote {target}; call paddle_ext.load_ops() before loading it")


def _read(graph: Path, files: Sequence[str]) -> list[checking.Inputs]:
    declared = inputs_of(graph) if files else {}
    return [inputs.read_file(path, declared) for path in files]


def _check_reduced(
    draft: Draft, precision: str, files: Sequence[str], shapes: Sequence[str]
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        rewrite(draft.source, exact := Path(folder, draft.source.name), Choice())
        if runs := _check(draft.source, exact, files, shapes):
            error = checking.rounding_error(exact, draft.optimised, runs[: len(files) or None])
            where = "the given" if files else "made-up"
            print(
                f"{precision} differs from float32 by {error:.2g} of the outputs, on {where} inputs"
            )


def _check(
    source: Path, optimised: Path, files: Sequence[str], shapes: Sequence[str]
) -> list[checking.Inputs]:
    """Returns the inputs on which the two agreed."""
    runs = []
    for verdict in _verdicts(source, optimised, files, shapes):
        if verdict.complaint:
            raise ValueError(
                f"optimize: {verdict.complaint}, on inputs {verdict.shapes}, so nothing was "
                "written. Give real inputs with --input, or skip the check with --no-check."
            )
        print(
            f"float32 outputs agree on inputs {verdict.shapes}: the largest difference is "
            f"{verdict.difference:.1e} of the largest output"
        )
        runs.append(verdict.inputs)
    return runs


def _verdicts(
    source: Path, optimised: Path, files: Sequence[str], words: Sequence[str]
) -> Iterator[checking.Verdict]:
    for given in _read(source, files):
        yield checking.check(source, optimised, given)
    if files and not words:
        return
    declared = inputs_of(source)
    try:
        yield checking.check_on_a_guess(
            source, optimised, declared, inputs.read_shapes(words, declared)
        )
    except checking.SourceFails as failure:
        if words:
            raise
        print(f"outputs NOT checked; give --input or --shape. On made-up inputs, {failure}")
