"""What the rules for images share. Terms know NCHW only; transposing costs nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..terms import Array, Known, make, transpose
from .operands import need, window


def on_images(op: str, data_format: str, x: Known, *more: Known, **attributes: Any) -> Any:
    need(x.ndim == 4, "its input is not 4-D")
    if data_format != "NHWC":
        return make(op, x, *more, **attributes)
    return transpose(make(op, transpose(x, [0, 3, 1, 2]), *more, **attributes), [0, 2, 3, 1])


def pads_of(paddings: Sequence[int], algorithm: str) -> list[int]:
    """Top, bottom, left and right."""
    if algorithm != "EXPLICIT":
        return [0] * 4
    return window(*(paddings if len(paddings) == 4 else np.repeat(paddings, 2).tolist()))


def by_channel(values: Array, ndim: int, data_format: str) -> Array:
    """A number for each channel, shaped to broadcast."""
    if ndim == 0:
        return values.reshape(())
    return values.reshape(-1, *[1] * (0 if data_format.endswith("C") else ndim - 2))
