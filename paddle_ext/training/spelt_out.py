"""Only for stored pickles, in which a model's own attention and norm layers name these classes."""

from __future__ import annotations

from typing import Any

from .._paddle import Tensor


class Attention:
    def forward(self: Any, x: Tensor) -> Tensor:
        return type(self).forward(self, x)


PixelNorm = Attention
