"""Callbacks in dygraph, where autograd owns them and frees them with its graph."""

from __future__ import annotations

import copy
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import paddle

from .. import _paddle
from .._paddle import Array, Tensor
from .._paddle.freed_pylayers import refuse_once_freed
from .._paddle.interrupts import deliver_ctrl_c_from_graphs, keeping_ctrl_c
from .lod import lod_of, to_array
from .registry import Callback, without
from .results import Spec


def call(
    callback: Callback, inputs: Sequence[Tensor], specs: Sequence[Spec], skipped: Collection[int]
) -> list[Tensor]:
    wants_gradient = paddle.is_grad_enabled() and not all(x.stop_gradient for x in inputs)
    if not (callback.backward_function and wants_gradient and specs):
        return _forward(callback, inputs, specs)
    own = copy.copy(callback)  # autograd will hold the only reference
    outputs = _Differentiable.apply(own, specs, skipped, *inputs)
    outputs = list(outputs) if isinstance(outputs, (list, tuple)) else [outputs]
    deliver_ctrl_c_from_graphs()
    refuse_once_freed(
        outputs,
        own,
        f"py_func: backward() frees a call of {callback.name}, even with retain_graph=True, so it "
        "can pass through only once; add up the losses first, or use paddle.grad with "
        "retain_graph=True for every pass but the last.",
    )
    return outputs


def _forward(callback: Callback, inputs: Sequence[Tensor], specs: Sequence[Spec]) -> list[Tensor]:
    results = callback.forward([to_array(x) for x in inputs], specs)
    places = [x.place for x in inputs]
    place = next((p for p in places if not p.is_cpu_place()), places[0] if places else None)
    return [_to_tensor(array, spec, place) for array, spec in zip(results, specs)]


class _Differentiable(paddle.autograd.PyLayer):
    @staticmethod
    def forward(
        ctx: Any,
        callback: Callback,
        specs: Sequence[Spec],
        skipped: Collection[int],
        *inputs: Tensor,
    ) -> Any:
        outputs = _forward(callback, inputs, specs)
        ctx.callback = callback
        ctx.inputs = [
            (Spec(x.shape, _paddle.dtype_name(x.dtype)), x.place, x.stop_gradient) for x in inputs
        ]
        ctx.kept = [x.detach() for x in without([*inputs, *outputs], skipped)]
        ctx.versions = [x.inplace_version for x in ctx.kept]
        ctx.mark_non_differentiable(
            *(y for y, spec in zip(outputs, specs) if not spec.is_differentiable)
        )
        return tuple(outputs)

    @staticmethod
    @keeping_ctrl_c()
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        name = ctx.callback.name
        if paddle.is_grad_enabled():
            raise NotImplementedError(
                f"py_func: {name} has no second derivatives; drop create_graph=True."
            )
        if ctx.versions != [x.inplace_version for x in ctx.kept]:
            raise RuntimeError(
                f"py_func: an input or output of {name} was changed in place before backward; "
                "change a clone."
            )
        if any(gradient.is_selected_rows() for gradient in gradients):
            raise TypeError(
                f"py_func: {name} cannot take a sparse gradient; use sparse=False where its output "
                "is an embedding table."
            )
        results = ctx.callback.backward(
            [to_array(x) for x in ctx.kept],
            [to_array(g) for g in gradients],
            [spec for spec, _, _ in ctx.inputs],
        )
        return tuple(
            None if stopped else _to_tensor(array, spec, place)
            for array, (spec, place, stopped) in zip(results, ctx.inputs)
        )


def _to_tensor(array: Array, spec: Spec, place: Any) -> Tensor:
    tensor = paddle.to_tensor(np.asarray(array), place=place)
    if spec.dtype == "bfloat16":
        tensor = tensor.astype("bfloat16")
    if lod := lod_of(array):
        tensor.get_tensor().set_lod(lod)
    return tensor
