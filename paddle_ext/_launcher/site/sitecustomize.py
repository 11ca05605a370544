"""Python reads this as it starts, under ``python -m paddle_ext run``.

It imports nothing of Paddle's or ours until the program imports Paddle.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import os
import sys

TYPE_CHECKING = False  # importing typing would take as long as all the rest of the start
if TYPE_CHECKING:
    from typing import Any

_HERE = os.path.dirname(__file__)
_ALIASES = ("dataflow", "ext_op")


class _Finder:
    """Finds our package, offers two of its modules by CANN's and PaddleDetection's names, and takes
    over predictors and layers once Paddle has been imported.
    """

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        top = name.partition(".")[0]
        if name == "paddle_ext":  # which the command's Python may not have installed
            root = os.path.normpath(f"{_HERE}/../../..")
            return importlib.machinery.PathFinder.find_spec(name, [root])
        if name == "paddle":
            return _followed_by(self._find_elsewhere(name), _take_over)
        if name in _ALIASES:
            return self._find_elsewhere(name) or _Alias.spec_of(name)
        if top in _ALIASES and getattr(sys.modules.get(top), "__name__", "") == f"paddle_ext.{top}":
            return _Alias.spec_of(name)
        return None

    def _find_elsewhere(self, name: str) -> Any:
        others = (finder for finder in sys.meta_path if finder is not self)
        found = (each.find_spec(name, None) for each in others if hasattr(each, "find_spec"))
        return next(filter(None, found), None)


class _Alias:
    """Loads one of our modules under another name too, so that its classes exist only once."""

    @classmethod
    def spec_of(cls, name: str) -> Any:
        return importlib.machinery.ModuleSpec(name, cls())  # type: ignore[arg-type]

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"paddle_ext.{module.__name__}")


def _followed_by(spec: Any, sequel: Any) -> Any:
    if spec and spec.origin:  # a folder that is merely called paddle has none
        execute = spec.loader.exec_module

        def execute_both(module: Any) -> None:
            execute(module)
            sequel()

        spec.loader.exec_module = execute_both
    return spec


def _take_over() -> None:
    """One of our own modules may be what imported Paddle, so the features are loaded later."""

    def ours(name: str) -> Any:
        return importlib.import_module(f"paddle_ext.{name}")

    options, hooks = ours("_launcher").options(), ours("_paddle.predictor_hooks")
    if settings := options.pop("accelerate", None):
        ours("_paddle.first_layer").before_it_is_made(
            lambda: ours("training.accelerate").accelerate_everything(**settings)
        )

    def open_the_first(config: Any) -> Any:
        ours("inference.predictors.interception").optimize_predictors(**options)
        return hooks.create_predictor(config)

    hooks.intercept(open_the_first)


def _hand_over() -> None:
    """To the sitecustomize that this one has hidden, if there is one."""
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    if importlib.machinery.PathFinder.find_spec(__name__):
        del sys.modules[__name__]
        __import__(__name__)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Finder())
    _hand_over()
