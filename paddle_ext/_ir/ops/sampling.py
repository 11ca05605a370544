"""Rules for pools and resizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._paddle.kernels import SAMPLES_TIES_AWAY
from ..nodes import Known, make, size
from .images import on_images, pads_of
from .operands import integers, need, rule, window


@rule("pool2d", "max_pool2d_with_index")
def pool(
    x: Known,
    kernel_size: Any,
    *,
    strides: list[int],
    paddings: list[int],
    pooling_type: str = "max",
    ceil_mode: bool = False,
    exclusive: bool = True,
    global_pooling: bool = False,
    adaptive: bool = False,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> Any:
    need(pooling_type in ("max", "avg"), f"it is an {pooling_type} pool")
    taps, takes_max = window(*integers(kernel_size, "window")), pooling_type == "max"
    op = "max_pool" if takes_max else "average_pool"
    if global_pooling or (adaptive and taps == [1, 1]):
        return on_images("max" if takes_max else "mean", data_format, x, axes=[2, 3])
    if adaptive:
        return on_images(f"adaptive_{op}", data_format, x, size=taps)
    return on_images(
        op,
        data_format,
        x,
        strides=window(*strides),
        window=taps,
        pads=pads_of(paddings, padding_algorithm),
        same=padding_algorithm == "SAME",
        ceil=ceil_mode,
        exclusive=exclusive,
    )


def resize(op: str, x: Known, target: Sequence[Any], scales: list[float], **rules: bool) -> Known:
    """Along each axis, a scale that is not 0 replaces the size."""
    return make(op, x, *map(size, target), scales=scales, **rules)


@rule("grid_sample")
def _grid_sample(
    x: Known, grid: Known, *, mode: str, padding_mode: str, align_corners: bool
) -> Any:
    need(x.ndim == 4, "its input is not 4-D")
    return make(
        "grid_sample",
        x,
        grid,
        nearest=mode == "nearest",
        align_corners=align_corners,
        outside=padding_mode,
        ties_away=SAMPLES_TIES_AWAY,
    )
