"""Pairwise IoU: speed beside the usual ways to compute it, and memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tests.support.shapes import BOX_COUNTS, random_boxes

from . import harness, machine
from .harness import micros, summary, table

Counts = tuple[int, int]
Call = Callable[[], object]

_OPERATIONS_A_PAIR = 12  # six of min or max, three subtractions, an add, a multiply, a divide


def _boxes(counts: Counts, dtype: str = "float32") -> list[np.ndarray]:
    return [random_boxes([count], dtype=dtype, seed=seed) for seed, count in enumerate(counts)]


def _composed(library: Any, a: Any, b: Any) -> Any:
    low, high = (
        library.maximum(a[:, None, :2], b[None, :, :2]),
        library.minimum(a[:, None, 2:], b[None, :, 2:]),
    )
    sides = (high - low).clip(min=0)
    inside = sides[:, :, 0] * sides[:, :, 1]
    area_a, area_b = ((s[:, 2] - s[:, 0]) * (s[:, 3] - s[:, 1]) for s in (a, b))
    return inside / (area_a[:, None] + area_b[None] - inside)


def ours(counts: Counts, function: str = "bbox_iou") -> Call:
    import paddle

    import paddle_ext

    return partial(getattr(paddle_ext, function), *map(paddle.to_tensor, _boxes(counts)))


def paddle_ops(counts: Counts) -> Call:
    import paddle

    return partial(_composed, paddle, *map(paddle.to_tensor, _boxes(counts)))


def numpy_ops(counts: Counts) -> Call:
    return partial(_composed, np, *_boxes(counts))


def power_boxes(counts: Counts) -> Call:
    import powerboxes

    return partial(powerboxes.iou_distance, *_boxes(counts))


def cython(counts: Counts) -> Call:
    import cython_bbox

    return partial(cython_bbox.bbox_overlaps, *_boxes(counts, "float64"))


def speed() -> None:
    peers = {
        "Paddle ops": paddle_ops,
        "NumPy": numpy_ops,
        "powerboxes": power_boxes,
        "cython_bbox": cython,
    }
    rows = harness.compare({"ours": ours}, peers, BOX_COUNTS)
    ratios = [min(row[name] for name in peers) / row["ours"] for row in rows]
    fills = machine.seconds(machine.fill, [4 * n * m for n, m in BOX_COUNTS])
    lines = []
    for (n, m), row, ratio, fill in zip(BOX_COUNTS, rows, ratios, fills):
        floor = max(fill, _OPERATIONS_A_PAIR * n * m / machine.peak_flops())
        lines.append(
            [f"{n} x {m}", *map(micros, row.values()), f"{ratio:.1f}", f"{row['ours'] / floor:.1f}"]
        )
    table(
        "Pairwise IoU, 1 thread (µs)",
        ["boxes", *rows[0], "best peer / ours", "ours / floor"],
        lines,
    )
    print(f"\n- {summary(ratios)}")


def memory() -> None:
    counts, many = (2400, 8400), (1_000_000, 1000)
    shares = [
        harness.extra_bytes(e, counts, (9, 9)) / (4 * math.prod(counts)) for e in (ours, paddle_ops)
    ]
    matched = harness.extra_bytes(partial(ours, function="bbox_match"), many, (9, 9))
    print("\n### IoU memory\n")
    print(
        f"- {counts[0]} x {counts[1]}: {shares[0]:.2f}x the result (Paddle ops: {shares[1]:.1f}x)"
    )
    print(f"- bbox_match, {many[0]:,} x {many[1]:,}: {matched / 1e6:.0f} MB extra")
