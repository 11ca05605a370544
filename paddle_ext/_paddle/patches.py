"""Patches of Paddle too small for a file each. The feature that needs one makes it, once."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
from collections.abc import Callable
from typing import Any

import paddle
from paddle.base import core


@functools.cache
def refuse_second_derivatives_in_pir() -> None:
    """PIR takes the results of a custom grad op for constants, and would drop them in silence."""
    call_vjp = core.call_vjp

    def call_vjp_watching_our_ops(op: Any, *arguments: Any) -> Any:
        name = op.name().removeprefix("custom_op.")
        if not name.startswith("paddle_ext_"):
            return call_vjp(op, *arguments)
        if name.endswith("_grad"):
            raise NotImplementedError(
                f"{name.removesuffix('_grad')}: a PIR graph cannot hold second derivatives of a "
                "custom op; compute them in dygraph, or detach the first gradient."
            )
        gradients = call_vjp(op, *arguments)
        for value in itertools.chain.from_iterable(gradients):
            if value is not None:
                value.stop_gradient = False
        return gradients

    core.call_vjp = call_vjp_watching_our_ops


def let_sot_guard_any_callable() -> None:
    """SOT guards a partial or a bound method by its repr, which is a syntax error."""
    variables = sys.modules.get("paddle.jit.sot.opcode_translator.executor.variables.callable")
    by_identity = getattr(variables, "object_equal_stringified_guard", None)
    for name in ("PartialVariable", "MethodVariable"):
        kind = getattr(variables, name, None)
        if kind and by_identity and "make_stringified_guard" not in vars(kind):
            kind.make_stringified_guard = by_identity


def wrap_softmax(wrap: Callable[[Any], Any], undoing: contextlib.ExitStack) -> None:
    """In both modules where callers find it: Paddle's own layers use one, and models the other."""
    for module in (paddle.nn.functional, paddle.nn.functional.activation):
        undoing.callback(setattr, module, "softmax", module.softmax)
        module.softmax = wrap(module.softmax)
