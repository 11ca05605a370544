"""Lets a feature take over the activation of a tensor that it has claimed.

Models call ``F.relu6`` and its kin as functions, under any name, where no layer can be changed. All
of them end in ``_C_ops``, so that is patched. A tensor that nobody claimed goes on to Paddle.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any, Optional

import paddle

from .tensors import Tensor

NAMES = ("relu", "relu6", "hardsigmoid", "hardswish", "swish", "silu")

# Takes the function's name and its arguments. None leaves the call to Paddle.
Activate = Callable[..., Optional[Tensor]]

# By id, since a tensor's == is elementwise.
_claims: dict[int, tuple[Activate, weakref.ref[Tensor]]] = {}


def claim(x: Tensor, activate: Activate) -> Tensor:
    _patch()
    key, claims = id(x), _claims
    claims[key] = activate, weakref.ref(x, lambda _: claims.pop(key, None))
    return x


def _diverted(name: str, stock: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(stock)
    def activate(*arguments: Any, **options: Any) -> Tensor:
        held = _claims.get(id(arguments[0])) if arguments and not options else None
        result = held[0](name, *arguments) if held else None
        return stock(*arguments, **options) if result is None else result

    return activate


@functools.cache
def _patch() -> None:
    for name in (*NAMES, "gelu"):
        setattr(paddle._C_ops, name, _diverted(name, getattr(paddle._C_ops, name)))
