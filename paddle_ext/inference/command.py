"""``python -m paddle_ext optimize``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from . import checking, inputs
from .saved import Draft, drafting


def optimize(
    source: str,
    target: str,
    files: Sequence[str] = (),
    shapes: Sequence[str] = (),
    checks: bool = True,
) -> None:
    """Raises ValueError or OSError, and then writes nothing."""
    with drafting(source, target) as draft:
        print(draft.report)
        for verdict in _verdicts(draft, files, shapes) if checks else ():
            if verdict.complaint:
                raise ValueError(
                    f"optimize: {verdict.complaint}, on inputs {verdict.shapes}, so nothing was "
                    "written. Give real inputs with --input, or skip the check with --no-check."
                )
            print(
                f"outputs agree on inputs {verdict.shapes}: the largest difference is "
                f"{verdict.difference:.1e} of the largest output"
            )
    print(f"wrote {target}; call paddle_ext.load_ops() before loading it")


def _verdicts(
    draft: Draft, files: Sequence[str], words: Sequence[str]
) -> Iterator[checking.Verdict]:
    for path in files:
        yield checking.check(draft.source, draft.optimised, inputs.read_file(path, draft.inputs))
    if files and not words:
        return
    shapes = inputs.read_shapes(words, draft.inputs)
    try:
        yield checking.check_on_a_guess(draft.source, draft.optimised, draft.inputs, shapes)
    except checking.SourceFails as failure:
        if words:
            raise
        print(f"outputs NOT checked; give --input or --shape. On made-up inputs, {failure}")
