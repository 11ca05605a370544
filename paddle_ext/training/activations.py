"""What happens when a model activates the output of an accelerated layer, in dygraph."""

from __future__ import annotations

from typing import Any

from .._paddle import Tensor
from .._paddle.activations import claim
from . import ops
from .regions import eager


def claimed(x: Tensor) -> Tensor:
    return claim(x, _activate)


def _activate(name: str, x: Tensor, *arguments: Any) -> Tensor | None:
    if not ops.take(x):
        return None
    if name == "gelu":  # its first argument asks for the approximate form
        return eager.gelu(x) if arguments[:1] in ((), (False,)) else None
    if not all(isinstance(value, (int, float)) for value in arguments):
        return None
    return ops.run(ops.activation_op(name), [x], ops.activation_attributes(name, *arguments))[0]
