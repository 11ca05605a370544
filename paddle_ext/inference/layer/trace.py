"""One way of calling a Layer, as the files of an optimised model and a predictor of them.

A predictor, unlike what ``paddle.jit.load`` makes, has no threads, leaves Paddle's mode alone and
survives a fork.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from paddle.utils import flatten

from ..._native.library import library, load_ops
from ..._native.settings import get_num_threads
from ..._paddle import Array, configs, exporting, predictors
from ..files import find_graph
from .calls import Call, Hole, filled
from .shells import closed

# Paddle 3.0 waits for a predictor's threads as it frees one, and a forked child has none of them.
_inherited: list[Any] = []


class Trace:
    """Its caller sees to it that one thread uses it at a time."""

    def __init__(
        self,
        call: Call,
        files: dict[str, bytes],
        outputs: Any,
        seconds: float = 0,
        is_checked: bool = False,
        example: Sequence[Array] | None = None,
    ) -> None:
        """``outputs`` is their structure, and ``seconds`` how long the export took."""
        self.call, self.outputs, self.seconds = call, outputs, seconds
        self.is_checked, self.example = is_checked, example
        # Kept for pickles and exports: on disk, with no name by which anyone could delete it.
        self._store = tempfile.TemporaryFile()  # noqa: SIM115
        pickle.dump(files, self._store)
        self._store.flush()
        self._output_count = sum(y is Hole for y in flatten(outputs))
        self._predictor: Any = None
        self._threads = self._process = 0  # of the predictor
        self._layer: Any = None

    def __del__(self) -> None:
        self._store.close()
        self._let_go()

    def _let_go(self) -> None:
        if self._predictor is not None and self._process != os.getpid():
            _inherited.append(self._predictor)

    def __reduce__(self) -> tuple[Any, ...]:
        state = (self.outputs, self.seconds, self.is_checked, self.example)
        return Trace, (self.call, self._files(), *state)

    def _files(self) -> dict[str, bytes]:
        # Not by read, since forked workers share the file's position.
        with mmap.mmap(self._store.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return pickle.loads(content)  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def _on_disk(self) -> Iterator[Path]:
        load_ops()
        with tempfile.TemporaryDirectory() as folder:
            for name, content in self._files().items():
                Path(folder, name).write_bytes(content)
            yield find_graph(Path(folder))

    def open(self) -> None:
        """Opens the predictor, and again if Paddle's thread count changes, as it does in a fork."""
        if self._threads != (threads := predictors.usable_threads(get_num_threads())):
            with self._on_disk() as graph:
                predictor = predictors.open_predictor(configs.plain(graph, threads))
            library().paddle_ext_forget_threads_at_forks()  # a worker may open another
            self._let_go()
            self._predictor, self._threads, self._process = predictor, threads, os.getpid()

    def results(self, tensors: Sequence[Any]) -> list[Any]:
        self.open()
        paddles_threads = getattr(library(), "omp_get_max_threads", lambda: 1)()  # none on ARM
        found = predictors.run_on_tensors(self._predictor, tensors, paddles_threads)
        return found[: self._output_count]

    def run(self, tensors: Sequence[Any]) -> Any:
        return closed(filled(self.outputs, self.results(tensors)))

    def add_to_graph(self, values: Sequence[Any], owner: Any) -> Any:
        """``owner`` is the Layer among whose state ``paddle.jit.save`` will seek the weights."""
        if self._layer is None:
            with self._on_disk() as graph:
                self._layer = exporting.load_while_exporting(str(graph.with_suffix("")))
        owner.add_sublayer(f"graph_{id(self)}", self._layer)
        results = flatten(exporting.call_while_exporting(self._layer, values))
        return closed(filled(self.outputs, results))
