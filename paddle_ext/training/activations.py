"""What happens when a model activates the output of an accelerated layer, in dygraph."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from typing import Any

import paddle

from .._paddle import Tensor
from . import ops
from .regions import eager


class Plain:
    """A claim that runs the activation on our kernels."""

    def activate(self, x: Tensor, name: str, *arguments: float) -> Tensor | None:
        if name == "gelu":  # its first argument asks for the approximate form
            return eager.gelu(x) if ops.take(x) and arguments[:1] in ((), (False,)) else None
        if not ops.take(x) or not all(isinstance(value, (int, float)) for value in arguments):
            return None
        return self._run(x, ops.activation_attributes(name, *arguments))

    def _run(self, x: Tensor, activation: Mapping[str, Any]) -> Tensor:
        return ops.run(ops.activation_op(activation["activation"]), [x], activation)[0]

    def on_gradient_hook(self) -> None:
        pass

    def on_release(self) -> None:
        pass


PLAIN = Plain()


class OfNorm(Plain):
    """A claim on a norm's output u, whose activation can share the norm's backward kernel.

    That skips u's gradient, so it happens only once nobody can ask for it: u had no hook, and
    Python has let go of it by then. ``custom_ops/ops/norm/batch_norm.h`` draws both ways back.
    """

    def __init__(self, u: Tensor, saved: list[Tensor], attributes: Mapping[str, Any]) -> None:
        self._saved, self._attributes = saved, attributes
        self._state = self._state_of(u)
        self._watched: Tensor | None = None
        self._has_hook = False

    def _state_of(self, u: Tensor) -> tuple[Any, ...]:
        return (u.inplace_version, u.is_leaf, *(x.stop_gradient for x in self._saved))

    def _run(self, x: Tensor, activation: Mapping[str, Any]) -> Tensor:
        if not ops.is_recorded(x) or self._state_of(x) != self._state:
            return super()._run(x, activation)
        if self._watched is None:
            self._watched = paddle.full([1], 1, "float32").cpu()
        inputs = [*self._saved, self._watched, x]
        return ops.ACTIVATION_OF_NORM.run(inputs, {**self._attributes, **activation})[0]

    def on_gradient_hook(self) -> None:
        self._has_hook = True

    def on_release(self) -> None:
        if self._watched is not None and not self._has_hook:
            # Not by an op: autograd refuses a saved tensor that one has changed.
            ctypes.c_float.from_address(self._watched.data_ptr()).value = 0
