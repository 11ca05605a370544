"""Exports and optimises one way of calling a Layer, and compares the result with the Layer.

All of it happens in a forked child. An export can abort or hang, switches Paddle's mode for the
whole process and leaves its values in the model; and a probe may change the model's state.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import tempfile
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle.nn.initializer import Constant
from paddle.static import InputSpec
from paddle.utils import flatten

from ... import _paddle
from ..._ir.lowering import MOST_VALUES
from ..._native.library import load_ops
from ..._paddle import Array, exporting, to_numpy
from ..._paddle.saved_models import SavedModel
from .. import model_file
from ..comparison import disagreement
from ..files import find_graph
from ..isolation import MOST_SECONDS, Failed, allow_seconds, isolated, one_line
from ..precision.calibration import calibrate
from ..precision.choice import Choice
from ..saved import drafting
from . import probing, shells
from .calls import Call, Hole, hollowed, is_tensor_like
from .runners import WHOLE
from .size_arithmetic import rounds_a_size
from .trace import Trace

_CALLBACK = b"paddle_ext_py_func_"


class BadExample(Exception):
    """The model itself fails on the caller's input."""


class _SessionFails(Exception):
    pass


class _Export(NamedTuple):
    files: dict[str, bytes]
    exact_files: dict[str, bytes]  # in float32, which is what is compared with the model
    outputs: Any  # their structure
    seconds: float
    probes: int = 0  # on which it agreed with the model


class _WithFlatTensors(paddle.nn.Layer):
    """The model as a function from one list of tensors to another. It notes its outputs' form."""

    def __init__(self, model: paddle.nn.Layer, call: Call) -> None:
        super().__init__()
        self.model, self.call = model, call
        needs_one = exporting.PREDICTOR_NEEDS_A_PARAMETER
        self.one = self.create_parameter([], default_initializer=Constant(1)) if needs_one else None
        self.eval()

    def forward(self, tensors: list[Any]) -> list[Any]:
        return _pack(self, self.call.apply(self.model, tensors))  # type: ignore[no-any-return]


@paddle.jit.not_to_static
def _pack(layer: _WithFlatTensors, outputs: Any) -> list[Any]:
    layer.outputs = hollowed(outputs := shells.opened(outputs))
    # Exporting would merge an output that comes twice, or that is an input.
    results = [paddle.assign(y) for y in flatten(outputs) if is_tensor_like(y)]
    if layer.one is not None:
        results.append(paddle.assign(layer.one))  # a last output, which Trace leaves out
    return results


@contextlib.contextmanager
def stock_export(model: paddle.nn.Layer, call: Call) -> Iterator[tuple[Path, Any]]:
    """Yields the graph file of Paddle's export, and the structure of the outputs."""
    flat = _WithFlatTensors(model, call)
    specs = [InputSpec(x.shape, x.dtype, f"input_{i}", True) for i, x in enumerate(call.slots)]
    with tempfile.TemporaryDirectory() as folder:
        with (
            _paddle.BUILDING_A_GRAPH,
            warnings.catch_warnings(),
            exporting.keeping_in_place_statements(),
            exporting.dividing_as_dygraph_does(),
        ):
            warnings.simplefilter("ignore")  # Paddle's advice is about files that nobody sees
            paddle.jit.save(flat, f"{folder}/model", [specs], skip_prune_program=True)
        yield find_graph(Path(folder)), flat.outputs


def _optimised_files(graph: Path, choice: Choice) -> dict[str, bytes]:
    with (
        tempfile.TemporaryDirectory() as folder,
        drafting(graph, folder, lambda _: choice) as draft,
    ):
        return {path.name: path.read_bytes() for path in draft.optimised.parent.glob("model.*")}


def _whole_files(graph: Path, choice: Choice, call: Call, outputs: Any) -> dict[str, bytes]:
    inputs, count = [f"input_{i}" for i in range(len(call.slots))], flatten(outputs).count(Hole)
    if not 0 < count <= MOST_VALUES >= len(inputs):  # or it could not be exported as one op
        raise model_file.NotWhole
    renaming = model_file.Renaming(dict(zip(inputs, inputs)), list(map(str, range(count))))
    model_file.write(graph, file := graph.with_name(WHOLE), choice, renaming)
    return {WHOLE: file.read_bytes()}


def _export(model: paddle.nn.Layer, call: Call, choice: Choice, tries_whole: bool) -> _Export:
    start = time.monotonic()
    with stock_export(model, call) as (graph, outputs):
        if call.is_open() and rounds_a_size(SavedModel(graph).graph.blocks):
            raise Failed("a graph would round a size that varies otherwise than Python does")

        def files_for(precision: Choice) -> dict[str, bytes]:
            if tries_whole:
                with contextlib.suppress(model_file.NotWhole):
                    return _whole_files(graph, precision, call, outputs)
            return _optimised_files(graph, precision)

        exact = files_for(Choice())
        files = exact if choice.precision == "float32" else files_for(choice)
    return _Export(files, exact, outputs, time.monotonic() - start)


def calibrated(model: paddle.nn.Layer, samples: Sequence[inspect.BoundArguments]) -> Choice:
    """On all samples if one export takes them all, and otherwise on those like the first."""
    calls = list(map(Call, samples))
    if not calls[0].slots or any(call.form != calls[0].form for call in calls):
        raise ValueError(
            "optimize: the samples must hold tensors or arrays, and differ only in their sizes, "
            f"got {list(dict.fromkeys(map(str, calls)))[:3]}."
        )
    arrays = [
        [
            x if isinstance(x, np.ndarray) else to_numpy(x)
            for x in flatten(dict(s.arguments))
            if is_tensor_like(x)
        ]
        for s in samples
    ]

    def through(wide: Call) -> Choice:
        paddle.disable_static()
        runs = [
            {f"input_{i}": x for i, x in enumerate(own)}
            for call, own in zip(calls, arrays)
            if wide.covers(call)
        ]
        probing.probe(model, calls[0], arrays[0])  # its own error is the clearest
        with stock_export(model, wide) as (graph, _):
            return calibrate(graph, runs)

    load_ops()
    try:
        if (wide := functools.reduce(Call.joined, calls)).is_open():
            with contextlib.suppress(Failed):
                return isolated(lambda: through(wide))
        return isolated(lambda: through(calls[0]))
    except Failed as failure:
        raise ValueError(f"optimize: int8 cannot use the samples ({calls[0]}): {failure}") from None


def _probes(
    model: paddle.nn.Layer, call: Call, example: Sequence[Array] | None, earlier: Trace | None
) -> list[probing.Probe]:
    probes = probing.at_other_sizes(model, call) if call.is_open() or example is None else []
    if earlier and example is not None:  # the model is then known to keep no state
        for inputs in (example, earlier.example or example):
            noisy = (probing.with_noise(inputs, is_signed) for is_signed in (True, False))
            found = probing.try_made_up(model, call, *noisy)
            probes.append(found or probing.probe(model, call, inputs))
        return probes
    if example is None:
        return probes and probes + probing.refuse_state(model, call, probes[0].inputs)[1:]
    is_finite = all(np.isfinite(x).all() for x in example)
    return probes + probing.refuse_state(
        model, call, example if is_finite else probing.with_noise(example)
    )


def _compare(model: paddle.nn.Layer, trace: Trace, probe: probing.Probe) -> None:
    tensors = probing.as_tensors(trace.call, probe.inputs)
    results = [to_numpy(y) for y in trace.results(tensors)]
    complaint = disagreement(
        lambda inputs: probing.probe(model, trace.call, inputs).outputs,
        probe.inputs,
        probe.outputs,
        results,
    )
    if complaint or trace.outputs != probe.structure:
        shapes = [list(x.shape) for x in probe.inputs]
        raise Failed(
            f"its export differs from it on inputs of shapes {shapes}: "
            f"{complaint or 'the outputs that are not tensors differ'}. Look for a write to a "
            "view, and for Python code that reads a tensor's size or numbers"
        )


def _checked_export(
    model: paddle.nn.Layer,
    call: Call,
    choice: Choice,
    example: Sequence[Array] | None,
    earlier: Trace | None,
) -> _Export | None:
    paddle.disable_static()
    try:
        probes = _probes(model, call, example, earlier)
        if probes and not earlier:
            probes += probing.probe_rare_writes(model, call, probes[-1].inputs)
        probes += probing.with_other_integers(model, call, probes[-1].inputs) if probes else []
    except Failed:
        raise
    except Exception:
        return None
    seconds = 10 + 10 * earlier.seconds if earlier else MOST_SECONDS
    try:
        return _compared(model, call, choice, probes, seconds, tries_whole=True)
    except _SessionFails:  # as when a squeeze leaves an axis that the export expects to go
        return _compared(model, call, choice, probes, seconds, tries_whole=False)


def _compared(
    model: paddle.nn.Layer,
    call: Call,
    choice: Choice,
    probes: list[probing.Probe],
    seconds: float,
    tries_whole: bool,
) -> _Export:
    allow_seconds(seconds)
    try:
        with exporting.noticing_open_sizes() as culprits:
            export = _export(model, call, choice, tries_whole)
    except Failed:
        raise
    except Exception as error:
        raise Failed(f"paddle.jit.save cannot export it ({one_line(error)})") from None
    if culprits and call.is_open():
        raise Failed(f"{culprits[0]} uses a size that varies as a plain number")
    allow_seconds(MOST_SECONDS)
    trace = Trace(call, export.exact_files, export.outputs)
    for probe in probes + probes[:1]:  # the first again, after whatever the others have left
        try:
            _compare(model, trace, probe)
        except ValueError as error:
            if WHOLE in export.files:
                raise _SessionFails from error
            raise
    return export._replace(exact_files={}, probes=len(probes))


def trace(
    model: paddle.nn.Layer,
    call: Call,
    choice: Choice,
    example: Sequence[Array] | None = None,
    earlier: Trace | None = None,
) -> Trace:
    """Raises Failed, with the cause, unless the trace does what the model does.

    ``example`` holds the caller's tensors. ``earlier`` is a trace whose sizes this one also takes.
    """
    load_ops()
    export = isolated(lambda: _checked_export(model, call, choice, example, earlier))
    if export is None:
        raise BadExample
    if any(_CALLBACK in content for content in export.files.values()):
        # Only a process that has traced a py_func can find its function.
        export = export._replace(files=_export(model, call, choice, tries_whole=False).files)
    return Trace(call, export.files, export.outputs, export.seconds, export.probes > 0, example)
