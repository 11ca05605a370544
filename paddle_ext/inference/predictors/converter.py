"""The process that converts and checks one model, for ``conversion``."""

from __future__ import annotations

import functools
import io
import json
import os
import threading
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..._native.library import load_ops
from ..._paddle import configs
from .. import checking, model_file
from ..files import is_optimised
from ..held import HeldFiles
from ..isolation import one_line
from ..precision.choice import Choice
from ..rewriting import read_source, rewrite
from .conversion import FACTS, NOTE, RESULT, Refusal
from .source import PARAMETERS

SECONDS_OF_CHECKING = 3


def main(
    source: Mapping[str, int],
    answer: Mapping[str, int],
    parent: int,
    graph_name: str,
    precision: str,
    switches: Mapping[str, bool] | None,
) -> None:
    """Without ``switches``, it takes only a whole model. The note is written last."""
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    stock, ours = (
        HeldFiles({name: io.FileIO(descriptor) for name, descriptor in held.items()})
        for held in (source, answer)
    )
    with stock.linked() as folder:
        try:
            note = _convert(folder / graph_name, ours.path_of(RESULT), precision, switches)
        except (Refusal, ValueError) as error:
            reason = str(error) if isinstance(error, Refusal) else one_line(error)
            _archive(ours.path_of(RESULT), {"refusal": reason.replace(f"{folder}/", "")})
            note = "refused"
    ours.path_of(NOTE).write_text(note, "utf-8")
    os._exit(0)  # Paddle is slow to tidy up


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _convert(graph: Path, result: Path, precision: str, switches: Mapping[str, bool] | None) -> str:
    """float32 is what is checked, since it alone should equal stock."""
    write = functools.partial(model_file.write, graph, result, takes_any_sizes=True)
    try:
        report = write(Choice())
    except model_file.NotWhole:
        if switches is None:
            raise Refusal("it is not whole") from None
        return _in_regions(graph, result, precision, switches)
    note = _check(graph, result, checking.on_a_session, repeats=False)
    if precision != "float32":
        write(Choice(precision))
    return f"took {sum(report.taken.values())} ops; {note}"


def _in_regions(graph: Path, result: Path, precision: str, switches: Mapping[str, bool]) -> str:
    load_ops()
    files = HeldFiles.in_memory({graph.name: b"", PARAMETERS: b""})
    with files.linked() as folder:
        report = rewrite(graph, target := folder / graph.name, Choice())
        if not report.regions and not report.fresh_buffers:
            if not is_optimised(graph):
                raise Refusal("none of its ops has a kernel here")
            _archive(result, {})
            return "nothing to convert"
        serving = checking.under(functools.partial(configs.switched, switches))
        note = _check(graph, target, serving, repeats=True)
        if precision != "float32":
            rewrite(graph, target, Choice(precision))
        left = ", ".join(dict.fromkeys(each.op for each in report.left))
        summary = f"{sum(report.taken.values())} ops in {report.regions} region(s), and left {left}"
        facts = {
            "graph": graph.name,
            "leaks_as_stock": report.fresh_buffers > 0,
            "summary": summary,
        }
        _archive(result, facts, *folder.iterdir())
    return note


def _check(graph: Path, optimised: Path, serving: checking.Serving, repeats: bool) -> str:
    """Being unable to check is no reason to refuse."""
    source = read_source(graph)
    verdict = checking.check_briefly(source, optimised, serving, SECONDS_OF_CHECKING, repeats)
    if verdict and verdict.complaint:
        raise Refusal(f"on made-up inputs, {verdict.complaint}")
    return "checked on made-up inputs" if verdict else "not checked, which --check would do"


def _archive(result: Path, facts: Mapping[str, Any], *members: Path) -> None:
    with zipfile.ZipFile(result, "w", strict_timestamps=False) as archive:
        archive.writestr(FACTS, json.dumps(facts))
        for path in members:
            archive.write(path, path.name)
