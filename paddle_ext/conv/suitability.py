"""Which convolutions our depthwise kernels run faster than Paddle's."""

from __future__ import annotations

from collections.abc import Sequence

# From here on, Paddle's matrix product reuses each input enough to win.
_LARGE_MULTIPLIER = 8


def reason_to_leave(weight_shape: Sequence[int], groups: int) -> str | None:
    filters, inputs_a_filter, _, _ = weight_shape
    if inputs_a_filter != 1:
        return "not depthwise"
    if groups == 1 or filters >= _LARGE_MULTIPLIER * groups:
        return "many filters share each input, which Paddle does faster"
    return None
