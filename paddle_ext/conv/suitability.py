"""Which depthwise convolutions our op runs faster than Paddle's."""

from __future__ import annotations

from collections.abc import Sequence

from .. import _paddle
from .._native.library import has_cann

# From here on, Paddle's matrix product reuses each input enough to win.
_LARGE_MULTIPLIER = 8
# Past these strides, filters that hardly overlap make the layer a plain matrix product.
_LONGEST_STRIDE, _LONGEST_SHARED_STRIDE = 4, 2


def is_depthwise(weight_shape: Sequence[int], groups: int) -> bool:
    return weight_shape[1] == 1 and groups > 1


def reason_to_leave(weight_shape: Sequence[int], groups: int, strides: Sequence[int]) -> str | None:
    """Of a depthwise one."""
    filters = weight_shape[0]
    if filters >= _LARGE_MULTIPLIER * groups:
        return "many filters share each input, which Paddle does faster"
    if max(strides) > (_LONGEST_SHARED_STRIDE if filters > groups else _LONGEST_STRIDE):
        return "a long stride, which Paddle does faster"
    return None


def obstacle_on(device: str) -> str | None:
    """Why the depthwise op would fail, or gain nothing, where Paddle's runs."""
    if device != "npu":
        return None if device == "cpu" else "not on the CPU or an npu"
    if _paddle.npu_uses_private_formats():
        return "FLAGS_npu_storage_format is on"
    return None if has_cann() else "CANN's aclnn libraries were not found"
