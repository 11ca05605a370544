"""Puts a feature between a program and the predictors that it creates. Paddle has no hook there."""

from __future__ import annotations

import functools
import inspect
import re
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import paddle.inference
from paddle.base import core


class Plan(NamedTuple):
    """How to create a predictor, which keeps this, as its clones do."""

    config: Any
    threads: int = 0  # for our ops; 0 leaves them alone
    held: Any = None  # whatever must last as long as it does, since a clone reads the files again


_plans: weakref.WeakKeyDictionary[Any, Plan] = weakref.WeakKeyDictionary()


@functools.cache
def intercept(plan_for: Callable[[Any], Plan], want_threads: Callable[[int], Any]) -> None:
    """``want_threads`` sets the count for the ops that the calling thread runs."""
    predictor_class = core.PaddleInferPredictor
    run, clone = predictor_class.run, predictor_class.clone
    pool_class, pools = core.PredictorPool, weakref.WeakKeyDictionary[Any, Any]()
    make_pool = inspect.unwrap(pool_class.__init__)
    pick = getattr(pool_class, "retrieve", None) or pool_class.retrive  # in 2.6

    def planned(predictor: Any, plan: Plan | None) -> Any:
        if plan and plan.threads:
            _plans[predictor] = plan
        return predictor

    def create_predictor(config: Any) -> Any:
        plan = plan_for(config) if isinstance(config, paddle.inference.Config) else Plan(config)
        return planned(core.create_predictor(plan.config), plan)

    def open_pool(self: Any, config: Any, size: int) -> None:
        plan = plan_for(config)
        make_pool(self, plan.config, size)
        pools[self] = plan, {}

    def retrieve(self: Any, index: int) -> Any:
        plan, members = pools.get(self, (None, {}))
        return planned(members.setdefault(index, pick(self, index)), plan)

    @functools.wraps(run)
    def run_on_its_threads(self: Any, *arguments: Any, **options: Any) -> Any:
        if not (plan := _plans.get(self)):
            return run(self, *arguments, **options)
        want_threads(plan.threads)
        try:
            return run(self, *arguments, **options)
        finally:
            want_threads(0)

    predictor_class.run = run_on_its_threads
    predictor_class.clone = lambda self, *more: planned(clone(self, *more), _plans.get(self))
    pool_class.__init__, pool_class.retrieve, pool_class.retrive = open_pool, retrieve, retrieve
    # Also wherever a module has already imported it by name.
    for module in list(sys.modules.values()):
        if module is not core and not getattr(module, "__name__", "").endswith("libpaddle"):
            found = getattr(module, "__dict__", {}).get("create_predictor")
            if found and inspect.unwrap(found) is core.create_predictor:
                vars(module)["create_predictor"] = create_predictor


def is_for_the_cpu(config: Any) -> bool:
    """And for Paddle's own engine. Only the summary tells of a custom device."""
    others = ("use_gpu", "use_xpu", "onnxruntime_enabled", "openvino_engine_enabled")
    if any(getattr(config, name, bool)() for name in others):
        return False
    try:
        return not re.search(r"use_(custom_device|npu|ipu)\W+true", config.summary())
    except UnicodeDecodeError as error:  # it quotes a model that is in memory
        return not re.search(rb"use_(custom_device|npu|ipu)\W+true", error.object)


def model_of(config: Any) -> tuple[bytes, bytes]:
    """The content of its graph file, and of its parameters' file. Raises OSError."""
    if config.model_from_memory():
        return _buffer(config.prog_file), _buffer(config.params_file)
    if not config.prog_file():
        raise FileNotFoundError("its config names no graph file")
    parameters = config.params_file()
    return Path(config.prog_file()).read_bytes(), Path(
        parameters
    ).read_bytes() if parameters else b""


def _buffer(getter: Callable[[], str]) -> bytes:
    """Paddle gives it as text, and the error holds what could not be decoded."""
    try:
        return getter().encode()
    except UnicodeDecodeError as error:
        return error.object
