"""``optimize_saved``."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .._native.library import library
from . import files, inputs
from .isolation import Failed, isolated
from .precision import calibration
from .precision.choice import Choice, check_request
from .report import Report
from .rewriting import read_source, rewrite

_log = logging.getLogger("paddle_ext")


class Draft(NamedTuple):
    """The graph files of a model and of its optimised form."""

    source: Path
    optimised: Path
    report: Report


def optimize_saved(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    precision: str = "float32",
    samples: Iterable[Any] | None = None,
) -> Report:
    """Writes a faster form of an exported model, for serving on a CPU.

    The result runs wherever the source did, once :func:`load_ops` has been called.

    Args:
        source: The folder or the prefix of a ``.json`` or ``.pdmodel`` model.
        target: A new folder, an empty one, or an earlier result. It gets the source's file names,
            format, feed and fetch names and side files, all at once or not at all. Files that
            were added to an earlier result, or edited there, stay as they are.
        precision: Of the matrix products: ``"float32"``, ``"int16"`` or ``"int8"``.
        samples: For int8 only, a few real inputs, of which the first 32 count. Each is an array or
            a tensor, or a list or a dict of them.

    Returns:
        A report of what was taken, and of what stayed with Paddle, where and why.
    """
    with drafting(source, target, chooser(precision, samples)) as draft:
        _log.debug("optimize: %s", draft.report)
        return draft.report


def chooser(precision: str, samples: Iterable[Any] | None) -> Callable[[Path], Choice]:
    """Checks the two, and returns what makes their Choice for a graph file."""
    check_request(files.OP, precision, samples)
    if samples is None:
        return lambda _: Choice(precision)
    given = calibration.listed(files.OP, samples)

    def calibrate(graph: Path) -> Choice:
        library()
        declared = read_source(graph).inputs
        named = [inputs.by_name(f"sample {i}", each, declared) for i, each in enumerate(given)]
        try:
            return isolated(lambda: calibration.calibrate(graph, named))
        except Failed as failure:
            raise ValueError(f"{files.OP}: the model fails on the samples: {failure}") from None

    return calibrate


@contextlib.contextmanager
def drafting(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    choose: Callable[[Path], Choice] = lambda _: Choice(),
) -> Iterator[Draft]:
    """Writes the target, unless the caller raises after looking at the draft."""
    for name, path in (("source", source), ("target", target)):
        if not isinstance(path, (str, os.PathLike)):
            raise TypeError(f"{files.OP}: {name} must be a path, got {type(path).__name__}.")
    origin, folder = Path(source).expanduser(), Path(target).expanduser().resolve()
    graph = files.find_graph(origin)
    copies = files.side_files(origin, graph, folder)
    files.check_target(folder, graph)
    choice = choose(graph)
    if choice.precision != "float32" and files.is_optimised(graph):
        raise ValueError(
            f"{files.OP}: {source} is already optimised, so its precision is set; give the "
            "original."
        )
    with files.new_folder(folder, graph, copies) as scratch:
        yield Draft(graph, scratch / graph.name, rewrite(graph, scratch / graph.name, choice))
