"""Transposes and slices stay Paddle's views. Their gradients, and copies of them, are ours."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import paddle

from ..._native.checks import INT32_MAX
from ..._native.op import Op
from ..._paddle import Tensor
from ..._paddle.diverting import Handler
from ..._paddle.storage import is_view_of, point_at, while_pointing
from .. import ops
from .single import LEAST_COUNT

_VIEW = Op("paddle_ext_view")
_PLAIN_INDICES = (int, slice, type(None), type(Ellipsis))


def _is_large(x: Any) -> bool:
    return ops.is_plain(x) and LEAST_COUNT <= ops.count(x) <= INT32_MAX and x.ndim <= 8


def _view(stock: Any, x: Any, *arguments: Any) -> Any:
    if not (_is_large(x) and ops.is_recorded(x)):
        return None
    # Where the view would lie in a row-major x is where its gradient goes. This is never written.
    outline = paddle.empty(x.shape, "float32")
    part = stock(outline, *arguments)
    if part is outline or not (ops.is_plain(part) and is_view_of(part, outline)):
        return None
    if part.ndim > 8 or min(part.strides, default=0) < 0:
        return None
    offset = (part.data_ptr() - outline.data_ptr()) // 4
    place = {"whole": x.shape, "dims": part.shape, "steps": part.strides, "offset": offset}
    (y,) = while_pointing([(x, outline)], lambda: _VIEW.run([x], place))
    return point_at(y, stock(x.detach(), *arguments))


def _item(stock: Any, x: Any, index: Any) -> Any:
    parts = index if isinstance(index, tuple) else (index,)
    return _view(stock, x, index) if all(type(part) in _PLAIN_INDICES for part in parts) else None


def _unbind(_stock: Any, x: Any, axis: int) -> Any:
    """Each part's gradient is as large as x, so only a few parts gain, such as a q, a k and a v."""
    if not (_is_large(x) and ops.is_recorded(x) and -x.ndim <= axis < x.ndim) or x.shape[axis] > 4:
        return None
    indices = [(*[slice(None)] * (axis % x.ndim), i) for i in range(x.shape[axis])]
    parts = [_view(operator.getitem, x, index) for index in indices]
    return None if any(part is None for part in parts) else parts


def _reshape(stock: Any, x: Any, *arguments: Any) -> Any:
    """A view's reshape is another view if its strides allow, and otherwise needs a copy."""
    if not _is_large(x) or x.is_contiguous():
        return None
    shape = stock(paddle.empty(x.shape, "float32"), *arguments).shape
    return None if _can_view(x, shape) else _of_a_copy(stock, x, *arguments)


def _can_view(x: Tensor, shape: Sequence[int]) -> bool:
    """No new axis may straddle two old ones that do not lie end to end."""
    axes = [(size, step) for size, step in zip(x.shape, x.strides) if size > 1]
    ends = itertools.accumulate((size for size, _ in axes), operator.mul)
    gaps = {
        end for end, (_, step), (size, inner) in zip(ends, axes, axes[1:]) if step != size * inner
    }
    return gaps <= set(itertools.accumulate(shape, operator.mul))


def _of_a_copy(stock: Any, x: Any, *arguments: Any, **options: Any) -> Any:
    if not _is_large(x) or x.is_contiguous():
        return None
    return ops.without_views([x], lambda: stock(x, *arguments, **options))


def _contiguous(_stock: Any, x: Any) -> Any:
    """Like Paddle's, it changes x itself."""
    return point_at(x, ops.contiguous(x)) if _is_large(x) and not x.is_contiguous() else None


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(["transpose", "slice", "strided_slice"], _view),
    "Tensor.__getitem__": _item,
    "unbind": _unbind,
    **dict.fromkeys(["reshape", "flatten"], _reshape),
    **dict.fromkeys(
        ["scale", "cast", "roll", "split", "split_with_num", "exp", "clip"], _of_a_copy
    ),
    "Tensor.contiguous": _contiguous,
}
