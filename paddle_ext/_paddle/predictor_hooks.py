"""Puts a feature between a program and the predictors that it creates. Paddle has no hook there."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import paddle.inference
from paddle.base import core


class Plan(NamedTuple):
    """How to create a predictor, which keeps this, as its clones do."""

    # Yields the config. Paddle can read the model's files only inside it, also for a clone.
    opening: Callable[[], contextlib.AbstractContextManager[Any]]
    threads: int = 0  # for our ops; 0 for a stock predictor
    stand_in: Callable[[], Any] | None = None  # gives a stock predictor, for what our op refuses
    reuses_stand_in: bool = True

    @staticmethod
    def as_it_is(config: Any, threads: int = 0) -> Plan:
        return Plan(lambda: contextlib.nullcontext(config), threads)


_plans: weakref.WeakKeyDictionary[Any, Plan] = weakref.WeakKeyDictionary()
_stand_ins: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
_OUR_ERROR = "network: "  # from kOp in custom_ops/ops/network/network_op.cc


@functools.cache
def intercept(plan_for: Callable[[Any], Plan], want_threads: Callable[[int], Any]) -> None:
    """``want_threads`` sets the count for the ops that the calling thread runs."""
    predictor_class = core.PaddleInferPredictor
    run, clone = predictor_class.run, predictor_class.clone
    pool_class, pools = core.PredictorPool, weakref.WeakKeyDictionary[Any, Any]()
    make, make_pool = (inspect.unwrap(each.__init__) for each in (predictor_class, pool_class))
    pick = getattr(pool_class, "retrieve", None) or pool_class.retrive  # in 2.6

    def plan_of(config: Any) -> Plan:
        is_config = isinstance(config, paddle.inference.Config)
        return plan_for(config) if is_config else Plan.as_it_is(config)

    def planned(predictor: Any, plan: Plan | None) -> Any:
        if plan and plan.threads:
            _plans[predictor] = plan
        return predictor

    def create_predictor(config: Any) -> Any:
        with (plan := plan_of(config)).opening() as own:
            return planned(core.create_predictor(own), plan)

    def open_predictor(self: Any, config: Any) -> None:
        with (plan := plan_of(config)).opening() as own:
            make(self, own)
        planned(self, plan)

    def open_pool(self: Any, config: Any, size: int) -> None:
        with (plan := plan_of(config)).opening() as own:
            make_pool(self, own, size)
        pools[self] = plan, {}

    def retrieve(self: Any, index: int) -> Any:
        plan, members = pools.get(self, (None, {}))
        return planned(members.setdefault(index, pick(self, index)), plan)

    def clone_with_its_plan(self: Any, *stream: Any) -> Any:
        with plan.opening() if (plan := _plans.get(self)) else contextlib.nullcontext():
            return planned(clone(self, *stream), plan)

    @functools.wraps(run)
    def run_on_its_threads(self: Any, *arguments: Any, **options: Any) -> Any:
        if not (plan := _plans.get(self)):
            return run(self, *arguments, **options)
        want_threads(plan.threads)
        try:
            return run(self, *arguments, **options)
        except ValueError as error:
            if not plan.stand_in or _OUR_ERROR not in str(error):
                raise
        finally:
            want_threads(0)
        return _run_as_stock(self, plan, *arguments, **options)

    predictor_class.run, predictor_class.clone = run_on_its_threads, clone_with_its_plan
    predictor_class.__init__ = open_predictor
    pool_class.__init__, pool_class.retrieve, pool_class.retrive = open_pool, retrieve, retrieve
    # Also wherever a module has already imported it by name.
    for module in list(sys.modules.values()):
        if module is not core and not getattr(module, "__name__", "").endswith("libpaddle"):
            found = getattr(module, "__dict__", {}).get("create_predictor")
            if found and inspect.unwrap(found) is core.create_predictor:
                vars(module)["create_predictor"] = create_predictor


def _run_as_stock(predictor: Any, plan: Any, *arguments: Any, **options: Any) -> Any:
    """Paddle's own ops take some inputs that a model does not declare, such as a lower rank."""
    if predictor not in _stand_ins or not plan.reuses_stand_in:
        _stand_ins[predictor] = plan.stand_in()
    stock = _stand_ins[predictor]
    if arguments or options:
        return stock.run(*arguments, **options)
    for name in predictor.get_input_names():
        stock.get_input_handle(name).copy_from_cpu(predictor.get_input_handle(name).copy_to_cpu())
    outcome = stock.run()
    for own, its in zip(predictor.get_output_names(), stock.get_output_names()):
        # An output's own handle is read-only.
        predictor.get_input_handle(own).copy_from_cpu(stock.get_output_handle(its).copy_to_cpu())
    return outcome


@functools.cache
def after_shrinking(release: Callable[[], Any]) -> None:
    """``try_shrink_memory`` knows only Paddle's own tensors."""
    shrink = core.PaddleInferPredictor.try_shrink_memory

    @functools.wraps(shrink)
    def try_shrink_memory(self: Any) -> Any:
        freed = shrink(self)
        release()
        return freed

    core.PaddleInferPredictor.try_shrink_memory = try_shrink_memory
