"""Rules for pools and resizes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from ..._paddle.kernels import SAMPLES_TIES_AWAY
from ..nodes import Known, make, size
from .images import on_images, pads_of
from .operands import RULES, constant, integers, need, rule, sizes, window


@rule("pool2d", "max_pool2d_with_index")
def _pool(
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


def _resize(
    op: str,
    x: Known,
    out_size: Any,
    size_list: Any,
    scale_tensor: Any,
    *,
    align_corners: bool,
    align_mode: int,
    interp_method: str,
    out_d: int = -1,
    out_h: int = -1,
    out_w: int = -1,
    scale: Sequence[float] = (),
    data_format: str = "NCHW",
) -> Any:
    factors = (
        list(scale) if scale_tensor is None else constant(scale_tensor, "scale").ravel().tolist()
    )
    given = size_list or out_size
    need(given is None or not factors, "it is given both a size and a scale")
    target = [0, 0] if factors else [out_h, out_w] if given is None else sizes(given)
    factors = (factors or [0]) * (1 if len(factors) > 1 else 2)
    need(len(target) == len(factors) == 2, "it does not resize two axes")
    return on_images(
        op,
        data_format,
        x,
        *map(size, target),
        scales=factors,
        align_corners=align_corners,
        centred=op == "resize_bilinear" and align_mode == 0 and not align_corners,
    )


RULES.update(
    {
        f"{kind}_interp": functools.partial(_resize, f"resize_{kind}")
        for kind in ("nearest", "bilinear")
    }
)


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
