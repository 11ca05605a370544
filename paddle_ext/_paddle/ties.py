"""Where Paddle sends a gradient when numbers tie. Versions differ, so Paddle is asked."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import paddle

from .exporting import in_dygraph_for_a_moment
from .tensors import Tensor


class Ties(NamedTuple):
    max_shares: bool  # among the numbers that tie; otherwise each gets all of it
    maximum_gives_first: float  # the first operand's part, and the second gets the rest
    clip_includes_bounds: bool


@functools.cache
def ties() -> Ties:
    def gradient_at_a_tie(function: Callable[[Tensor], Tensor]) -> float:
        x = paddle.to_tensor([1, 1], "float32", paddle.CPUPlace(), stop_gradient=False)
        function(x).sum().backward()
        return float(x.grad[0])

    with in_dygraph_for_a_moment(), paddle.enable_grad():
        return Ties(
            gradient_at_a_tie(paddle.max) < 1,
            gradient_at_a_tie(lambda x: paddle.maximum(x, x.detach())),
            gradient_at_a_tie(lambda x: paddle.clip(x, 0, 1)) > 0,
        )
