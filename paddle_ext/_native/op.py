"""Calls one of our ops in whichever mode Paddle is in."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import paddle

from .. import _paddle
from .._paddle import Tensor
from .._paddle.graph import Call
from .._paddle.interrupts import deliver_ctrl_c_from_graphs, delivering_ctrl_c
from .._paddle.third_derivatives import refuse_third_derivatives
from .._paddle.tracing import untraced
from .library import library


class Schema(NamedTuple):
    inputs: list[str]
    outputs: list[str]
    attributes: list[str]


class Op:
    """An op that ``custom_ops/ops`` declares. Attributes go by name, and ``wanted`` is supplied."""

    def __init__(self, op_type: str) -> None:
        self.type = op_type

    @functools.cached_property
    @untraced
    def _address(self) -> ctypes.c_void_p:
        find = library().paddle_ext_find_op
        find.restype = ctypes.c_void_p
        if not (address := find(self.type.encode())):
            raise LookupError(f"paddle_ext has no op called {self.type}.")
        return ctypes.c_void_p(address)

    @functools.cached_property
    def schema(self) -> Schema:
        name = library().paddle_ext_name_in_schema
        name.restype = ctypes.c_char_p

        def names(kind: int) -> list[str]:
            found = (name(self._address, kind, ctypes.c_size_t(i)) for i in itertools.count())
            return [text.decode() for text in itertools.takewhile(bool, found)]

        return Schema(*map(names, range(3)))

    def _ordered(self, attributes: Mapping[str, Any], wanted: int = -1) -> dict[str, Any]:
        """Bit i of ``wanted`` asks for the gradient of input i.

        A graph asks for all of them, because it can be saved, or have its ``stop_gradient`` flags
        changed, and then be differentiated with respect to anything.
        """
        wanted &= (1 << len(self.schema.inputs)) - 1
        return {
            key: wanted if key == "wanted" else attributes[key] for key in self.schema.attributes
        }

    def call(
        self, inputs: Sequence[Any], outputs: Sequence[Any], attributes: Mapping[str, Any]
    ) -> Call:
        """Describes the op on the values of a Graph."""
        deliver_ctrl_c_from_graphs()
        return Call(
            self.type,
            dict(zip(self.schema.inputs, inputs)),
            dict(zip(self.schema.outputs, outputs)),
            self._ordered(attributes),
        )

    @untraced
    def run(
        self, inputs: Sequence[Tensor], attributes: Mapping[str, Any], name: str | None = None
    ) -> list[Tensor]:
        deliver_ctrl_c_from_graphs()
        if _paddle.in_dygraph():
            refuse_third_derivatives(_count_second_derivatives)
            wanted = sum(1 << i for i, x in enumerate(inputs) if not x.stop_gradient)
            values = self._ordered(attributes, wanted).values()
            if self.schema.inputs[0].endswith("@VECTOR"):  # its one input is a list
                inputs = [list(inputs)]
            results = _paddle.run_eager_op(self.type, *inputs, *values)
            # Paddle records a custom op even under no_grad.
            return results if paddle.is_grad_enabled() else [y.detach() for y in results]

        library().paddle_ext_take_shape_error()
        slots = dict(zip(self.schema.inputs, inputs))
        results = _paddle.append_op(
            self.type, slots, self.schema.outputs, self._ordered(attributes), name
        )
        if complaint := library().paddle_ext_take_shape_error():
            _paddle.remove_op_of(results[0])
            raise ValueError(complaint.decode())
        return results

    def run_directly(self, inputs: list[Any], attributes: dict[str, Any]) -> list[Tensor]:
        """Runs the kernel past Paddle's dispatch. No results mean that the call needs ``run``.

        The inputs need not have been checked.
        """
        if not _paddle.in_dygraph():
            return []
        for x in inputs:
            if not getattr(x, "stop_gradient", True):
                if paddle.is_grad_enabled():
                    return []
                break
        results: list[Tensor] = _direct_entry()(self._address, inputs, attributes)
        for y in results:
            y.stop_gradient  # noqa: B018  reading it makes the state that autograd expects
        return results


def _count_second_derivatives() -> int:
    return int(library().paddle_ext_second_derivatives_run())


@functools.cache
@untraced
def _direct_entry() -> Any:
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, *[ctypes.py_object] * 2)
    return delivering_ctrl_c(prototype(("paddle_ext_run_directly", library())))
