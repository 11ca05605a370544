"""Lets a feature decide how a function that ``to_static`` has converted runs.

Paddle keeps one set of graphs for such a function, whatever becomes of its layers, and has no
public hook at a call, or where a graph gets its backward pass.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Optional
from unittest import mock

import paddle
from paddle.jit.dy2static import program_translator
from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache
from paddle.jit.sot.symbolic.compile_cache import CompileSIRCache

from .diverting import hide_from_sot
from .modes import HAS_PIR
from .tracing import untraced

# For each tensor among a call's arguments, its shape, with None for a size that is left open.
Shapes = Sequence[Sequence[Optional[int]]]


class Graphs:
    """The graphs of one function, in place of those that Paddle keeps."""

    def __init__(self, edit: Callable[[Any, bool], None]) -> None:
        """``edit`` gets each new PIR program before it first runs, and whether it will train."""
        self.edit, self.count, self.op_types = edit, 0, set[str]()
        self._programs = program_translator.ProgramCache()
        self._of_sot: dict[Any, dict[Any, Any]] = {OpcodeExecutorCache: {}, CompileSIRCache: {}}


class _Thread(threading.local):
    graphs: Graphs | None = None  # of the call in progress
    stays_in_dygraph = False


_thread = _Thread()


class Converted:
    """A function that ``to_static`` has converted."""

    def __init__(self, function: Any, call: Callable[..., Any]) -> None:
        self._function, self._call = function, call
        self.is_full_graph = isinstance(function, program_translator.ASTStaticFunction)
        self.has_input_spec = function._input_spec is not None
        self.notes: dict[str, Any] = vars(function).setdefault("_paddle_ext_notes", {})

    @property
    def name(self) -> str:
        owner = getattr(function := self._function.dygraph_function, "__self__", None)
        return f"{type(owner).__name__}.{function.__name__}" if owner else str(function.__name__)

    def layers_in_reach(self, arguments: Any) -> list[Any]:
        """Its own layer. A plain function has those that it names or is given."""
        function = self._function.dygraph_function
        if inspect.ismethod(function):
            return [function.__self__]
        named = inspect.getclosurevars(function)[:2] if inspect.isfunction(function) else ()
        held = [*paddle.utils.flatten(arguments), *(x for scope in named for x in scope.values())]
        held += [x for each in held if isinstance(each, (list, tuple)) for x in each]
        held += [x for each in held if isinstance(each, dict) for x in each.values()]
        return [x for x in held if isinstance(x, paddle.nn.Layer)]

    def in_dygraph(self, *arguments: Any, **options: Any) -> Any:
        """So do the converted functions that it calls."""
        with _setting("stays_in_dygraph", True):
            return self._function.dygraph_function(*arguments, **options)

    def as_paddle_would(self, *arguments: Any, **options: Any) -> Any:
        if self.notes:  # it has had graphs of ours
            self.notes.clear()
            self._function._program_cache = program_translator.ProgramCache()
        return self._call(self._function, *arguments, **options)

    def in_graphs(
        self, graphs: Graphs, shapes: Shapes | None, /, *arguments: Any, **options: Any
    ) -> Any:
        """A full graph is traced for ``shapes``, if they are given."""
        # It stays in place afterwards: without a spec, paddle.jit.save exports the latest graph.
        self._function._program_cache = graphs._programs
        with _setting("graphs", graphs), contextlib.ExitStack() as stack:
            stack.enter_context(_in_program_order())
            for cache, own in () if self.is_full_graph else graphs._of_sot.items():
                stack.enter_context(mock.patch.object(cache(), "cache", own))
            if shapes is not None:
                stack.enter_context(_tracing_for(self._function._function_spec, shapes))
            try:
                return self._call(self._function, *arguments, **options)
            except BaseException:
                _forget_failed_traces()
                raise


def _forget_failed_traces() -> None:
    """Paddle files a trace's parameters under its address, where a later one would find them."""
    for package in ("dy2static", "pir_dy2static"):  # versions differ
        if module := sys.modules.get(f"paddle.jit.{package}.parameter_recorder"):
            for recorder in (module._global_parameter_recorder, module._global_inplace_map):
                recorder.__init__()


@contextlib.contextmanager
def _setting(name: str, value: Any) -> Iterator[None]:
    before = getattr(_thread, name)
    setattr(_thread, name, value)
    try:
        yield
    finally:
        setattr(_thread, name, before)


@contextlib.contextmanager
def _in_program_order() -> Iterator[None]:
    """Or the executor may reorder the ops that draw random numbers, and a seed would not hold."""
    before = paddle.get_flags("FLAGS_new_executor_sequential_run")
    paddle.set_flags(dict.fromkeys(before, True))
    try:
        yield
    finally:
        paddle.set_flags(before)


def _tracing_for(function_spec: Any, shapes: Shapes) -> Any:
    describe = function_spec.args_to_input_spec

    def describe_with_shapes(*call: Any) -> Any:
        specs = describe(*call)
        tensors = [x for x in paddle.utils.flatten(specs) if isinstance(x, paddle.static.InputSpec)]
        for spec, shape in zip(tensors, shapes):
            spec.shape = tuple(-1 if size is None else size for size in shape)
        return specs

    return mock.patch.object(function_spec, "args_to_input_spec", describe_with_shapes)


def in_signature_order(function: Converted, arguments: Any, options: Any) -> list[Any]:
    """The leaves of a call's arguments, in the order that ``Shapes`` has."""
    spec = function._function._function_spec
    return list(paddle.utils.flatten(spec.unified_args_and_kwargs(arguments, dict(options))))


def intercept_calls(run: Callable[..., Any]) -> None:
    """``run`` gets a Converted, and the call's arguments and options."""
    hide_from_sot(__file__)
    call, run = program_translator.StaticFunction.__call__, untraced(run)

    @functools.wraps(call)
    def call_through(function: Any, *arguments: Any, **options: Any) -> Any:
        is_enabled = function._program_trans.enable_to_static and not function.is_property
        if _thread.graphs or not is_enabled or not paddle.in_dynamic_mode():
            return call(function, *arguments, **options)
        if _thread.stays_in_dygraph:
            return function.dygraph_function(*arguments, **options)
        return run(Converted(function, call), arguments, options)

    program_translator.StaticFunction.__call__ = call_through
    if HAS_PIR:
        _edit_new_programs()


def _edit_new_programs() -> None:
    from paddle.jit.dy2static import pir_partial_program

    layer = pir_partial_program.PartialProgramLayer
    if not all(hasattr(layer, name) for name in ("sot_call", "_create_program", "_set_grad_type")):
        warnings.warn(
            f"accelerate: this paddle_ext does not know how Paddle {paddle.__version__} builds its "
            "graphs, so to_static graphs get only the depthwise op; upgrade paddle_ext.",
            stacklevel=2,
        )
        return

    def following_grad_mode(run: Callable[..., Any]) -> Callable[..., Any]:
        """Paddle gives a graph a backward pass unless it is in ``eval()``. Dygraph ignores that."""

        @functools.wraps(run)
        def run_program(self: Any, *arguments: Any, **options: Any) -> Any:
            if _thread.graphs:
                self.training = paddle.is_grad_enabled()
            return run(self, *arguments, **options)

        return run_program

    create = layer._create_program

    @functools.wraps(create)
    def create_edited(self: Any, is_infer_mode: bool = False) -> Any:
        if not (graphs := _thread.graphs):
            return create(self, is_infer_mode)
        graphs.count += 1
        traced = self.origin_runnable_program  # the one that would be exported
        clone = traced.clone
        graphs.op_types.update(
            op.name().partition(".")[2] for op in traced.program.global_block().ops
        )

        def clone_and_edit() -> Any:
            graphs.edit((copy := clone()).program, not is_infer_mode)
            return copy

        def prepare_gradients(parameters: Any, program: Any) -> None:
            """Paddle's would drop the gradients that have been accumulated so far."""
            layer._set_grad_type(self, [p for p in parameters if p._grad_ivar() is None], program)

        with (
            mock.patch.object(traced, "clone", clone_and_edit),
            mock.patch.object(self, "_set_grad_type", prepare_gradients),
        ):
            return create(self, is_infer_mode)

    layer.__call__, layer.sot_call = map(following_grad_mode, (layer.__call__, layer.sot_call))
    layer._create_program = create_edited
