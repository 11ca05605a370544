"""Gives each new CPU predictor the fastest form of its model."""

from __future__ import annotations

import dataclasses
import functools
import logging
import sys
import time
import warnings
from typing import Any

from ..._native import c_api, checks
from ..._native.build import BuildError
from ..._native.resources import usable_cores
from ..._paddle import configs, predictor_hooks
from ..isolation import one_line
from . import backends
from .conversion import Converted, Refusal, converted
from .predictor import Predictor
from .source import SourceModel

_OP = "optimize_predictors"

_log = logging.getLogger("paddle_ext")
_warned: set[str] = set()


@dataclasses.dataclass(frozen=True)
class Settings:
    precision: str = "float32"
    threads: int | None = None
    check: bool = False
    verbose: bool = False


def optimize_predictors(
    *,
    precision: str = "float32",
    threads: int | None = None,
    check: bool = False,
    verbose: bool = False,
) -> None:
    """From here on, each CPU predictor that this process creates runs an optimised model.

    A model is converted on its first use, and then kept in the cache. Its own files are only read.
    One that cannot be optimised runs as stock, with one warning.

    Args:
        precision: Of the matrix products: ``"float32"`` or ``"int16"``. int8 needs samples, and so
            :func:`optimize_saved`.
        threads: For each run, in place of the count in the program's configs.
        check: Compare each predictor's first calls with stock Paddle, which serves if they differ.
        verbose: Print a line about each model on standard error.
    """
    if precision == "int8":
        raise ValueError(
            f"{_OP}: int8 needs samples of each model's inputs; use int16, or optimize_saved."
        )
    checks.choice(_OP, "precision", precision, ("float32", "int16"))
    if threads is not None:
        threads = checks.integer(_OP, "threads", threads, 1, c_api.MAX_THREADS)
    settings = Settings(precision, threads, check, verbose)
    predictor_hooks.intercept(functools.partial(_open, settings))


def on_a_session(config: Any, threads: int) -> Predictor | None:
    """None unless the model is whole."""
    try:
        source = SourceModel(config)
        session = converted(source, "float32", takes_regions=False).session
    except (BuildError, OSError, ValueError):
        return None
    if session is None:
        return None
    return Predictor(backends.OnASession(session, threads), backends.StandIn(source))


def _open(settings: Settings, given: Any) -> Any:
    if not configs.is_for_the_cpu(given):
        return configs.open_predictor(given)
    config, start = configs.with_threads(given, settings.threads), time.monotonic()
    name = configs.name_of(config)
    threads = settings.threads or max(min(config.cpu_math_library_num_threads(), usable_cores()), 1)
    try:
        if configs.saves_its_model(config):
            return _as_stock(config, name, "its config saves the model that it runs", settings)
        source = SourceModel(config)
        model = converted(source, settings.precision)
        backend = _backend(model, source, threads)
    except Exception as error:  # whatever fails here, the program may still work as stock
        reason = str(error) if isinstance(error, Refusal) else one_line(error)
        return _as_stock(config, name, reason, settings)
    _say(settings, f"{name}: {model.summary}; ready in {time.monotonic() - start:.1f} s")
    return Predictor(
        backend,
        backends.StandIn(source, is_reused=not model.facts.get("leaks_as_stock")),
        functools.partial(_report_check, name) if settings.check else None,
        settings.precision,
    )


def _backend(model: Converted, source: SourceModel, threads: int) -> backends.Backend:
    if model.session:
        return backends.OnASession(model.session, threads)
    if "refusal" in model.facts:
        raise Refusal(model.facts["refusal"])
    return backends.InRegions(model, source, threads)


def _say(settings: Settings, line: str) -> None:
    _log.debug("%s: %s", _OP, line)
    if settings.verbose:
        print(f"paddle_ext: {line}", file=sys.stderr, flush=True)


def _report_check(name: str, verdict: str) -> None:
    print(f"paddle_ext: {name} {verdict}", file=sys.stderr, flush=True)


def _as_stock(config: Any, name: str, reason: str, settings: Settings) -> Any:
    _say(settings, f"{name}: runs as stock")
    if name not in _warned:
        _warned.add(name)
        warnings.warn(f"{_OP}: {name} runs as stock: {reason}", stacklevel=4)
    return configs.open_predictor(config)
