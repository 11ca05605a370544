"""Rotated IoU beside powerboxes, and NMS beside stock Paddle and OpenCV."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from . import harness
from .harness import micros, summary, table

Call = Callable[[], object]

THRESHOLD = 0.5


class Pairs(NamedTuple):
    first: int
    second: int
    spread: float  # the side of the square that holds the centres


class Detections(NamedTuple):
    count: int
    objects: int


PAIRS = [
    Pairs(100, 8400, 1024),
    Pairs(8400, 20, 1024),
    Pairs(1000, 1000, 1024),
    Pairs(1000, 1000, 320),
    Pairs(300, 300, 30),
]
DETECTIONS = [Detections(300, 30), Detections(2000, 20), Detections(2000, 500)]
# The steps in x and y from one box to the next, along each line of a layout.
LINES = {"column": [(0, 1)], "row": [(1, 0)], "diagonal": [(1, 1)], "cross": [(0, 1), (1, 0)]}
COUNTS_IN_LINES = [8_000, 80_000, 800_000]


def _scattered(count: int, spread: float, seed: int) -> np.ndarray:
    low, high = [0, 0, 20, 20, -np.pi / 2], [spread, spread, 120, 120, np.pi / 2]
    return np.random.default_rng(seed).uniform(low, high, (count, 5)).astype("float32")


def _sets(case: Pairs) -> list[np.ndarray]:
    return [_scattered(count, case.spread, seed) for seed, count in enumerate(case[:2])]


def _in_degrees(boxes: np.ndarray) -> np.ndarray:
    return boxes * [1, 1, 1, 1, 180 / np.pi]


def _detections(case: Detections, rotated: bool) -> tuple[np.ndarray, np.ndarray]:
    """Noisy copies of some objects, and their scores."""
    rng = np.random.default_rng(0)
    boxes = _scattered(case.objects, 1024, 1)[rng.integers(0, case.objects, case.count)]
    boxes += rng.normal(0, [4, 4, 3, 3, 0.1], boxes.shape)
    if not rotated:
        boxes = np.hstack([boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, :2] + boxes[:, 2:4] / 2])
    return boxes, rng.uniform(0.1, 1, case.count).astype("float32")


def our_iou(case: Pairs) -> Call:
    import paddle

    import paddle_ext

    return partial(paddle_ext.bbox_iou, *map(paddle.to_tensor, _sets(case)), box_format="cxcywha")


def power_boxes(case: Pairs) -> Call:
    import powerboxes

    return partial(powerboxes.rotated_iou_distance, *map(_in_degrees, _sets(case)))


def our_nms(case: Detections, rotated: bool) -> Call:
    import paddle

    import paddle_ext

    inputs = map(paddle.to_tensor, _detections(case, rotated))
    return partial(paddle_ext.nms, *inputs, THRESHOLD, box_format="cxcywha" if rotated else "xyxy")


def our_nms_of_lines(case: tuple[str, int]) -> Call:
    """Neighbours overlap too little to drop each other, so nearly every box is kept."""
    import paddle

    import paddle_ext

    steps, count = LINES[case[0]], case[1]
    places = 10 * (np.arange(count // len(steps)) - count // len(steps) // 2)
    corners = np.vstack([places[:, None] * step for step in steps])
    boxes = np.hstack([corners, corners + 12]).astype("float32")
    scores = np.random.default_rng(0).random(count, "float32")
    return partial(paddle_ext.nms, *map(paddle.to_tensor, (boxes, scores)), THRESHOLD)


def stock_nms(case: Detections) -> Call:
    import paddle

    boxes, scores = map(paddle.to_tensor, _detections(case, rotated=False))
    return partial(paddle.vision.ops.nms, boxes, THRESHOLD, scores)


def opencv_nms(case: Detections) -> Call:
    import cv2

    boxes, scores = _detections(case, rotated=True)
    rectangles = [((x, y), (w, h), angle) for x, y, w, h, angle in _in_degrees(boxes).tolist()]
    return partial(cv2.dnn.NMSBoxesRotated, rectangles, scores.tolist(), 0, THRESHOLD)


def _report(title: str, labels: list[str], rows: list[dict[str, float]]) -> list[float]:
    ratios = [peer / ours for ours, peer in (row.values() for row in rows)]
    lines = [
        [label, *map(micros, row.values()), f"{ratio:.1f}"]
        for label, row, ratio in zip(labels, rows, ratios)
    ]
    table(f"{title}, 1 thread (µs)", ["boxes", *rows[0], "peer / ours"], lines)
    print(f"\n- {summary(ratios)}")
    return ratios


def iou() -> dict[str, list[float]]:
    rows = harness.compare({"ours": our_iou}, {"powerboxes": power_boxes}, PAIRS)
    labels = [f"{n} x {m}, centres within {spread} px" for n, m, spread in PAIRS]
    return {"rotated IoU": _report("Pairwise rotated IoU", labels, rows)}


def nms() -> None:
    labels = [f"{count} around {objects} objects" for count, objects in DETECTIONS]
    for title, rotated, peer in [
        ("NMS", False, {"Paddle": stock_nms}),
        ("Rotated NMS", True, {"OpenCV": opencv_nms}),
    ]:
        ours = {"ours": partial(our_nms, rotated=rotated)}
        _report(title, labels, harness.compare(ours, peer, DETECTIONS))


def nms_growth() -> None:
    rows = []
    for layout in LINES:
        cases = [(layout, count) for count in COUNTS_IN_LINES]
        times = [row["ours"] for row in harness.compare({"ours": our_nms_of_lines}, {}, cases)]
        growth = max(after / before for before, after in zip(times, times[1:]))
        rows.append([layout, *map(micros, times), f"{growth:.1f}"])
    header = ["layout", *(f"{count} boxes" for count in COUNTS_IN_LINES), "largest step"]
    table("NMS of boxes in lines, 1 thread (µs)", header, rows)
