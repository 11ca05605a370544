"""Runs the files of a trace, and adds them to a graph that is being exported.

A whole model is one exported file, which a session serves. Any other is an optimised model, in a
predictor: unlike what ``paddle.jit.load`` makes, that leaves Paddle's mode alone and survives a
fork.
"""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import paddle

from ..._ir.cutting import declaration
from ..._ir.lowering import OP_PREFIX
from ..._native.library import library, load_ops
from ..._native.op import Op
from ..._native.settings import get_num_threads
from ..._paddle import EagerTensor, configs, exporting, predictors, to_numpy
from ..._paddle.graph import Value
from ...runtime import Session
from .. import model_file
from ..files import find_graph

WHOLE = "model.pext"

Files = Callable[[], Mapping[str, bytes]]

# Paddle 3.0 waits for a predictor's threads as it frees one, and a forked child has none of them.
_inherited: list[Any] = []


class OnASession:
    def __init__(self, files: Files) -> None:
        self._files, self._session = files, Session(files()[WHOLE], threads=1)

    def results(self, tensors: Sequence[Any]) -> list[Any]:
        library().paddle_ext_make_room_for(threads := get_num_threads())
        inputs = {port.name: to_numpy(x) for port, x in zip(self._session.inputs, tensors)}
        arrays = self._session.run(inputs, threads=threads)
        return [EagerTensor(array, paddle.CPUPlace()) for array in arrays]

    def layer_to_export(self) -> Any:
        outputs = [Value(port.shape, port.dtype.name, None) for port in self._session.outputs]
        with exporting.in_dygraph_for_a_moment():
            return _Network(*model_file.graph_in(self._files()[WHOLE]), outputs)


class _Network(paddle.nn.Layer):
    """The whole model as one op."""

    def __init__(self, text: str, weights: Any, outputs: Sequence[Value]) -> None:
        super().__init__()
        self._attributes, self._count = (
            {"graph": text, "outputs": declaration(outputs)},
            len(outputs),
        )
        self.weights = self.create_parameter(
            [weights.size], dtype="float32", default_initializer=paddle.nn.initializer.Constant()
        )
        self.weights.set_value(weights)
        self.weights.stop_gradient = True

    @paddle.jit.not_to_static
    def forward(self, *inputs: Any) -> Any:
        op = Op(f"{OP_PREFIX}{len(inputs)}_{self._count}")
        return op.run([self.weights, *inputs], self._attributes)


class InAPredictor:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._predictor: Any = None
        self._threads = self._process = 0  # of the predictor
        self._open()

    def __del__(self) -> None:
        self._let_go()

    def _let_go(self) -> None:
        if self._predictor is not None and self._process != os.getpid():
            _inherited.append(self._predictor)

    @contextlib.contextmanager
    def _on_disk(self) -> Iterator[Path]:
        load_ops()
        with tempfile.TemporaryDirectory() as folder:
            for name, content in self._files().items():
                Path(folder, name).write_bytes(content)
            yield find_graph(Path(folder))

    def _open(self) -> None:
        """Opens the predictor, and again if Paddle's thread count changes, as it does in a fork."""
        if self._threads != (threads := predictors.usable_threads(get_num_threads())):
            with self._on_disk() as graph:
                predictor = configs.open_predictor(configs.plain(graph, threads))
            library().paddle_ext_forget_threads_at_forks()  # a worker may open another
            self._let_go()
            self._predictor, self._threads, self._process = predictor, threads, os.getpid()

    def results(self, tensors: Sequence[Any]) -> list[Any]:
        self._open()
        paddles_threads = getattr(library(), "omp_get_max_threads", lambda: 1)()  # none on ARM
        return predictors.run_on_tensors(self._predictor, tensors, paddles_threads)

    def layer_to_export(self) -> Any:
        with self._on_disk() as graph:
            return exporting.load_while_exporting(str(graph.with_suffix("")))
