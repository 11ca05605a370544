"""The public names."""

from . import ext_op as ext_op
from ._native.library import extension_args, get_num_threads, load_ops, set_num_threads
from ._paddle.overrides import restore
from .boxes import bbox_iou, bbox_match, nms
from .callbacks.api import numpy_op, py_func
from .callbacks.lod import LoDArray
from .conv.functional import depthwise_conv2d
from .conv.layer import DepthwiseConv2D
from .guards.ernie import guard_ernie
from .guards.serving import check_ernie_inputs
from .guards.softmax import safe_softmax, softmax_fallback
from .inference.layer import optimize
from .inference.predictors import optimize_predictors
from .inference.saved import optimize_saved
from .training.accelerate import accelerate

__all__ = [
    "DepthwiseConv2D",
    "LoDArray",
    "accelerate",
    "bbox_iou",
    "bbox_match",
    "check_ernie_inputs",
    "depthwise_conv2d",
    "extension_args",
    "get_num_threads",
    "guard_ernie",
    "load_ops",
    "nms",
    "numpy_op",
    "optimize",
    "optimize_predictors",
    "optimize_saved",
    "py_func",
    "restore",
    "safe_softmax",
    "set_num_threads",
    "softmax_fallback",
]
