"""Which convolutions our kernels run faster than Paddle's."""

from __future__ import annotations

from collections.abc import Sequence

# From here on, Paddle's matrix product reuses each input enough to win.
_LARGE_MULTIPLIER = 8
# Past these strides, filters that hardly overlap make the layer a plain matrix product.
_LONGEST_STRIDE, _LONGEST_SHARED_STRIDE = 4, 2


def is_depthwise(weight_shape: Sequence[int], groups: int) -> bool:
    return weight_shape[1] == 1 and groups > 1


def reason_to_leave(
    weight_shape: Sequence[int], groups: int, strides: Sequence[int], data_format: str
) -> str | None:
    filters = weight_shape[0]
    if is_depthwise(weight_shape, groups):
        if filters >= _LARGE_MULTIPLIER * groups:
            return "many filters share each input, which Paddle does faster"
        if max(strides) > (_LONGEST_SHARED_STRIDE if filters > groups else _LONGEST_STRIDE):
            return "a long stride, which Paddle does faster"
        return None
    return "channels last" if data_format == "NHWC" else None
