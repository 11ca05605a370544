"""Optimises and checks a program's model in memory, or finds it in the cache."""

from __future__ import annotations

import contextlib
import functools
import hashlib
from pathlib import Path
from typing import Any

import paddle

from ..._native import engine
from ..._native.build import cache_dir
from ..._native.library import library
from ..._paddle import configs
from .. import checking
from ..files import is_optimised
from ..held import HeldFiles
from ..isolation import Failed, isolated
from ..precision.choice import Choice
from ..rewriting import read_source, rewrite
from . import cache


def converted(config: Any, settings: str, precision: str) -> cache.Entry:
    """Its facts name the "graph", or give a "refusal", or are empty if the model is best as it is.

    Raises OSError for a transient failure.
    """
    graph, parameters = configs.model_of(config)
    if config.model_from_memory():  # it may have been decrypted
        return _convert(graph, parameters, config, precision)
    parts = graph, parameters, _our_version(), f"{precision} {settings}".encode()
    key = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()
    folder = cache_dir() / "models" / key[:32]
    if entry := cache.load(folder):
        return entry
    entry = _convert(graph, parameters, config, precision)
    with contextlib.suppress(OSError):  # as in a read-only image
        cache.store(folder, entry)
    return cache.load(folder) or entry  # files on disk take no memory


@functools.cache
def _our_version() -> bytes:
    """All that could change a result: our sources and libraries, and the Paddle that checked it."""
    sources = sorted(Path(__file__).parents[2].rglob("*.py"))
    sources += [engine.library_path(), Path(library()._name)]
    digests = [hashlib.sha256(path.read_bytes()).digest() for path in sources]
    return hashlib.sha256(b"".join([paddle.__version__.encode(), *digests])).digest()


def _convert(graph: bytes, parameters: bytes, config: Any, precision: str) -> cache.Entry:
    name = "model.json" if configs.is_json(graph) else "model.pdmodel"
    stock = HeldFiles.in_memory({name: graph, "model.pdiparams": parameters})
    ours = HeldFiles.in_memory({name: b"", "model.pdiparams": b""})
    with stock.linked() as source, ours.linked() as target:
        try:
            facts = isolated(lambda: _optimise(source / name, target / name, config, precision))
        except Failed as failure:
            message = str(failure).replace(f"{source}/", "")
            if failure.is_transient:
                raise OSError(message) from None
            facts = {"refusal": message}
    return cache.Entry(ours if "graph" in facts else HeldFiles({}), facts)


def _optimise(source: Path, target: Path, config: Any, precision: str) -> dict[str, Any]:
    report = rewrite(source, target, Choice())
    if not report.regions and not report.fresh_buffers:
        if is_optimised(source):
            return {}
        raise Failed("none of its ops has a kernel here")
    stock = read_source(source)
    for is_cautious in (False, True):
        like_its_own = functools.partial(configs.like, config, is_cautious=is_cautious, threads=1)
        verdict = checking.check_on_a_guess(stock, target, checking.under(like_its_own), {})
        if not verdict.complaint:
            break
    else:
        raise Failed(f"on made-up inputs, {verdict.complaint}")
    if precision != "float32":
        report = rewrite(source, target, Choice(precision))
    return {
        "graph": target.name,
        "is_cautious": is_cautious,
        "leaks_as_stock": report.fresh_buffers > 0,
        "report": str(report),
    }
