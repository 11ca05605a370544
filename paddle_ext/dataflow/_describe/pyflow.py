"""The decorators that make nodes out of functions and classes."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._cann import absence
from .._errors import DfException, check_call, count
from .._work import Step, is_generator
from .nodes import FlowNode
from .process_point import ProcessPoint
from .returns import returns_nothing, tuple_length

_Hook = typing.Optional[Callable[[], object]]


def pyflow(
    target: Any = None,
    *,
    num_returns: int | None = None,
    choice_output: Callable[[Any], bool] | None = None,
    stream_input: str | None = None,
    env_hook_func: _Hook = None,
    resources: Mapping[str, float] | None = None,
    visible_device_enable: bool = False,
) -> Any:
    """Gives a function or a class an ``fnode`` that makes nodes of it.

    A function's node has an input for each positional parameter. Its outputs number
    ``num_returns``, else the length of the tuple it is annotated to return, else one. A generator
    emits once for each yield. An output for which ``choice_output`` is false is not emitted.
    A function that returns nothing runs even though its output is unused.
    A class's ``fnode`` takes the constructor's arguments, and its methods have their own options.

    Each replica calls ``env_hook_func`` before anything else. ``resources`` and
    ``visible_device_enable`` have no effect.
    """
    _check_options(stream_input, choice_output=choice_output, env_hook_func=env_hook_func)

    def decorate(target: Any) -> Any:
        if inspect.isclass(target):
            fnode: Any = classmethod(functools.partial(_class_node, env_hook_func))
        else:
            step = _step(target, num_returns, choice_output)
            fnode = functools.partial(_function_node, env_hook_func, target, step)
        target.fnode = fnode
        return target

    return decorate if target is None else decorate(target)


def method(
    target: Any = None,
    *,
    num_returns: int | None = None,
    choice_output: Callable[[Any], bool] | None = None,
    stream_input: str | None = None,
) -> Any:
    """Marks a method of a @pyflow class, so that ``node.method_name(...)`` wires it."""
    _check_options(stream_input, choice_output=choice_output)

    def decorate(target: Any) -> Any:
        target._flow_step = _step(target, num_returns, choice_output, skip=1)
        return target

    return decorate if target is None else decorate(target)


def npu_model(
    target: Any = None, *, optimize_level: int = 1, input_descs: Any = None, **options: Any
) -> Any:
    """``pyflow`` under the name that CANN gives it for models. It moves nothing to an NPU."""
    return pyflow(target, **options)


def _check_options(stream_input: Any, **functions: Any) -> None:
    if stream_input is not None:
        raise absence("stream_input", "keep the items in a @pyflow class, or use a CountBatch")
    for name, function in functions.items():
        if function is not None and not callable(function):
            raise DfException(f"pyflow: {name} must be a function, got {function!r}.")


class _Point(ProcessPoint):
    def __init__(
        self, target: Any, make: Callable[[], Any], hook: _Hook, steps: list[Step]
    ) -> None:
        self.name, self._target, self.steps = target.__name__, target, steps
        self._open = functools.partial(_open, hook, make)
        self.is_class = any(step.method for step in steps)

    def _returns_nothing(self, method: str | None) -> bool:
        return returns_nothing(getattr(self._target, method) if method else self._target)

    def _steps(self, input_num: int, output_num: int) -> list[Step]:
        return self.steps

    def _opener(self, input_num: int, output_num: int) -> Callable[[], Any]:
        return self._open


def _open(hook: _Hook, make: Callable[[], Any]) -> Any:
    if hook is not None:
        hook()
    return make()


class _Node(FlowNode):
    """Calling it wires all its methods at once, in the order of their names."""

    def __init__(self, point: _Point) -> None:
        self._cann_stem = f"{point.name}_fnode"
        self._methods = {step.method: step for step in point.steps}
        super().__init__(*_arity(point.steps))
        self.add_process_point(point)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or None in self._methods:
            raise AttributeError(name)
        if name not in self._methods:
            raise DfException(f"node {self._label!r} has no @method called {name!r}.")
        return functools.partial(self._wire, self._methods[name])


def _arity(steps: Sequence[Step]) -> tuple[int, int]:
    return sum(len(step.inputs) for step in steps), sum(len(step.outputs) for step in steps)


def _function_node(hook: _Hook, function: Any, step: Step) -> FlowNode:
    check_call(f"{function.__name__} takes more than its inputs", function, *step.inputs)
    return _Node(_Point(function, lambda: function, hook, [step]))


def _class_node(hook: _Hook, cls: type, /, *arguments: Any, **options: Any) -> FlowNode:
    complaint = f"{cls.__name__}.fnode takes the constructor's arguments"
    check_call(complaint, cls.__init__, None, *arguments, **options)  # type: ignore[misc]
    steps: list[Step] = []
    for name, member in inspect.getmembers(cls):
        if isinstance(step := getattr(member, "_flow_step", None), Step):
            inputs, outputs = _arity(steps)
            steps.append(
                dataclasses.replace(
                    step,
                    inputs=[inputs + index for index in step.inputs],
                    outputs=[outputs + index for index in step.outputs],
                    method=name,
                )
            )
    if not steps:
        raise DfException(f"pyflow: {cls.__name__} has no method marked with @method.")
    return _Node(_Point(cls, functools.partial(cls, *arguments, **options), hook, steps))


def _step(function: Any, num_returns: int | None, keeps: Any, skip: int = 0) -> Step:
    if not inspect.isfunction(function) or inspect.iscoroutinefunction(function):
        raise DfException(f"pyflow: expected a plain function or a class, got {function!r}.")
    signature = inspect.signature(function)
    parameters = signature.parameters.values()
    inputs = sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters) - skip
    if inputs < 1 or any(p.kind == p.VAR_POSITIONAL for p in parameters):
        raise DfException(
            f"pyflow: {function.__name__} must name each input, and have at least one, got "
            f"{signature}."
        )
    if num_returns is None:
        num_returns = tuple_length(signature.return_annotation)
    outputs = count(f"pyflow: num_returns of {function.__name__}", num_returns, 0)
    return Step(range(inputs), range(outputs), None, is_generator(function), keeps)
