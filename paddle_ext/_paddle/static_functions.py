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

from . import unused_outputs
from .diverting import hide_from_sot
from .modes import HAS_PIR
from .python_state import variables_of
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
        self.dygraph_function = function.dygraph_function
        self.has_input_spec = function._input_spec is not None
        self.notes: dict[str, Any] = vars(function).setdefault("_paddle_ext_notes", {})

    @property
    def name(self) -> str:
        owner = getattr(function := self.dygraph_function, "__self__", None)
        return f"{type(owner).__name__}.{function.__name__}" if owner else str(function.__name__)

    def layers_in_reach(self, arguments: Any) -> list[Any]:
        """Its own layer. A plain function has those that it names or is given."""
        function = self.dygraph_function
        if inspect.ismethod(function):
            return [function.__self__]
        named = variables_of(function) if inspect.isfunction(function) else {}
        held = [*paddle.utils.flatten(arguments), *named.values()]
        held += [x for each in held if isinstance(each, (list, tuple)) for x in each]
        held += [x for each in held if isinstance(each, dict) for x in each.values()]
        return [x for x in held if isinstance(x, paddle.nn.Layer)]

    def in_dygraph(self, *arguments: Any, **options: Any) -> Any:
        """So do the converted functions that it calls."""
        with _setting("stays_in_dygraph", True):
            return self.dygraph_function(*arguments, **options)

    def note_for_export(self, arguments: Any, options: dict[str, Any]) -> None:
        """Without a spec, ``paddle.jit.save`` exports the latest call, however that has run."""
        spec = self._function._function_spec
        specs = spec.args_to_input_spec(*spec.unified_args_and_kwargs(arguments, dict(options)))
        if self.is_full_graph:
            self.notes["latest_call"] = specs
        else:
            self._function.last_call_input_spec = specs[0]

    def as_paddle_would(self, *arguments: Any, **options: Any) -> Any:
        if self.notes:  # it has had graphs of ours
            self.notes.clear()
            self._function._program_cache = program_translator.ProgramCache()
        return self._call(self._function, *arguments, **options)

    def in_graphs(
        self, graphs: Graphs, shapes: Shapes | None, /, *arguments: Any, **options: Any
    ) -> Any:
        """A full graph is traced for ``shapes``, if they are given."""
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
    _export_latest_calls()
    if HAS_PIR:
        _edit_new_programs()


def _export_latest_calls() -> None:
    owner = program_translator.ASTStaticFunction
    find = owner.concrete_program_specify_input_spec

    @functools.wraps(find)
    def trace_then_find(self: Any, input_spec: Any = None, *rest: Any, **options: Any) -> Any:
        notes = vars(self).get("_paddle_ext_notes", {})
        if input_spec is None and (latest := notes.pop("latest_call", None)):
            self._program_cache = program_translator.ProgramCache()
            self.get_concrete_program(*latest[0], **latest[1], is_train=self._is_train_mode())
        return find(self, input_spec, *rest, **options)

    owner.concrete_program_specify_input_spec = trace_then_find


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

    def watching_heads(restore: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(restore)
        def watch_then_restore(self: Any, outputs: Sequence[Any]) -> Any:
            if heads := vars(self).get("_paddle_ext_heads"):
                unused_outputs.watch(outputs, heads)
            return restore(self, outputs)

        return watch_then_restore

    create = layer._create_program

    @functools.wraps(create)
    def create_edited(self: Any, is_infer_mode: bool = False) -> Any:
        if not (graphs := _thread.graphs):
            return create(self, is_infer_mode)
        graphs.count += 1
        traced = self.origin_runnable_program  # the one that would be exported
        clone = traced.clone
        if not is_infer_mode:
            self._outputs._paddle_ext_heads = unused_outputs.heads_of(traced, self._params)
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
    nest = pir_partial_program.NestSequence
    nest.restore, nest.quick_restore = map(watching_heads, (nest.restore, nest.quick_restore))
