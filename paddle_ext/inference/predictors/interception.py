"""Gives each new CPU predictor the optimised form of its model."""

from __future__ import annotations

import codecs
import functools
import hashlib
import logging
import tempfile
import warnings
from pathlib import Path
from typing import Any

import paddle

from ..._native import checks
from ..._native.build import BuildError, cache_dir
from ..._native.library import library, load_ops
from ..._native.resources import usable_cores
from ..._paddle import predictor_hooks
from ..._paddle.predictor_hooks import Plan
from ..._paddle.predictors import config_for
from .. import checking
from ..isolation import TOO_SLOW, Failed, isolated, one_line
from ..lowering import OP_PREFIX
from ..precision.choice import Choice
from ..rewriting import inputs_of, rewrite
from . import cache

_OP = "optimize_predictors"

_log = logging.getLogger("paddle_ext")
_precision = "float32"
_warned: set[str] = set()


def optimize_predictors(*, precision: str = "float32") -> None:
    """From here on, each CPU predictor that this process creates runs an optimised model.

    A model is optimised and checked on its first use, and then kept in the cache. Its own files
    are only read. One that cannot be optimised runs as stock, with one warning.

    Args:
        precision: Of the matrix products: ``"float32"`` or ``"int16"``. int8 needs samples, and so
            :func:`optimize_saved`.
    """
    global _precision
    if precision == "int8":
        raise ValueError(
            f"{_OP}: int8 needs samples of each model's inputs; use int16, or optimize_saved."
        )
    _precision = checks.choice(_OP, "precision", precision, ("float32", "int16"))
    predictor_hooks.intercept(_plan_for, _want_threads)


def _want_threads(count: int) -> None:
    library().paddle_ext_want_threads(count)


def _plan_for(config: Any) -> Plan:
    if not predictor_hooks.is_for_the_cpu(config):
        return Plan(config)
    name = (
        "a model in memory"
        if config.model_from_memory()
        else config.prog_file() or config.model_dir()
    )
    threads = max(min(config.cpu_math_library_num_threads(), usable_cores()), 1)
    try:
        graph, parameters = predictor_hooks.model_of(config)
        load_ops()
        if OP_PREFIX.encode() in graph:
            return Plan(config, threads)
        entry = _entry_for(graph, parameters, _precision)
        if "graph" in entry.facts:
            _log.debug("%s: %s: %s", _OP, name, entry.facts["report"])
            ours = config_for(entry.folder / entry.facts["graph"], entry.facts["is_plain"], threads)
            return Plan(ours, threads, entry)
        reason = entry.facts["refusal"]
    except (BuildError, OSError) as error:
        reason = one_line(error)
    if name not in _warned:
        _warned.add(name)
        warnings.warn(f"{_OP}: {name} runs as stock: {reason}", stacklevel=3)
    return Plan(config)


@functools.cache
def _our_version() -> bytes:
    """All that could change a result: the sources, and the Paddle that wrote and checked it."""
    sources = sorted(Path(__file__).parents[2].rglob("*.py"))
    parts = [Path(library()._name).name, paddle.__version__, *map(Path.read_bytes, sources)]
    return hashlib.sha256(repr(parts).encode()).digest()


@functools.cache
def _own_cache() -> Any:
    return tempfile.TemporaryDirectory()


def _entry_for(graph: bytes, parameters: bytes, precision: str) -> cache.Entry:
    digests = b"".join(hashlib.sha256(part).digest() for part in (graph, parameters))
    key = hashlib.sha256(digests + _our_version() + precision.encode()).hexdigest()[:32]
    fill = functools.partial(_fill, graph, parameters, precision)
    try:
        return cache.entry(cache_dir() / "models", key, fill)
    except OSError:  # as in a read-only image
        return cache.entry(Path(_own_cache().name), key, fill)


def _fill(graph: bytes, parameters: bytes, precision: str, folder: Path) -> dict[str, Any]:
    is_json = graph.removeprefix(codecs.BOM_UTF8).lstrip()[:1] == b"{"
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        source = Path(scratch, "model.json" if is_json else "model.pdmodel")
        source.write_bytes(graph)
        if parameters:
            source.with_suffix(".pdiparams").write_bytes(parameters)
        try:
            return isolated(lambda: _optimise(source, folder / source.name, precision))
        except Failed as failure:
            for path in folder.iterdir():
                path.unlink()
            if str(failure).startswith(("OSError", "MemoryError", TOO_SLOW)):  # may pass
                raise OSError(str(failure)) from None
            return {"refusal": str(failure).replace(f"{scratch}/", "")}


def _optimise(source: Path, target: Path, precision: str) -> dict[str, Any]:
    report = rewrite(source, target, Choice())
    if not report.regions:
        raise Failed("none of its ops has a kernel here")
    if complaint := checking.check_on_a_guess(source, target, inputs_of(source), {}).complaint:
        raise Failed(f"on made-up inputs, {complaint}")
    if precision != "float32":
        report = rewrite(source, target, Choice(precision))
    # Without oneDNN a convolution is slow, and with it Paddle fails on many other ops.
    is_plain = not any("conv" in each.op for each in report.left)
    return {"graph": target.name, "is_plain": is_plain, "report": str(report)}
