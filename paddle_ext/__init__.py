"""Fast depthwise convolution, box IoU, NumPy callbacks and ERNIE guards for PaddlePaddle."""

from ._library import extension_args, get_num_threads, load_ops, set_num_threads
from ._overrides import restore
from .boxes import bbox_iou, bbox_match
from .conv.accelerate import accelerate
from .conv.functional import depthwise_conv2d
from .conv.layer import DepthwiseConv2D

__version__ = "0.1.0"

__all__ = [
    "DepthwiseConv2D",
    "accelerate",
    "bbox_iou",
    "bbox_match",
    "depthwise_conv2d",
    "extension_args",
    "get_num_threads",
    "load_ops",
    "restore",
    "set_num_threads",
]
