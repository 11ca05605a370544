"""Points a dygraph tensor at other numbers, and keeps its place in autograd's graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .tensors import Tensor


def point_at(x: Tensor, numbers: Tensor) -> Tensor:
    """x then has the memory, shape and strides of ``numbers``."""
    numbers._share_underline_tensor_to(x)
    return x


def while_pointing(pairs: Sequence[tuple[Tensor, Tensor]], work: Callable[[], Any]) -> Any:
    """Runs ``work`` with the first of each pair pointed at the second."""
    originals = [x.detach() for x, _ in pairs]
    try:
        for x, numbers in pairs:
            point_at(x, numbers)
        return work()
    finally:
        for (x, _), original in zip(pairs, originals):
            point_at(x, original)


def is_view_of(view: Tensor, x: Tensor) -> bool:
    return bool(view._is_shared_buffer_with(x))
