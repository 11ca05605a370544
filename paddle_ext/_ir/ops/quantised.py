"""Rules for the ops that Paddle's quantisation tools leave in a model. They compute in float32."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..._paddle import Array
from ..nodes import Known, combine, make
from .operands import RULES, constant, need, rule

_FLOAT8_LIMITS = (448, 57344)


def _most(bits: int) -> int:
    need(2 <= bits <= 16, "its number of bits is unusual")
    return int(2 ** (bits - 1) - 1)


def _along(scale: Any, x: Known, axis: int) -> Array:
    scales = constant(scale, "scale").astype("float32")
    return scales.reshape([] if scales.size == 1 else [-1, *[1] * (x.ndim - 1 - axis % x.ndim)])


def _quantised(x: Known, scale: Array, most: int, round_type: int) -> Known:
    """Round type 0 sends ties to even, and reaches one level lower. 1 sends them away from zero."""
    factor = np.float32(most) * (1 / np.where(scale <= 1e-30, scale + np.float32(1e-6), scale))
    low = -most - (round_type == 0)
    need(scale.size == 1, "its activations have a scale for each channel")
    return make("quantise", x, slope=factor.item(), low=low, high=most, ties_away=round_type)


def _scaled(x: Known, factor: Any) -> Known:
    return combine("multiply", x, np.asarray(factor, "float32"))


def _linear(
    quantises: bool,
    x: Known,
    scale: Any,
    zero_point: Any,
    *_statistics: Any,
    quant_axis: int = 0,
    bit_length: int = 8,
    round_type: int = 0,
    only_observer: bool = False,
    is_test: bool = True,
    qmin: int | None = None,
    qmax: int | None = None,
    moving_rate: float = 0,
) -> Known:
    need(is_test and not constant(zero_point, "zero point").any(), "it trains, or has a zero point")
    if only_observer:
        return x
    need(qmax not in _FLOAT8_LIMITS, "it rounds to float8")
    most, scales = qmax or _most(bit_length), _along(scale, x, quant_axis)
    return _quantised(x, scales, most, round_type) if quantises else _scaled(x, scales / most)


RULES.update(
    quantize_linear=functools.partial(_linear, True),
    dequantize_linear=functools.partial(_linear, False),
)


@rule("fake_quantize_range_abs_max", "fake_quantize_moving_average_abs_max")
def _fake_quantize(
    x: Known,
    scale: Any,
    *_statistics: Any,
    bit_length: int = 8,
    is_test: bool = False,
    round_type: int = 1,
    window_size: int = 0,
    moving_rate: float = 0,
) -> Known:
    need(is_test, "it was exported in training mode")
    return _quantised(x, _along(scale, x, 0), _most(bit_length), round_type)


@rule("fake_quantize_dequantize_moving_average_abs_max")
def _fake_round_trip(
    x: Known,
    scale: Any,
    *_statistics: Any,
    bit_length: int = 8,
    is_test: bool = False,
    round_type: int = 1,
    moving_rate: float = 0,
) -> Known:
    levels = _fake_quantize(x, scale, bit_length=bit_length, is_test=is_test, round_type=round_type)
    return _scaled(levels, _along(scale, x, 0) / _most(bit_length))


@rule("fake_dequantize_max_abs")
def _fake_dequantize(x: Known, scale: Any, *, max_range: float) -> Known:
    return _scaled(x, _along(scale, x, 0) / max_range)


@rule("fake_channel_wise_dequantize_max_abs")
def _fake_dequantize_channels(
    x: Known,
    scales: list[Any],
    *,
    quant_bits: list[int],
    quant_axis: int = 0,
    x_num_col_dims: int = 1,
) -> Known:
    """With a second scale, the activations', x is a layer's output. Otherwise it is its weight."""
    factor = _along(scales[0], x, x_num_col_dims if len(scales) > 1 else quant_axis) / _most(
        quant_bits[0]
    )
    return _scaled(
        x, factor * _along(scales[1], x, 0) / _most(quant_bits[1]) if len(scales) > 1 else factor
    )


@rule("moving_average_abs_max_scale")
def _observed(x: Known, *_statistics: Any, is_test: bool = False, moving_rate: float = 0) -> Known:
    need(is_test, "it was exported in training mode")
    return x
