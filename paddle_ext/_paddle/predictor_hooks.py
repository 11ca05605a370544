"""Puts a feature between a program and the predictors that it creates. Paddle has no hook there."""

from __future__ import annotations

import abc
import functools
import sys
from collections.abc import Callable
from typing import Any

import paddle.inference
from paddle.base import core

# Paddle's own, whatever their public names now stand for.
StockPredictor, StockHandle = core.PaddleInferPredictor, core.PaddleInferTensor

_open: Callable[[Any], Any] = core.create_predictor


def create_predictor(config: Any) -> Any:
    is_config = isinstance(config, paddle.inference.Config)
    return (_open if is_config else core.create_predictor)(config)


class Predictor(abc.ABC):  # noqa: B024  so that every predictor counts as an instance
    def __init__(self, config: Any) -> None:
        self.__own = create_predictor(config)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_Predictor__own"), name)


Predictor.register(StockPredictor)


class PredictorPool:
    def __init__(self, config: Any, size: int) -> None:
        if size < 1:
            raise ValueError(f"PredictorPool: size must be at least 1, got {size}.")
        first = create_predictor(config)
        self.__members = [first, *(first.clone() for _ in range(size - 1))]

    def retrieve(self, index: int) -> Any:
        if not 0 <= index < len(self.__members):
            raise ValueError(f"PredictorPool: it has {len(self.__members)} members, got {index}.")
        return self.__members[index]

    retrive = retrieve  # as Paddle 2.6 spells it


def intercept(open_predictor: Callable[[Any], Any]) -> None:
    """From here on, it gets each config, also from modules that have already imported the names."""
    global _open
    _open = open_predictor
    replacements = {
        "create_predictor": (core.create_predictor, create_predictor),
        "Predictor": (StockPredictor, Predictor),
        "PredictorPool": (core.PredictorPool, PredictorPool),
    }
    for name, module in list(sys.modules.items()):
        if name.startswith("paddle.base") or not isinstance(vars_ := _names_in(module), dict):
            continue
        for key, (stock, ours) in replacements.items():
            if vars_.get(key) is stock:
                vars_[key] = ours


def _names_in(module: Any) -> Any:
    """A lazy module would load if it were asked in the usual way."""
    try:
        return object.__getattribute__(module, "__dict__")
    except AttributeError:
        return None


@functools.cache
def after_shrinking(release: Callable[[], Any]) -> None:
    """``try_shrink_memory`` knows only Paddle's own tensors."""
    shrink = StockPredictor.try_shrink_memory

    @functools.wraps(shrink)
    def try_shrink_memory(self: Any) -> Any:
        freed = shrink(self)
        release()
        return freed

    StockPredictor.try_shrink_memory = try_shrink_memory
