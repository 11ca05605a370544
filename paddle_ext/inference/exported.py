"""``export``."""

from __future__ import annotations

import contextlib
import inspect
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import paddle
from paddle.static import InputSpec
from paddle.utils import flatten

from .._native.library import library
from ..runtime import Session
from . import files, model_file
from .isolation import Failed, isolated
from .layer.calls import Call, Hole, is_slot
from .layer.freezing import frozen_copy
from .layer.optimised import server_of
from .layer.tracing import stock_export
from .precision.choice import Choice
from .report import Report
from .saved import Draft, chooser


def export(
    source: paddle.nn.Layer | str | os.PathLike[str],
    file: str | os.PathLike[str],
    input_spec: Sequence[Any] | None = None,
    *,
    precision: str = "float32",
    samples: Iterable[Any] | None = None,
) -> Report:
    """Writes a whole model as one file, which a session serves without Paddle.

    If any op would stay with Paddle, it writes nothing, and raises a ValueError that names them.

    Args:
        source: A Layer, or the folder or the prefix of an exported model.
        file: By convention ``NAME.pext``. It is written all at once, and replaces only an earlier
            result.
        input_spec: For a Layer, an ``InputSpec`` or an example for each argument; None marks a size
            that varies.
        precision: Of the matrix products: ``"float32"``, ``"int16"`` or ``"int8"``.
        samples: For int8 only, a few real inputs, as :func:`optimize` takes them.

    Returns:
        A report of what was taken.
    """
    library()  # it makes a fork safe in a process that has used Paddle
    with speaking_as("export"):
        if isinstance(source, paddle.nn.Layer):
            return _export_layer(source, file, input_spec, precision, samples)
        if input_spec is not None:
            raise TypeError("export: input_spec is for a Layer; an exported model has its own.")
        with drafting(source, file, chooser(precision, samples)) as draft:
            return draft.report


@contextlib.contextmanager
def speaking_as(op: str) -> Iterator[None]:
    """The steps that export shares with optimize start their messages with that one's name."""
    try:
        yield
    except (OSError, TypeError, ValueError) as error:
        if op == "export" and error.args and isinstance(error.args[0], str):
            error.args = (re.sub("^optimize(_saved)?:", "export:", error.args[0]), *error.args[1:])
        raise


@contextlib.contextmanager
def drafting(source: Any, file: Any, choose: Callable[[Path], Choice]) -> Iterator[Draft]:
    """Writes the file, unless the caller raises after looking at the draft."""
    if not isinstance(source, (str, os.PathLike)):
        raise TypeError(f"export: source must be a Layer or a path, got {type(source).__name__}.")
    graph = files.find_graph(Path(source).expanduser())
    with _new_file(file) as draft:
        draft.touch(graph.stat().st_mode & 0o666 | 0o600)  # so that a private model stays private
        report = model_file.write(graph, draft, choose(graph))
        yield Draft(graph, draft, report)


@contextlib.contextmanager
def _new_file(file: Any) -> Iterator[Path]:
    if not isinstance(file, (str, os.PathLike)):
        raise TypeError(f"export: file must be a path, got {type(file).__name__}.")
    target = Path(file).expanduser().resolve()
    if target.exists() and not _may_be_replaced(target):
        raise FileExistsError(f"export: {target} would be lost; give the name of a new file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export.", dir=target.parent) as folder:
        yield (draft := Path(folder, "model.pext"))
        Session(draft)  # which refuses a graph that is past the format's limits
        draft.replace(target)


def _may_be_replaced(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(model_file.MAGIC)) in (b"", model_file.MAGIC)


def _export_layer(
    model: paddle.nn.Layer, file: Any, input_spec: Any, precision: str, samples: Any
) -> Report:
    if input_spec is None:
        raise TypeError(
            "export: a Layer needs input_spec, such as [InputSpec([None, 3, 224, 224])]."
        )

    def write(draft: Path) -> Report | ValueError:
        paddle.disable_static()
        with stock_export(frozen_copy(model), Call(bound)) as (graph, outputs):
            renaming = model_file.Renaming(_input_names(bound), _output_names(outputs))
            try:
                return model_file.write(graph, draft, choice, renaming)
            except ValueError as refusal:  # the child would pass on only its first line
                return refusal

    with _new_file(file) as draft:
        bound, choice = server_of(model, input_spec, precision, samples).checked_call(input_spec)
        try:
            outcome = isolated(lambda: write(draft))
        except Failed as failure:
            raise ValueError(f"export: the model cannot be exported: {failure}") from None
        if isinstance(outcome, ValueError):
            raise outcome
        return outcome


def _input_names(bound: inspect.BoundArguments) -> dict[str, str]:
    """An input takes its spec's name, or else its argument's, numbered if that holds several."""
    names: dict[str, list[str]] = {}
    for argument, value in bound.arguments.items():
        slots = [x for x in flatten(value) if is_slot(x)]
        names[argument] = [
            (isinstance(x, InputSpec) and x.name) or argument + f"_{i}" * (len(slots) > 1)
            for i, x in enumerate(slots)
        ]
    traced = flatten(names)  # some Paddles sort a dict's keys
    if len(set(traced)) < len(traced):
        raise ValueError(f"export: the inputs' names must differ, got {traced}.")
    return {f"input_{traced.index(name)}": name for own in names.values() for name in own}


def _output_names(outputs: Any) -> list[str]:
    """The keys of a dict of tensors, or else numbers."""
    if isinstance(outputs, dict) and all(y is Hole for y in outputs.values()):
        return list(flatten({key: str(key) for key in outputs}))
    return [f"output_{i}" for i in range(flatten(outputs).count(Hole))]
