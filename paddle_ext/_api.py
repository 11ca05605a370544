"""Where each public name is defined. The package imports this when one of them is first used."""

from ._native.library import extension_args as extension_args
from ._native.library import load_ops as load_ops
from ._native.settings import get_num_threads as get_num_threads
from ._native.settings import set_num_threads as set_num_threads
from ._paddle.overrides import restore as restore
from .boxes.iou import bbox_iou as bbox_iou
from .boxes.iou import bbox_match as bbox_match
from .boxes.suppression import nms as nms
from .callbacks.api import numpy_op as numpy_op
from .callbacks.api import py_func as py_func
from .callbacks.lod import LoDArray as LoDArray
from .conv.functional import depthwise_conv2d as depthwise_conv2d
from .conv.layer import DepthwiseConv2D as DepthwiseConv2D
from .guards.ernie import guard_ernie as guard_ernie
from .guards.serving import check_ernie_inputs as check_ernie_inputs
from .guards.softmax import safe_softmax as safe_softmax
from .guards.softmax import softmax_fallback as softmax_fallback
from .inference.exported import export as export
from .inference.layer.optimised import optimize as optimize
from .inference.predictors.interception import optimize_predictors as optimize_predictors
from .inference.saved import optimize_saved as optimize_saved
from .training.accelerate import accelerate as accelerate
from .training.profiling import profile as profile
