"""Python reads this as it starts, under ``python -m paddle_ext run``.

It imports nothing of Paddle's or ours until the program creates a predictor.
"""

from __future__ import annotations

import importlib.machinery
import os
import sys

TYPE_CHECKING = False  # importing typing would take as long as all the rest of the start
if TYPE_CHECKING:
    from typing import Any

_HERE = os.path.dirname(__file__)


class _Waiter:
    """Finds our package, and amends ``paddle.inference`` once it has run."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name == "paddle_ext":  # which the command's Python may not have installed
            root = os.path.normpath(f"{_HERE}/../../..")
            return importlib.machinery.PathFinder.find_spec(name, [root])
        if name != "paddle.inference" or not (
            spec := importlib.machinery.PathFinder.find_spec(name, path)
        ):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_amend(module: Any) -> None:
            execute(module)
            module.create_predictor = _deferred(module, "create_predictor")
            for owner in (module.Predictor, module.PredictorPool):
                owner.__init__ = _deferred(owner, "__init__")

        loader.exec_module = execute_and_amend
        return spec


def _deferred(owner: Any, name: str) -> Any:
    """Paddle is still being imported, so our package cannot be yet."""
    stock = getattr(owner, name)

    def make(*arguments: Any, **options: Any) -> Any:
        if getattr(owner, name) is make:
            importlib.import_module("paddle_ext").optimize_predictors(
                precision=os.environ.get("PADDLE_EXT_RUN_PRECISION", "float32")
            )
        amended = getattr(owner, name)
        return (stock if amended is make else amended)(*arguments, **options)

    make.__wrapped__ = stock  # type: ignore[attr-defined]
    return make


def _hand_over() -> None:
    """To the sitecustomize that this one has hidden, if there is one."""
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    if importlib.machinery.PathFinder.find_spec(__name__):
        del sys.modules[__name__]
        __import__(__name__)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Waiter())
    _hand_over()
