"""Similarity between boxes."""

from __future__ import annotations

from typing import Any

from .. import _paddle
from .._native import checks
from .._native.op import Op
from .._paddle import Tensor

_IOU, _MATCH = Op("paddle_ext_bbox_iou"), Op("paddle_ext_bbox_match")

INTEGER_TYPES = ("uint8", "int8", "int16", "int32", "int64")
NUMBER_TYPES = (*checks.FLOAT_TYPES, *INTEGER_TYPES)


@_paddle.runs_in_every_mode
def bbox_iou(
    boxes1: Tensor,
    boxes2: Tensor,
    mode: str = "iou",
    aligned: bool = False,
    pixel_offset: bool = False,
    box_format: str = "xyxy",
    name: str | None = None,
) -> Tensor:
    """The similarity of boxes; for a loss, take one minus it.

    There is no epsilon: an inverted or zero-area box is empty, and a ratio with a zero denominator
    is 0. A coordinate that is not finite gives NaN for the pairs of its own box.

    Args:
        boxes1: [..., N, K], where K is 4, or 5 for "cxcywha", or 8 for "quad".
        boxes2: [..., M, K]. The leading dimensions broadcast.
        mode: "iou", "iof" (over the first box's area), "giou", "diou" or "ciou". The gradient of
            "ciou" treats its trade-off weight as a constant.
        aligned: Compare box i with box i only. N must equal M.
        pixel_offset: Add 1 to every width and height, for corners that are inclusive pixels.
        box_format: "xyxy" (corners), "xywh" (first corner and size), "cxcywh" (centre and size),
            "cxcywha" (centre, size, and the angle a in radians; the width lies along
            (cos a, sin a)) or "quad" (the convex hull of four points in any order). The last two
            take the modes "iou" and "iof", and no ``pixel_offset``.
        name: A prefix for the output's name under the legacy IR.

    Returns:
        [..., N, M], or [..., N] when aligned. float64 if either input is, else float32.
    """
    options = _options("bbox_iou", mode, box_format, pixel_offset)
    options["aligned"] = checks.flag("bbox_iou", "aligned", aligned)
    return _compare("bbox_iou", _IOU, [boxes1, boxes2], options, name)[0]


@_paddle.runs_in_every_mode
def bbox_match(
    boxes1: Tensor,
    boxes2: Tensor,
    mode: str = "iou",
    pixel_offset: bool = False,
    box_format: str = "xyxy",
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Each first box's best partner under :func:`bbox_iou`, without holding the N x M matrix.

    Returns:
        The best value and its int64 index in ``boxes2``, both [..., N] and without gradients. A tie
        goes to the lowest index. When M is 0 they are 0 and -1. A pair that is NaN never wins; when
        all of a box's pairs are, they are NaN and -1.
    """
    options = _options("bbox_match", mode, box_format, pixel_offset)
    value, index = _compare("bbox_match", _MATCH, [boxes1, boxes2], options, name)
    value.stop_gradient = index.stop_gradient = True
    return value, index


def _compare(
    function: str, op: Op, sets: list[Any], options: dict[str, Any], name: str | None
) -> list[Tensor]:
    if results := op.run_directly(sets, options):
        return results
    checks.tensor(function, "boxes1", sets[0], NUMBER_TYPES)
    checks.tensor(function, "boxes2", sets[1], NUMBER_TYPES)
    return op.run(sets, options, name)


def _options(function: str, mode: Any, box_format: Any, pixel_offset: Any) -> dict[str, Any]:
    return {
        "mode": checks.text(function, "mode", mode),
        "box_format": checks.text(function, "box_format", box_format),
        "pixel_offset": checks.flag(function, "pixel_offset", pixel_offset),
    }
