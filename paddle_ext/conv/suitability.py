"""Which convolutions our kernels run faster than Paddle's."""

from __future__ import annotations

from collections.abc import Sequence

# From here on, Paddle's matrix product reuses each input enough to win.
_LARGE_MULTIPLIER = 8
# Past these strides, filters that hardly overlap make the layer a plain matrix product.
_LONGEST_STRIDE, _LONGEST_SHARED_STRIDE = 4, 2
_MOST_STEM_INPUTS, _WIDEST_STEM = 4, 7


def is_depthwise(weight_shape: Sequence[int], groups: int) -> bool:
    return weight_shape[1] == 1 and groups > 1


def reason_to_leave(
    weight_shape: Sequence[int], groups: int, strides: Sequence[int], data_format: str
) -> str | None:
    filters, inputs_a_filter, height, width = weight_shape
    if is_depthwise(weight_shape, groups):
        if filters >= _LARGE_MULTIPLIER * groups:
            return "many filters share each input, which Paddle does faster"
        if max(strides) > (_LONGEST_SHARED_STRIDE if filters > groups else _LONGEST_STRIDE):
            return "a long stride, which Paddle does faster"
        return None
    if groups > 1:
        return "grouped"
    is_stem = 0 < inputs_a_filter <= _MOST_STEM_INPUTS and 0 < max(height, width) <= _WIDEST_STEM
    if not is_stem and (height, width) != (1, 1):
        return "not depthwise, pointwise or a stem"
    return "channels last" if data_format == "NHWC" else None
