"""Gives each new CPU predictor the optimised form of its model."""

from __future__ import annotations

import contextlib
import io
import logging
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import paddle.inference

from ..._native import checks
from ..._native.build import BuildError
from ..._native.library import library, load_ops
from ..._native.resources import usable_cores
from ..._paddle import BUILDING_A_GRAPH, configs, predictor_hooks
from ..._paddle.predictor_hooks import Plan
from ..._paddle.predictors import open_predictor
from ..held import HeldFiles
from ..isolation import one_line
from . import cache
from .conversion import converted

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
    with BUILDING_A_GRAPH:  # several threads may come here at once
        predictor_hooks.intercept(_plan_for, _want_threads)


def _want_threads(count: int) -> None:
    library().paddle_ext_want_threads(count)


def _plan_for(config: Any) -> Plan:
    if (settings := configs.cpu_settings(config)) is None:
        return Plan.as_it_is(config)
    is_in_memory = config.model_from_memory()
    name = "a model in memory" if is_in_memory else config.prog_file() or config.model_dir()
    threads = max(min(config.cpu_math_library_num_threads(), usable_cores()), 1)
    try:
        load_ops()
        if configs.saves_its_model(settings):
            return _as_stock(config, name, "its config saves the model that it runs")
        entry = converted(config, settings, _precision)
    except (BuildError, OSError) as error:
        return _as_stock(config, name, one_line(error))
    if "refusal" in entry.facts:
        return _as_stock(config, name, entry.facts["refusal"])
    if not entry.facts:
        return Plan.as_it_is(config, threads)
    _log.debug("%s: %s: %s", _OP, name, entry.facts["report"])
    return _optimised(paddle.inference.Config(config), entry, threads)


def _optimised(config: Any, entry: cache.Entry, threads: int) -> Plan:
    @contextlib.contextmanager
    def opening() -> Iterator[Any]:
        with entry.files.at_the_same_path() as folder:
            graph = folder / entry.facts["graph"]
            yield configs.like(config, graph, entry.facts["is_cautious"], threads)

    return Plan(opening, threads, _stand_in(config), not entry.facts["leaks_as_stock"])


def _stand_in(config: Any) -> Callable[[], Any] | None:
    """Returns what opens the stock model, for inputs that the optimised one refuses.

    That may come after the program has deleted the model's files, so they are held open.
    """
    if config.model_from_memory():
        is_readable = configs.is_readable_by_paddle(config)
        return (lambda: open_predictor(paddle.inference.Config(config))) if is_readable else None
    name = f"model{Path(config.prog_file()).suffix}"
    paths = {name: config.prog_file(), "model.pdiparams": config.params_file()}
    files = HeldFiles({name: io.FileIO(path) for name, path in paths.items() if path})
    stamps = files.stamps()

    def open_stock() -> Any:
        if files.stamps() != stamps:
            raise ValueError(
                f"{_OP}: the model does not declare such an input, and {config.prog_file()} has "
                "been overwritten since it was loaded; create the predictor again."
            )
        with files.linked() as folder:
            return open_predictor(configs.like(config, folder / name))

    return open_stock


def _as_stock(config: Any, name: str, reason: str) -> Plan:
    if name not in _warned:
        _warned.add(name)
        warnings.warn(f"{_OP}: {name} runs as stock: {reason}", stacklevel=5)
    return Plan.as_it_is(config)
