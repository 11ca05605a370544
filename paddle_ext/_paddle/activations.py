"""Lets a feature take over the activation of a tensor that it has claimed.

Models call ``F.relu6`` and its kin as functions, under any name, where no layer can be changed. All
of them end in ``_C_ops``, so that is patched. A tensor that nobody claimed goes on to Paddle.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any, Protocol

import paddle

from .tensors import EagerTensor, Tensor

NAMES = ("relu", "relu6", "hardsigmoid", "hardswish", "swish", "silu")


class Claim(Protocol):
    def activate(self, x: Tensor, name: str, *arguments: float) -> Tensor | None:
        """None leaves it to Paddle."""

    def on_gradient_hook(self) -> None: ...

    def on_release(self) -> None:
        """Python has let go of the tensor. This may run on any thread, in any mode."""


# By id, since a tensor's == is elementwise.
_claims: dict[int, tuple[Claim, weakref.ref[Tensor]]] = {}


def claim(x: Tensor, claimant: Claim) -> Tensor:
    """The first claim on a tensor stands."""
    _patch()
    key, claims = id(x), _claims
    if key not in claims:
        claims[key] = claimant, weakref.ref(x, lambda _: claims.pop(key)[0].on_release())
    return x


def _diverted(name: str, stock: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(stock)
    def activate(*arguments: Any, **options: Any) -> Tensor:
        if arguments and not options and (held := _claims.get(id(arguments[0]))):
            result = held[0].activate(arguments[0], name, *arguments[1:])
            if result is not None:
                return result
        return stock(*arguments, **options)

    return activate


@functools.cache
def _patch() -> None:
    for name in (*NAMES, "gelu"):
        setattr(paddle._C_ops, name, _diverted(name, getattr(paddle._C_ops, name)))
    register_hook = EagerTensor.register_hook

    @functools.wraps(register_hook)
    def register_hook_and_tell(self: Tensor, hook: Any) -> Any:
        if held := _claims.get(id(self)):
            held[0].on_gradient_hook()
        return register_hook(self, hook)

    EagerTensor.register_hook = register_hook_and_tell
