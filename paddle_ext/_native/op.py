"""Calls a registered op in whichever mode Paddle is in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import paddle

from .. import _paddle
from .._paddle import Tensor
from .library import library


class Op(NamedTuple):
    """An op's schema, as ``custom_ops/ops`` registers it."""

    type: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: Sequence[str]

    def run(
        self, inputs: Sequence[Tensor], attributes: Sequence[Any], name: str | None = None
    ) -> list[Tensor]:
        loaded = library()
        if _paddle.in_dygraph():
            results = _paddle.run_eager_op(self.type, *inputs, *attributes)
            # Paddle records a custom op even under no_grad.
            return results if paddle.is_grad_enabled() else [y.detach() for y in results]

        loaded.paddle_ext_take_shape_error()
        results = _paddle.append_op(
            self.type,
            dict(zip(self.inputs, inputs)),
            self.outputs,
            dict(zip(self.attributes, attributes)),
            name,
        )
        if complaint := loaded.paddle_ext_take_shape_error():
            _paddle.remove_op_of(results[0])
            raise ValueError(complaint.decode())
        return results


def wanted_gradients(inputs: Sequence[Tensor]) -> int:
    """The ``wanted`` attribute: bit i asks for the gradient of input i.

    A graph asks for all of them, because it can be saved, or its ``stop_gradient`` flags changed,
    and then be differentiated with respect to anything.
    """
    if not _paddle.in_dygraph():
        return (1 << len(inputs)) - 1
    wanted, bit = 0, 1
    for tensor in inputs:
        if not tensor.stop_gradient:
            wanted |= bit
        bit <<= 1
    return wanted
