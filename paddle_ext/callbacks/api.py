"""``py_func`` and ``numpy_op``."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import paddle

from .. import _paddle
from .._native import checks
from .._paddle import Tensor
from .._paddle.tracing import leave_sot_if_it_may_have_copied, never_traced
from . import arguments, eager, graph, registry
from .registry import Callback, Function
from .results import Spec
from .site import DTYPES


@never_traced
def py_func(
    func: Function,
    x: Tensor | Sequence[Tensor] | None,
    out: Any,
    backward_func: Function | None = None,
    skip_vars_in_backward_input: Any = None,
    *,
    name: str | None = None,
) -> Any:
    """Calls a NumPy function as an op, like ``paddle.static.py_func`` but in every mode.

    A graph may drop a call whose outputs are unused, but none with ``out=None``. It may run calls
    that do not depend on each other in any order or at once.

    Args:
        func: Any callable. It gets its own copy of each input, as an ndarray or a
            :class:`LoDArray`, and returns one array for each output.
        x: A tensor, a list of them, or None.
        out: An ``InputSpec`` or an existing variable, a list of them, or None to call ``func`` for
            its side effect. Sizes may be None. A variable receives the result, and an
            ``InputSpec``'s name lets the static ``Executor`` fetch it.
        backward_func: Called with the inputs, the outputs and the outputs' gradients, in that
            order. It returns a gradient, or None, for each input. Without it the outputs stop
            gradients.
        skip_vars_in_backward_input: Members of ``x`` and ``out`` to leave out of those arguments.
        name: What a saved model calls the function. The default is its qualified name.

    Returns:
        The outputs: one tensor, a list or None, following ``out``.
    """
    callback = Callback.of("py_func", func, backward_func, name)
    if not _paddle.in_dygraph():
        leave_sot_if_it_may_have_copied(func, backward_func)
    if callback.name_is_unique:
        registry.define(callback)
    return _call(callback, _listed(x), out, skip_vars_in_backward_input)


def numpy_op(
    out: Any, backward_func: Function | None = None, name: str | None = None
) -> Callable[[Function], Function]:
    """A decorator that turns a NumPy function into a function of tensors, through :func:`py_func`.

    Decorating is also what lets a model saved by another process find the function.

    Arguments that are not tensors are constants. ``out`` and ``backward_func`` get them too: in
    their places among the inputs, but by keyword where the parameter has a default or is
    keyword-only.

    Args:
        out: As for ``py_func``, or a function that takes an ``InputSpec`` for each input and
            returns that.
        backward_func: As for ``py_func``.
        name: As for ``py_func``.
    """

    def decorate(func: Function) -> Function:
        callback = Callback.of("numpy_op", func, backward_func, name)
        registry.define(callback)

        @never_traced
        def op(*args: Any, **kwargs: Any) -> Any:
            inputs, layout = arguments.split(callback.name, func, args, kwargs)
            declared = out
            if callable(out):
                declared = arguments.call_companion(
                    out, layout, [_input_spec(x) for x in _checked(inputs)]
                )
            return _call(callback.called_with(layout), inputs, _as_specs(declared), None)

        # No __wrapped__: to_static would follow it, and convert the NumPy function instead.
        del functools.update_wrapper(op, func, updated=()).__wrapped__
        return op

    return decorate


def _call(callback: Callback, inputs: Sequence[Tensor], out: Any, skip: Any) -> Any:
    declared = _listed(out)
    specs = [_spec(index, item) for index, item in enumerate(declared)]
    skipped = _positions(_listed(skip), [*_checked(inputs), *declared])
    if _paddle.in_dygraph():
        results = eager.call(callback, inputs, specs, skipped)
    else:
        names = [
            item.name if isinstance(item, paddle.static.InputSpec) else None for item in declared
        ]
        results = graph.call(callback, inputs, specs, skipped, names)
    results = [
        result
        if isinstance(target, paddle.static.InputSpec)
        else _paddle.write_into(target, result, any(_paddle.is_same(target, x) for x in inputs))
        for target, result in zip(declared, results)
    ]
    if out is None:
        return None
    return results if isinstance(out, (list, tuple)) else results[0]


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, (list, tuple)) else [value]


def _checked(inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    for index, x in enumerate(inputs):
        checks.tensor("py_func", f"x[{index}]", x, DTYPES)
    return inputs


def _input_spec(x: Tensor) -> Any:
    return paddle.static.InputSpec(x.shape, _paddle.dtype_name(x.dtype))


def _as_specs(out: Any) -> Any:
    """A decorated function is called many times, so a variable only lends it its shape."""
    if isinstance(out, (list, tuple)):
        return [_as_specs(item) for item in out]
    return _input_spec(out) if _is_variable(out) else out


def _is_variable(item: Any) -> bool:
    return isinstance(item, _paddle.EagerTensor) or _paddle.is_graph_value(item)


def _spec(index: int, item: Any) -> Spec:
    if not (isinstance(item, paddle.static.InputSpec) or _is_variable(item)):
        raise TypeError(
            f"py_func: out[{index}] must be a paddle.static.InputSpec or a variable, got "
            f"{type(item).__name__}."
        )
    dtype = checks.choice(
        "py_func", f"the dtype of out[{index}]", _paddle.dtype_name(item.dtype), DTYPES
    )
    return Spec([int(size) for size in item.shape], dtype)


def _positions(skipped: Sequence[Any], candidates: Sequence[Any]) -> list[int]:
    positions = []
    for item in skipped:
        found = [i for i, candidate in enumerate(candidates) if _paddle.is_same(item, candidate)]
        if not found:
            raise ValueError(
                f"py_func: skip_vars_in_backward_input must hold members of x or out, got {item!r}."
            )
        positions += found
    return positions
