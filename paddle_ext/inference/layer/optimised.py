"""``optimize``."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import paddle

from ... import _paddle
from ..precision.calibration import listed
from ..precision.choice import check_request
from .freezing import frozen_copy
from .server import Server, refuse_other_devices


def optimize(
    model: paddle.nn.Layer,
    input_spec: Sequence[Any] | None = None,
    *,
    precision: str = "float32",
    samples: Iterable[Any] | None = None,
) -> paddle.nn.Layer:
    """Returns a frozen copy of ``model`` for serving on a CPU. The model itself is untouched.

    The copy takes the same arguments and gives the outputs of ``model.eval()`` in the same
    structure, up to rounding. It has no gradients. It can be pickled, and ``paddle.jit.save`` can
    export it. A model that its own export does not reproduce runs as it is, with one warning.

    Args:
        model: Any Layer that ``paddle.jit.save`` can export.
        input_spec: An ``InputSpec`` or an example for each argument; None marks a size that varies.
            Without it the copy is made on the first call, and made again when a size first changes.
        precision: Of the matrix products: ``"float32"``, ``"int16"`` or ``"int8"``.
        samples: For int8 only, a few real inputs, of which the first 32 count. Each is an array or
            a tensor, a list of the model's arguments, or a dict of them by name.
    """
    return OptimizedLayer(server_of(model, input_spec, precision, samples))


def server_of(
    model: paddle.nn.Layer,
    input_spec: Sequence[Any] | None,
    precision: str,
    samples: Iterable[Any] | None,
) -> Server:
    if not isinstance(model, paddle.nn.Layer):
        raise TypeError(
            f"optimize: model must be a paddle.nn.Layer, got {type(model).__name__}; "
            "optimize_saved takes an exported model."
        )
    if _paddle.is_loaded_layer(model):
        raise TypeError(
            "optimize: model came from paddle.jit.load; give its files to optimize_saved."
        )
    if isinstance(model, OptimizedLayer):
        raise TypeError(
            "optimize: an optimised model cannot be optimised again; give the original."
        )
    if input_spec is not None and not isinstance(input_spec, (list, tuple)):
        raise TypeError(
            f"optimize: input_spec must be a list, one entry an argument, got {input_spec!r}."
        )
    refuse_other_devices("model's parameters", model.parameters())
    check_request("optimize", precision, samples)
    given = None if samples is None else listed("optimize", samples)
    return Server(frozen_copy(model), input_spec, precision, given)


class OptimizedLayer(paddle.nn.Layer):
    def __init__(self, server: Server) -> None:
        super().__init__()
        self._server = server
        self.forward = _forward_through(server, weakref.proxy(self))
        self.eval()

    def __reduce_ex__(self, _: Any) -> tuple[Any, ...]:
        return OptimizedLayer, (self._server,)


def _forward_through(server: Server, owner: Any) -> Any:
    """Not a method: that would be a cycle, and the weights would wait for the collector."""

    def forward(*arguments: Any, **named: Any) -> Any:
        return server.call(arguments, named, owner)

    # paddle.jit.save names a model's inputs after the parameters of its forward.
    forward.__signature__ = server.signature  # type: ignore[attr-defined]
    return paddle.jit.not_to_static(forward)
