"""Turns the many spellings of a convolution's options into the op's attributes."""

from __future__ import annotations

import functools
import struct
from typing import Any, NamedTuple

from .._native import checks

OP = "depthwise_conv2d"
DEFAULT_CUBE_MATH_TYPE = -1


class ConvOptions(NamedTuple):
    strides: list[int]
    paddings: list[int]  # top, bottom, left, right
    dilations: list[int]
    same_padding: bool
    channels_last: bool
    cube_math_type: int
    packed: bytes  # as paddle_ext_convolve_directly takes them

    def attributes(self, wanted: int) -> tuple[Any, ...]:
        """The values of ``ATTRIBUTES``."""
        return (*self[:-1], wanted)


# The op's schema has the same order, with its last attribute in place of ``packed``.
ATTRIBUTES = (*ConvOptions._fields[:-1], "wanted")


def parse(
    stride: Any, padding: Any, dilation: Any, data_format: Any, cube_math_type: Any = None
) -> ConvOptions:
    try:
        return _parse_cached(stride, padding, dilation, data_format, cube_math_type)
    except TypeError:  # a list cannot be a key; a real fault is raised again below
        pass
    return _parse(stride, padding, dilation, data_format, cube_math_type)


def _parse(
    stride: Any, padding: Any, dilation: Any, data_format: Any, cube_math_type: Any
) -> ConvOptions:
    channels_last = checks.choice(OP, "data_format", data_format, ("NCHW", "NHWC")) == "NHWC"
    named = isinstance(padding, str)
    same = named and checks.choice(OP, "padding", padding.upper(), ("SAME", "VALID")) == "SAME"
    strides, dilations = (
        checks.pair(OP, "stride", stride, 1),
        checks.pair(OP, "dilation", dilation, 1),
    )
    pads = _four_pads(0 if named else padding, channels_last)
    return ConvOptions(
        strides,
        pads,
        dilations,
        same,
        channels_last,
        DEFAULT_CUBE_MATH_TYPE
        if cube_math_type is None
        else checks.integer(OP, "cube_math_type", cube_math_type, 0, 3),
        struct.pack("10i", *strides, *pads, *dilations, same, channels_last),
    )


# Parsing costs as much as a small convolution.
_parse_cached = functools.lru_cache(maxsize=512, typed=True)(_parse)


def _four_pads(padding: Any, channels_last: bool) -> list[int]:
    if not isinstance(padding, (list, tuple)):
        pads = [padding] * 4
    elif len(padding) == 2:
        pads = [padding[0], padding[0], padding[1], padding[1]]
    elif len(padding) != 4:
        raise ValueError(
            f'{OP}: padding must be "SAME", "VALID", an integer, [height, width], '
            f"[top, bottom, left, right] or four [before, after] pairs, got {padding!r}."
        )
    elif all(isinstance(item, (list, tuple)) for item in padding):
        batch, *pairs = (checks.pair(OP, "padding", item, 0) for item in padding)
        if any(batch + pairs.pop(-1 if channels_last else 0)):
            raise ValueError(
                f"{OP}: padding must be 0 on the batch and channel axes, got {padding!r}."
            )
        pads = pairs[0] + pairs[1]
    else:
        pads = list(padding)
    return [checks.integer(OP, "padding", pad, 0) for pad in pads]


def as_stock_computes(
    stride: Any, padding: Any, algorithm: str, dilation: Any, data_format: str
) -> ConvOptions:
    """Options for what Paddle's convolution does with these: under SAME it ignores dilation."""
    return parse(
        tuple(stride),
        tuple(padding) if algorithm == "EXPLICIT" else algorithm,
        1 if algorithm == "SAME" else tuple(dilation),
        "NHWC" if data_format == "NHWC" else "NCHW",
    )
