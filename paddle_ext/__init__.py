"""Serves and trains PaddlePaddle networks faster on a CPU; box IoU, callbacks and ERNIE guards.

Importing the package does not import Paddle. The first use of a name does.
"""

# ruff: noqa: F403, F405
import importlib
import sys
from typing import TYPE_CHECKING

from . import _stored_pickles  # noqa: F401  it answers to the modules that old pickles name

__version__ = "0.1.0"

__all__ = [
    "DepthwiseConv2D",
    "LoDArray",
    "accelerate",
    "bbox_iou",
    "bbox_match",
    "check_ernie_inputs",
    "depthwise_conv2d",
    "export",
    "extension_args",
    "get_num_threads",
    "guard_ernie",
    "load_ops",
    "nms",
    "numpy_op",
    "optimize",
    "optimize_predictors",
    "optimize_saved",
    "profile",
    "py_func",
    "restore",
    "safe_softmax",
    "set_num_threads",
    "softmax_fallback",
]
_SUBMODULES = ("dataflow", "ext_op", "runtime")

if TYPE_CHECKING:
    from . import dataflow as dataflow
    from . import ext_op as ext_op
    from . import runtime as runtime
    from ._api import *
else:  # hidden from type checkers, which would otherwise accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in __all__ and name not in _SUBMODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        # The first use may be inside to_static, whose tracer would fail on the code of an import.
        sot = sys.modules.get("paddle.jit.sot.utils")
        return sot.no_eval_frame(_load)(name) if sot else _load(name)


def _load(name: str) -> object:
    if name in _SUBMODULES:
        return importlib.import_module(f".{name}", __name__)
    globals()[name] = getattr(importlib.import_module("._api", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_SUBMODULES})
