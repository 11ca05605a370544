"""Rules for the ops with which detectors decode, choose and crop boxes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..nodes import (
    IrNode,
    Known,
    affine,
    cast,
    combine,
    concat,
    expand,
    extents,
    make,
    reshape,
    several,
    size,
    take,
    tensor,
    transpose,
    typed,
    unsqueeze,
)
from .fills import counting
from .indexing import gather, nonzero, top
from .logic import compare, where
from .operands import need, rule, window
from .reductions import reduce


def _counts(x: Known) -> IrNode:
    return tensor(cast(x, "int64"), "int64")


def _nms(boxes: Known, scores: Known, counts: Known, **settings: Any) -> list[Any]:
    """The places of the scores that it keeps, and how many each image has."""
    inputs = [tensor(boxes), tensor(scores), _counts(counts)]
    need(inputs[0].dtype == inputs[1].dtype == "float32", "it has no kernel here for its dtype")
    need(settings["iou_threshold"] >= 0, "its threshold is negative")
    return several("nms", inputs, [("int64", 1)] * 2, **settings)


def _alike_for_each_image(count: Any, images: Any) -> Known:
    return expand(tensor(np.array(count, object), "int64"), [images])


def _column(x: Known, index: int, count: int = 1) -> Known:
    return take(x, x.ndim - 1, index, index + count)


@rule("multiclass_nms3")
def _multiclass_nms(
    boxes: Known,
    scores: Known,
    counts: Known | None = None,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1,
    background_label: int = 0,
) -> list[Known]:
    """Scores are [images, classes, boxes], or [boxes, classes] with a box for each class."""
    need(nms_eta >= 1, "its threshold adapts")
    need((boxes.shape or [4])[-1] in (4, -1), "its boxes are polygons")
    if shares_boxes := scores.ndim == 3:
        images, classes, count = extents(scores)
        scores = reshape(transpose(scores, [0, 2, 1]), [images * count, classes])
        boxes, counts = reshape(boxes, [images * count, 1, 4]), _alike_for_each_image(count, images)
    need(counts is not None, "it counts its boxes by LoD")
    assert counts is not None
    places, kept = _nms(
        boxes,
        scores,
        counts,
        score_threshold=score_threshold,
        iou_threshold=nms_threshold,
        candidates=nms_top_k,
        most=keep_top_k,
        background=background_label,
        pixel_offset=not normalized,
        by_row=not shares_boxes,
    )
    places, classes = unsqueeze(places, 1), np.array(extents(scores)[1], object)
    rows, labels = (combine(op, places, classes) for op in ("floor_divide", "remainder"))
    chosen = rows if shares_boxes else places
    corners = gather(reshape(boxes, [math.prod(extents(boxes)[:2]), 4]), chosen, 0)
    found = gather(reshape(scores, [math.prod(extents(scores))]), places, 0)
    table = concat([cast(labels, "float32"), found, reshape(corners, [extents(places)[0], 4])], 1)
    return [table, cast(chosen, "int32"), cast(kept, "int32")]


@rule("roi_align")
def _roi_align(
    x: Known,
    boxes: Known,
    counts: Known | None = None,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Known:
    need(counts is not None, "it counts its boxes by LoD")
    assert counts is not None
    inputs = [tensor(x), tensor(boxes), tensor(reshape(_counts(counts), [-1]))]
    need(inputs[0].dtype == inputs[1].dtype == "float32", "it has no kernel here for its dtype")
    return typed(
        "roi_align",
        "float32",
        *inputs,
        size=window(pooled_height, pooled_width),
        scale=spatial_scale,
        samples=window(max(sampling_ratio, 0))[0],
        aligned=aligned,
    )


def _corners(centres: Known, sides: Known, offset: float = 0) -> Known:
    half = affine(sides, 0.5)
    far = affine(combine("add", centres, half), shift=-offset)
    return concat([combine("subtract", centres, half), far], centres.ndim - 1)


@rule("yolo_box")
def _yolo_box(
    x: Known,
    image_sizes: Known,
    *,
    anchors: list[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    scale_x_y: float = 1,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> list[Known]:
    need(not iou_aware, "it weighs its scores by a predicted IoU")
    (images, _, height, width), count = extents(x), len(anchors) // 2
    cells = transpose(reshape(x, [images, count, 5 + class_num, height, width]), [0, 1, 3, 4, 2])
    columns, rows = counting(width, "float32"), unsqueeze(counting(height, "float32"), 1)
    grid = concat([unsqueeze(expand(n, [height, width]), 2) for n in (columns, rows)], 2)
    grid_size = tensor(np.array([width, height], object))
    pixels = cast(
        reshape(gather(image_sizes, np.array([1, 0]), 1), [images, 1, 1, 1, 2]), "float32"
    )

    offsets = affine(make("sigmoid", _column(cells, 0, 2)), scale_x_y, (1 - scale_x_y) / 2)
    centres = make("divide", make("multiply", make("add", grid, offsets), pixels), grid_size)
    priors = np.reshape(anchors, [count, 1, 1, 2])
    sides = make("multiply", make("multiply", make("exp", _column(cells, 2, 2)), priors), pixels)
    boxes = _corners(centres, make("divide", sides, affine(grid_size, downsample_ratio)))
    if clip_bbox:
        near = make("clamp", _column(boxes, 0, 2), low=0, high=math.inf)
        boxes = concat([near, make("minimum", _column(boxes, 2, 2), affine(pixels, shift=-1))], 4)

    confidence = make("sigmoid", _column(cells, 4))
    scores = make("multiply", confidence, make("sigmoid", _column(cells, 5, class_num)))
    is_dropped = compare("less", confidence, np.array(conf_thresh))
    return [
        reshape(where(is_dropped, np.zeros(()), y), [images, count * height * width, length])
        for y, length in ((boxes, 4), (scores, class_num))
    ]


def _decoded(anchors: Known, deltas: Known, offset: float) -> Known:
    near, widest = _column(anchors, 0, 2), math.log(1000 / 16)
    sides = affine(make("subtract", _column(anchors, 2, 2), near), shift=offset)
    shifts = make("multiply", _column(deltas, 0, 2), sides)
    growth = make("exp", make("clamp", _column(deltas, 2, 2), low=-math.inf, high=widest))
    centres = make("add", shifts, make("add", near, affine(sides, 0.5)))
    return _corners(centres, make("multiply", growth, sides), offset)


@rule("generate_proposals")
def _proposals(
    scores: Known,
    deltas: Known,
    image_sizes: Known,
    anchors: Known,
    variances: Known,
    *,
    pre_nms_top_n: int,
    post_nms_top_n: int,
    nms_thresh: float,
    min_size: float,
    eta: float = 1,
    pixel_offset: bool = True,
) -> list[Known]:
    need(eta >= 1 and nms_thresh > 0, "its threshold adapts, or it has none")
    need(not pixel_offset and pre_nms_top_n > 0, "it counts in whole pixels, or takes every anchor")
    images, total = extents(scores)[0], math.prod(extents(scores)[1:])
    scores = reshape(transpose(scores, [0, 2, 3, 1]), [images, total])
    count = size(total).at_most(pre_nms_top_n)
    best = top(scores, count, 1, least=False)
    rows = combine(
        "add", best, unsqueeze(combine("multiply", counting(images), np.array(total)), 1)
    )
    anchors, variances = (gather(reshape(x, [total, 4]), best, 0) for x in (anchors, variances))
    deltas = gather(reshape(transpose(deltas, [0, 2, 3, 1]), [images * total, 4]), rows, 0)

    limits = unsqueeze(gather(image_sizes, np.array([1, 0, 1, 0]), 1), 1)
    boxes: Known = make(
        "minimum", _decoded(anchors, make("multiply", variances, deltas), 0), limits
    )
    boxes = make("clamp", boxes, low=0, high=math.inf)
    sides = make("min", make("subtract", _column(boxes, 2, 2), _column(boxes, 0, 2)), axes=[2])
    is_large = compare("at_most", np.array(max(min_size, 1)), sides)
    # An image that has no large box gets one of zeros, whose score is 0.
    is_blank = compare("less", make("max", sides, axes=[1]), np.array(max(min_size, 1)))
    is_kept = combine("or", is_large, combine("and", is_blank, _is_first(count)))
    scores = unsqueeze(gather(reshape(scores, [images * total]), rows, 0), 2)
    boxes, scores = (where(is_blank, np.zeros(()), y) for y in (boxes, scores))
    boxes = reshape(boxes, [images * count, 4])
    scores = reshape(where(is_kept, scores, np.array(-math.inf)), [images * count, 1])
    places, kept = _nms(
        unsqueeze(boxes, 1),
        scores,
        _alike_for_each_image(count, images),
        score_threshold=-math.inf,
        iou_threshold=nms_thresh,
        candidates=-1,
        most=post_nms_top_n if post_nms_top_n > 0 else -1,
        background=-1,
        pixel_offset=False,
        by_row=False,
    )
    return [gather(boxes, places, 0), gather(scores, places, 0), cast(kept, "int32")]


def _is_first(count: Any) -> Known:
    return unsqueeze(compare("equal", counting(count), np.array(0)), 1)


@rule("distribute_fpn_proposals")
def _by_level(
    boxes: Known,
    counts: Known | None = None,
    *,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = True,
) -> list[Known]:
    """Each level's boxes, then its count for each image, and then the order that restores them."""
    need(counts is not None, "it counts its boxes by LoD")
    assert counts is not None
    sides = make("subtract", _column(boxes, 2, 2), _column(boxes, 0, 2))
    is_inverted = compare("less", make("min", sides, axes=[1]), np.zeros(()))
    grown = affine(sides, shift=pixel_offset)
    area = where(is_inverted, np.zeros(()), make("multiply", _column(grown, 0), _column(grown, 1)))
    ratio = make("divide", make("power", area, exponent=0.5), np.array(refer_scale))
    exact = affine(make("function", affine(ratio, shift=1e-6), name="log2"), shift=refer_level)
    levels: Known = make("clamp", make("round", exact, way="down"), low=min_level, high=max_level)
    levels = reshape(levels, extents(boxes)[:1])

    ends = make("cumsum", reshape(_counts(counts), [-1]))
    found, tallies = [], []
    for level in range(min_level, max_level + 1):
        rows = nonzero(compare("equal", levels, np.array(level)))
        found.append(gather(boxes, reshape(rows, extents(rows)[:1]), 0))
        so_far = reduce("sum", compare("less", rows, ends), 0, keepdim=False, dtype="int32")
        before = concat([np.zeros(1, "int32"), take(so_far, 0, 0, -1)], 0)
        tallies.append(combine("subtract", so_far, before))
    order = top(levels, extents(levels)[0], 0, least=True)
    restoring = top(cast(order, "float32"), extents(levels)[0], 0, least=True)
    return [*found, *tallies, unsqueeze(cast(restoring, "int32"), 1)]
