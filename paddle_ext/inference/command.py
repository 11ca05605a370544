"""``python -m paddle_ext optimize`` and ``export``."""

from __future__ import annotations

import functools
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._paddle import configs
from . import checking, exported, inputs, model_file
from .comparison import ERROR_BOUNDS
from .precision.choice import Choice
from .rewriting import Source, read_source, rewrite
from .saved import Draft, chooser, drafting

# After one of these ops, the least rounding can swap two rows of an output.
_SORTS_ROWS = "nms|topk|argsort"


class Form(NamedTuple):
    """What a command makes of a model."""

    drafting: Callable[..., Any]
    write: Callable[[Path, Path, Choice], Any]
    servings: Sequence[checking.Serving]  # the usual one, and perhaps a plainer one
    advice: str


FORMS = {
    "optimize": Form(
        drafting,
        rewrite,
        [checking.under(configs.default), checking.under(configs.plain)],
        "call paddle_ext.load_ops() before loading it",
    ),
    "export": Form(
        exported.drafting,
        model_file.write,
        [checking.on_a_session],
        "open it with paddle_ext.runtime.Session",
    ),
}


def convert(
    form: Form,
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
        samples = _read(read_source(graph), files) if precision == "int8" else None
        return chooser(precision, samples)(graph)

    with form.drafting(source, target, choose) as draft:
        print(draft.report)
        if checks and precision == "float32":
            _check(form, draft.source, draft.optimised, files, shapes)
        elif checks:
            _check_reduced(form, draft, precision, files, shapes)
    print(f"wrote {target}; {form.advice}")


def _read(source: Source, files: Sequence[str]) -> list[checking.Inputs]:
    return [inputs.read_file(path, source.inputs) for path in files]


def _check_reduced(
    form: Form, draft: Draft, precision: str, files: Sequence[str], shapes: Sequence[str]
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        form.write(draft.source, exact := Path(folder, draft.optimised.name), Choice())
        if not (runs := _check(form, draft.source, exact, files, shapes)):
            return
        errors = checking.rounding_errors(
            exact, draft.optimised, form.servings[-1], runs[: len(files) or None]
        )
    of_floats = [error for error, is_float in errors if is_float]
    worst, bound = max(of_floats or [error for error, _ in errors]), ERROR_BOUNDS[precision]
    where = "the given" if files else "made-up"
    finding = f"{precision} differs from float32 by {worst:.2g} of the outputs, on {where} inputs"
    ops = [*draft.report.taken, *(each.op for each in draft.report.left)]
    if any(re.search(_SORTS_ROWS, op) for op in ops):
        finding += "; the model ranks its rows, so near ties that swap count too"
    elif of_floats and worst > bound:
        raise ValueError(
            f"optimize: {finding}, which is past its bound of {bound}, so nothing was written. "
            "Choose a wider precision, give real inputs with --input, or use --no-check."
        )
    print(finding)


def _check(
    form: Form, source: Path, optimised: Path, files: Sequence[str], shapes: Sequence[str]
) -> list[checking.Inputs]:
    """Returns the inputs on which the two agreed."""
    runs = []
    for verdict in _verdicts(form, read_source(source), optimised, files, shapes):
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
    form: Form, source: Source, optimised: Path, files: Sequence[str], words: Sequence[str]
) -> Iterator[checking.Verdict]:
    for given in _read(source, files):
        yield _as_served(
            form, functools.partial(checking.check, source, inputs=given), source, optimised
        )
    if files and not words:
        return
    shapes = inputs.read_shapes(words, source.inputs)
    check = functools.partial(checking.check_on_a_guess, source, shapes=shapes)
    try:
        yield _as_served(form, check, source, optimised)
    except checking.SourceFails as failure:
        if words:
            raise
        print(f"outputs NOT checked; give --input or --shape. On made-up inputs, {failure}")


def _as_served(
    form: Form, check: Callable[..., checking.Verdict], source: Source, optimised: Path
) -> checking.Verdict:
    """Checks under Paddle's default config, or a plain one if the source fails there too."""
    usual, *plainer = form.servings
    verdict = check(optimised, usual)
    may_be_paddles = plainer and verdict.complaint and not verdict.is_of_a_later_call
    if may_be_paddles and check(source.graph, usual).complaint:
        print("Paddle's default config fails on the source too; trying without oneDNN and passes")
        return check(optimised, *plainer)
    return verdict
