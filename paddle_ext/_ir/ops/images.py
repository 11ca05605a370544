"""What the rules for images share. IR nodes know NCHW only; transposing costs nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..nodes import Known, make, reshape, transpose
from .operands import need, window


def in_nchw(data_format: str, x: Known, apply: Callable[[Known], Known]) -> Any:
    need(x.ndim == 4, "its input is not 4-D")
    if data_format != "NHWC":
        return apply(x)
    return transpose(apply(transpose(x, [0, 3, 1, 2])), [0, 2, 3, 1])


def on_images(op: str, data_format: str, x: Known, *more: Known, **attributes: Any) -> Any:
    return in_nchw(data_format, x, lambda images: make(op, images, *more, **attributes))


def pads_of(paddings: Sequence[int], algorithm: str) -> list[int]:
    """Top, bottom, left and right."""
    if algorithm != "EXPLICIT":
        return [0] * 4
    return window(*(paddings if len(paddings) == 4 else np.repeat(paddings, 2).tolist()))


def by_channel(values: Known, ndim: int, data_format: str) -> Any:
    """A number for each channel, shaped to broadcast."""
    ones = [1] * (0 if data_format.endswith("C") else ndim - 2)
    return reshape(values, [-1, *ones] if ndim else [])
