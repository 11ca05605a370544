"""Rotated boxes, shapely's word on them, and what every device must get right about them."""

import numpy as np
import shapely

import paddle_ext as pe

from . import modes, references
from .shapes import random_boxes

FORMATS = ["cxcywha", "quad"]
ALL_FORMATS = ["xyxy", "xywh", "cxcywh", *FORMATS]


def corners(boxes):
    """[..., 5] rectangles as [..., 8] quads, in float64."""
    cx, cy, w, h, angle = np.moveaxis(np.float64(boxes), -1, 0)[..., None]
    along, across = w.clip(0) * [-0.5, 0.5, 0.5, -0.5], h.clip(0) * [-0.5, -0.5, 0.5, 0.5]
    points = cx + 1j * cy + (along + 1j * across) * np.exp(1j * angle)
    return np.stack([points.real, points.imag], -1).reshape(*points.shape[:-1], 8)


def in_format(rectangles, box_format, dtype="float32"):
    return np.asarray(corners(rectangles) if box_format == "quad" else rectangles, dtype)


def boxes_of(shape, box_format, dtype="float32", seed=0):
    """About half the pairs overlap. A third of the quads have a point inside their hull."""
    if box_format not in FORMATS:
        return random_boxes(shape, box_format, dtype, seed)
    rng = np.random.default_rng(seed)
    if box_format == "quad":
        points = rng.uniform(0, 40, (*shape, 1, 2)) + rng.uniform(0, 60, (*shape, 4, 2))
        return points.reshape(*shape, 8).astype(dtype)
    upright = random_boxes(shape, "cxcywh", "float64", seed)
    return np.concatenate([upright, rng.uniform(-7, 7, (*shape, 1))], -1).astype(dtype)


def iou(a, b, mode="iou", aligned=False, box_format="cxcywha"):
    if box_format not in FORMATS:
        return references.bbox_iou(a, b, mode, aligned, box_format=box_format)
    quads = (np.float64(s) if box_format == "quad" else corners(s) for s in (a, b))
    a, b = (shapely.convex_hull(shapely.multipoints(q.reshape(*q.shape[:-1], 4, 2))) for q in quads)
    if not aligned:
        a, b = a[..., :, None], b[..., None, :]
    inside = shapely.area(shapely.intersection(a, b))
    whole = shapely.area(a) + (mode == "iou") * (shapely.area(b) - inside)
    return inside / np.where(whole == 0, 1, whole)


def nms(boxes, scores, threshold, categories, box_format):
    drops = iou(boxes, boxes, box_format=box_format) > threshold
    if categories is not None:
        drops &= categories[:, None] == categories
    kept = []
    for index in np.argsort(-scores, kind="stable"):
        if not drops[index, kept].any():
            kept.append(index)
    return kept


def check_iou(first, second, run_mode="dygraph", dtype="float32", dynamic=False, **options):
    """Values against shapely's, and both gradients against its finite differences."""
    a, b = (boxes_of(s, options["box_format"], dtype, i) for i, s in enumerate([first, second]))
    expected = iou(a, b, **options)
    dy = np.random.default_rng(0).uniform(0.5, 1, expected.shape).astype(dtype)

    def compare(a, b):
        return pe.bbox_iou(a, b, **options)

    value, *gradients = modes.run(run_mode, compare, a, b, upstream=dy, dynamic=dynamic)
    for result, like in zip([value, *gradients], [dy, a, b]):
        assert (result.shape, result.dtype) == (like.shape, dtype)
    tolerance = 1e-5 if dtype == "float32" else 1e-7
    np.testing.assert_allclose(value, expected, atol=tolerance / 5)
    assert not value[expected == 0].any()
    slopes = references.pair_gradients(
        lambda a, b: iou(a, b, **options), a, b, dy, options.get("aligned", False)
    )
    for result, slope in zip(gradients, slopes):
        np.testing.assert_allclose(result, slope, rtol=tolerance, atol=tolerance)


def check_match(first, second, run_mode="dygraph", **options):
    a, b = (boxes_of(s, options["box_format"], seed=i) for i, s in enumerate([first, second]))
    value, index = modes.run(run_mode, lambda a, b: pe.bbox_match(a, b, **options), a, b)
    (matrix,) = modes.run("dygraph", lambda a, b: pe.bbox_iou(a, b, **options), a, b)
    np.testing.assert_array_equal(value, matrix.max(-1), strict=True)
    np.testing.assert_array_equal(index, matrix.argmax(-1), strict=True)


def check_nms(count, box_format, run_mode="dygraph", categories=0, threshold=0.3, **run):
    rng = np.random.default_rng(count)
    boxes = boxes_of([count], box_format, seed=count)
    scores = rng.integers(0, 20, count).astype("float32")
    labels = rng.integers(0, categories, count) - 1 if categories else None

    def suppress(boxes, scores, labels=None):
        return pe.nms(boxes, scores, threshold, labels, box_format=box_format)

    (kept,) = modes.run(run_mode, suppress, *[boxes, scores, labels][: 2 + bool(categories)], **run)
    assert kept.dtype == "int64"
    assert kept.tolist() == nms(boxes, scores, threshold, labels, box_format)
