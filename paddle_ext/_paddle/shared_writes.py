"""Shows whether a write that depends on the numbers could reach another view of its tensor.

For a forked child only: it spoils each tensor that is written to.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import paddle

from .tensors import EagerTensor, Tensor, dtype_name

# These leave some tensors as they were.
_CONDITIONAL = ("abs_", "clip_", "hardtanh_", "leaky_relu_", "masked_fill_", "relu_")


def _is_mask(index: Any) -> bool:
    return isinstance(index, EagerTensor) and dtype_name(index.dtype) == "bool"


@contextlib.contextmanager
def exaggerating(has_views: bool) -> Iterator[list[str]]:
    """Makes each write such as ``x[mask] = 0`` change every element. Yields a list of the writes.

    Without ``has_views``, x first gets memory of its own, so that no view sees it, as in a graph.
    """
    writes: list[str] = []
    assign = EagerTensor.__setitem__

    def spoil(name: str, x: Tensor, index: Any) -> None:
        writes.append(name)
        largest = float(x.astype("float64").abs().max())
        assign(x, index, not largest if _is_mask(x) else 2 * largest + 1)

    def detach_unless_viewed(x: Tensor) -> None:
        if not has_views:
            x.clone()._share_underline_tensor_to(x)

    def set_item(x: Tensor, index: Any, value: Any) -> None:
        parts = index if isinstance(index, tuple) else (index,)
        if not any(map(_is_mask, parts)):
            return assign(x, index, value)  # type: ignore[no-any-return]
        detach_unless_viewed(x)
        assign(x, index, value)
        spoil("[]", x, tuple(paddle.ones_like(part) if _is_mask(part) else part for part in parts))
        return None

    def exaggerated(name: str, write: Callable[..., Tensor]) -> Callable[..., Tensor]:
        def run(x: Tensor, *arguments: Any) -> Tensor:
            detach_unless_viewed(x)
            result = write(x, *arguments)
            spoil(name, x, ...)
            return result

        return run

    stock = {name: getattr(paddle._C_ops, name, None) for name in _CONDITIONAL}
    ours: dict[str, Any] = {
        name: exaggerated(name, write) for name, write in stock.items() if write
    }
    with (
        mock.patch.multiple(paddle._C_ops, **ours),
        mock.patch.object(EagerTensor, "__setitem__", set_item),
    ):
        yield writes
