"""Non-maximum suppression."""

from __future__ import annotations

import numbers

from .. import _paddle
from .._native import checks
from .._native.op import Op
from .._paddle import Tensor
from .iou import INTEGER_TYPES, NUMBER_TYPES

_NMS = Op("paddle_ext_nms")


@_paddle.runs_in_every_mode
def nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float = 0.3,
    category_idxs: Tensor | None = None,
    top_k: int | None = None,
    box_format: str = "xyxy",
    name: str | None = None,
) -> Tensor:
    """Keeps, from the best score down, each box that no kept box of its category overlaps too much.

    Args:
        boxes: [N, K], in any format of :func:`bbox_iou`. One that is empty or not finite overlaps
            nothing, so it is kept.
        scores: [N]. Equal scores keep their input order, and NaN ranks last.
        iou_threshold: From 0 to 1. A box is dropped when its IoU is above this.
        category_idxs: [N] integers. Boxes of different categories never drop each other.
        top_k: Stop once this many are kept.
        box_format: As for :func:`bbox_iou`.
        name: A prefix for the output's name under the legacy IR.

    Returns:
        The int64 indices of the kept boxes, best first.
    """
    if isinstance(iou_threshold, bool) or not isinstance(iou_threshold, numbers.Real):
        raise TypeError(f"nms: iou_threshold must be a number, got {iou_threshold!r}.")
    options = {
        "iou_threshold": float(iou_threshold),
        "top_k": -1 if top_k is None else checks.integer("nms", "top_k", top_k, 0),
        "box_format": checks.text("nms", "box_format", box_format),
        "by_category": category_idxs is not None,
    }
    checks.tensor("nms", "boxes", boxes, NUMBER_TYPES)
    checks.tensor("nms", "scores", scores, NUMBER_TYPES)
    if category_idxs is not None:
        checks.tensor("nms", "category_idxs", category_idxs, INTEGER_TYPES)
    # An absent input breaks graphs, so the scores stand in for the categories, and go unread.
    inputs = [boxes, scores, scores if category_idxs is None else category_idxs]
    if results := _NMS.run_directly(inputs, options):
        return results[0]
    (kept,) = _NMS.run(inputs, options, name)
    kept.stop_gradient = True
    return kept
