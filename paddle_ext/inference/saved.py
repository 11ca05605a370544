"""``optimize_saved``."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .._native.library import library
from .._paddle.graph import Value
from .._paddle.saved_models import SavedModel
from . import files
from .regions import Report, replace_regions

_log = logging.getLogger("paddle_ext")


class Draft(NamedTuple):
    """The graph files of a model and of its optimised form."""

    source: Path
    optimised: Path
    inputs: dict[str, Value]
    report: Report


def optimize_saved(source: str | os.PathLike[str], target: str | os.PathLike[str]) -> None:
    """Writes a faster form of an exported model, for serving on a CPU.

    The result runs wherever the source did, once :func:`load_ops` has been called. The
    ``paddle_ext`` logger says at DEBUG level what was taken, and what stayed with Paddle and why.

    Args:
        source: The folder or the prefix of a ``.json`` or ``.pdmodel`` model.
        target: A new folder, an empty one, or an earlier result. It gets the source's file names,
            format, feed and fetch names and side files, all at once or not at all. Files that
            were added to an earlier result, or edited there, stay as they are.
    """
    with drafting(source, target) as draft:
        _log.debug("optimize: %s", draft.report)


@contextlib.contextmanager
def drafting(source: str | os.PathLike[str], target: str | os.PathLike[str]) -> Iterator[Draft]:
    """Writes the target, unless the caller raises after looking at the draft."""
    for name, path in (("source", source), ("target", target)):
        if not isinstance(path, (str, os.PathLike)):
            raise TypeError(f"{files.OP}: {name} must be a path, got {type(path).__name__}.")
    origin, folder = Path(source).expanduser(), Path(target).expanduser().resolve()
    graph = files.find_graph(origin)
    copies = files.side_files(origin, graph, folder)
    files.check_target(folder, graph)
    library()  # the source may hold our ops
    try:
        model = SavedModel(graph)
    except ValueError as error:
        raise ValueError(f"{files.OP}: {error}") from error
    with files.new_folder(folder, graph, copies) as scratch:
        with model.editing():
            weights, report = replace_regions(model.graph, model.arrays)
            model.write(scratch / graph.name, weights)
        inputs = model.inputs()
        del model, weights
        yield Draft(graph, scratch / graph.name, inputs, report)
