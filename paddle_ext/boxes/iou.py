"""Similarity between axis-aligned boxes."""

from __future__ import annotations

import ctypes
from typing import Any

from .. import _paddle
from .._native import checks
from .._native.direct import DirectKernel, c_string
from .._native.op import Op, wanted_gradients
from .._paddle import Tensor

_INPUTS, _SHARED = ("Boxes1", "Boxes2"), ("mode", "box_format", "pixel_offset")
_IOU = Op("paddle_ext_bbox_iou", _INPUTS, ("Out",), (*_SHARED, "aligned", "wanted"))
_MATCH = Op("paddle_ext_bbox_match", _INPUTS, ("Value", "Index"), _SHARED)
_DIRECT = DirectKernel(
    "paddle_ext_compare_directly", 2, [ctypes.c_char_p] * 2 + [ctypes.c_bool] * 2
)

_DTYPES = (*checks.FLOAT_TYPES, "uint8", "int8", "int16", "int32", "int64")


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
        boxes1: [..., N, 4].
        boxes2: [..., M, 4]. The leading dimensions broadcast.
        mode: "iou", "iof" (over the first box's area), "giou", "diou" or "ciou". The gradient of
            "ciou" treats its trade-off weight as a constant.
        aligned: Compare box i with box i only. N must equal M.
        pixel_offset: Add 1 to every width and height, for corners that are inclusive pixels.
        box_format: "xyxy" (corners), "xywh" (first corner and size) or "cxcywh" (centre and size).
        name: A prefix for the output's name under the legacy IR.

    Returns:
        [..., N, M], or [..., N] when aligned. float64 if either input is, else float32.
    """
    shared = _check_options("bbox_iou", mode, box_format, pixel_offset)
    aligned = checks.flag("bbox_iou", "aligned", aligned)
    inputs = [boxes1, boxes2]
    result = _DIRECT.try_run(inputs, c_string(mode), c_string(box_format), shared[-1], aligned)
    if result is not None:
        return result
    _check_boxes("bbox_iou", boxes1, boxes2)
    return _IOU.run(inputs, (*shared, aligned, wanted_gradients(inputs)), name)[0]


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
    shared = _check_options("bbox_match", mode, box_format, pixel_offset)
    _check_boxes("bbox_match", boxes1, boxes2)
    value, index = _MATCH.run([boxes1, boxes2], shared, name)
    value.stop_gradient = index.stop_gradient = True
    return value, index


def _check_boxes(op: str, boxes1: Any, boxes2: Any) -> None:
    checks.tensor(op, "boxes1", boxes1, _DTYPES)
    checks.tensor(op, "boxes2", boxes2, _DTYPES)


def _check_options(op: str, mode: Any, box_format: Any, pixel_offset: Any) -> tuple[str, str, bool]:
    return (
        checks.text(op, "mode", mode),
        checks.text(op, "box_format", box_format),
        checks.flag(op, "pixel_offset", pixel_offset),
    )
