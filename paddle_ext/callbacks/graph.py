"""Callbacks in a static graph, as ops that find them again through the registry."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import paddle

from .. import _paddle
from .._native import checks
from .._native.op import Op
from .._paddle import Tensor, patches, side_effects
from .._paddle.names import make_fetchable
from . import registry
from .results import Spec
from .site import DTYPES, OP_PREFIX, PLACEHOLDER, Site

# custom_ops/ops/py_func/py_func.cc registers these arities, and one more input.
MAX_INPUTS, MAX_OUTPUTS = 16, 8

_serials = itertools.count()


def call(
    callback: registry.Callback,
    inputs: Sequence[Tensor],
    specs: list[Spec],
    skipped: list[int],
    names: list[str | None],
) -> list[Tensor]:
    for name, count, limit in (("x", len(inputs), MAX_INPUTS), ("out", len(specs), MAX_OUTPUTS)):
        if count > limit:
            raise ValueError(
                f"py_func: {name} may hold at most {limit} tensors in a graph, got {count}; "
                "concatenate some of them."
            )
    patches.let_sot_guard_any_callable()
    token = registry.token_for(callback)
    site = Site(
        callback.name,
        token,
        len(inputs),
        specs,
        skipped,
        next(_serials),
        _paddle.in_legacy_graph(),
        callback.layout,
        names,
    )
    if not site.legacy_ir and side_effects.could_be_folded(inputs, OP_PREFIX):
        inputs = [*inputs, side_effects.unfoldable_value()]
    inputs, slots = inputs or [paddle.full(PLACEHOLDER.shape, 0.0)], specs or [PLACEHOLDER]
    outputs = [number for spec in slots for number in _numbers(spec)]
    op = Op(f"{OP_PREFIX}{len(inputs)}_{len(slots)}")
    results = op.run(inputs, {"site": site.encode(), "outputs": outputs})
    if site.legacy_ir:
        side_effects.forbid_folding(results[0])

    flows = callback.backward_function and not all(x.stop_gradient for x in inputs)
    for result, spec in zip(results, slots):
        result.stop_gradient = not (flows and specs and spec.is_differentiable)
    return [
        make_fetchable(result, name, _find_output) if name else result
        for result, name in zip(results, names)
    ]


def _find_output(pir_ops: Sequence[Any], name: str) -> Tensor | None:
    for op in pir_ops:
        if op.name().startswith(f"custom_op.{OP_PREFIX}"):
            names = Site.decode(op.attrs()["site"]).output_names
            if name in names:
                return op.result(names.index(name))
    return None


def _numbers(spec: Spec) -> list[int]:
    sizes = [size if size <= checks.INT32_MAX else -1 for size in spec.shape]
    return [DTYPES.index(spec.dtype), len(sizes), *sizes]
