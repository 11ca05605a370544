"""Turns the many spellings of a convolution's options into the op's attributes."""

from __future__ import annotations

import functools
from typing import Any

from .._native import checks

OP = "depthwise_conv2d"
DEFAULT_CUBE_MATH_TYPE = -1


# The op's attributes, by name. They are cached, so never change one.
ConvOptions = dict[str, Any]


def parse(*options: Any) -> ConvOptions:
    """Takes the arguments of ``_parse``."""
    try:
        return _parse_cached(*options)
    except TypeError:  # a list cannot be a key; a real fault is raised again below
        pass
    return _parse(*options)


def _parse(
    stride: Any,
    padding: Any,
    dilation: Any,
    data_format: Any,
    cube_math_type: Any = None,
    channels: int | None = None,
) -> ConvOptions:
    """A layer gives the ``channels`` that x must have, or any divisor of them would run."""
    channels_last = checks.choice(OP, "data_format", data_format, ("NCHW", "NHWC")) == "NHWC"
    named = isinstance(padding, str)
    same = named and checks.choice(OP, "padding", padding.upper(), ("SAME", "VALID")) == "SAME"
    return {
        "strides": checks.pair(OP, "stride", stride, 1) + ([channels] if channels else []),
        "dilations": checks.pair(OP, "dilation", dilation, 1),
        "paddings": _four_pads(0 if named else padding, channels_last),
        "same_padding": same,
        "channels_last": channels_last,
        "cube_math_type": DEFAULT_CUBE_MATH_TYPE
        if cube_math_type is None
        else checks.integer(OP, "cube_math_type", cube_math_type, 0, 3),
    }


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
    stride: Any, padding: Any, algorithm: str, dilation: Any, groups: int, data_format: str
) -> ConvOptions:
    """Options for what Paddle's convolution does with these: under SAME it ignores dilation."""
    return parse(
        tuple(stride),
        tuple(padding) if algorithm == "EXPLICIT" else algorithm,
        1 if algorithm == "SAME" else tuple(dilation),
        "NHWC" if data_format == "NHWC" else "NCHW",
        None,
        groups,
    )
