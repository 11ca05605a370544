"""The ops that PaddleDetection's rotated models import from an extension called ``ext_op``.

Set ``sys.modules["ext_op"] = paddle_ext.ext_op`` before they run. A box is its centre, width,
height and angle in radians.
"""

from __future__ import annotations

from ._paddle import Tensor
from .boxes.iou import bbox_iou
from .boxes.suppression import nms

__all__ = ["matched_rbox_iou", "nms_rotated", "rbox_iou"]


def rbox_iou(rbox1: Tensor, rbox2: Tensor) -> Tensor:
    """[N, 5] and [M, 5] give the IoU of every pair, [N, M]."""
    return bbox_iou(rbox1, rbox2, box_format="cxcywha")


def matched_rbox_iou(rbox1: Tensor, rbox2: Tensor) -> Tensor:
    """[N, 5] and [N, 5] give the IoU of box i with box i, [N]."""
    return bbox_iou(rbox1, rbox2, aligned=True, box_format="cxcywha")


def nms_rotated(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    """The int64 indices that :func:`paddle_ext.nms` keeps, best first."""
    return nms(boxes, scores, threshold, box_format="cxcywha")
