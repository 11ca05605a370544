"""One way of calling a Layer, as the files of a converted model and what runs them."""

from __future__ import annotations

import functools
import mmap
import pickle
import tempfile
from collections.abc import Sequence
from typing import IO, Any

from paddle.utils import flatten

from ..._native.library import load_ops
from ..._paddle import Array, exporting
from .calls import Call, Hole, filled
from .runners import WHOLE, InAPredictor, OnASession
from .shells import closed


def _read(store: IO[bytes]) -> dict[str, bytes]:
    # Not by read, since forked workers share the file's position.
    with mmap.mmap(store.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return pickle.loads(content)  # type: ignore[no-any-return]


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
        self._kind: Any = OnASession if WHOLE in files else InAPredictor
        self._runner: Any = None
        self._layer: Any = None

    def __del__(self) -> None:
        self._store.close()

    def __reduce__(self) -> tuple[Any, ...]:
        state = (self.outputs, self.seconds, self.is_checked, self.example)
        return Trace, (self.call, _read(self._store), *state)

    def open(self) -> Any:
        if self._runner is None:
            self._runner = self._kind(functools.partial(_read, self._store))
        return self._runner

    def results(self, tensors: Sequence[Any]) -> list[Any]:
        return list(self.open().results(tensors)[: self._output_count])

    def run(self, tensors: Sequence[Any]) -> Any:
        return closed(filled(self.outputs, self.results(tensors)))

    def add_to_graph(self, values: Sequence[Any], owner: Any) -> Any:
        """``owner`` is the Layer among whose state ``paddle.jit.save`` will seek the weights."""
        if self._layer is None:
            load_ops()
            self._layer = self.open().layer_to_export()
        owner.add_sublayer(f"graph_{id(self)}", self._layer)
        results = flatten(exporting.call_while_exporting(self._layer, values))
        return closed(filled(self.outputs, results))
