"""What answers a call of our predictor: a session, Paddle with our regions, or stock Paddle."""

from __future__ import annotations

import abc
import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._native.library import library, load_ops
from ..._paddle import configs
from ...runtime import Session
from .conversion import Converted
from .source import SourceModel

_OUR_ERROR = "network: "  # from kOp in custom_ops/ops/network/network_op.cc


class Content(NamedTuple):
    """What a handle holds."""

    array: Any  # or a list of strings
    lod: Sequence[Sequence[int]] = ()


class Refused(Exception):
    """Stock Paddle may take the call: its ops accept some inputs that a model does not declare."""


class Backend(abc.ABC):
    input_names: list[str]
    output_names: list[str]

    @abc.abstractmethod
    def run(self, inputs: Mapping[str, Content]) -> list[Content]: ...

    @abc.abstractmethod
    def clone(self) -> Backend: ...

    @abc.abstractmethod
    def shrink(self) -> None: ...


def run_in_paddle(predictor: Any, inputs: Mapping[str, Content]) -> list[Content]:
    for name, (array, lod) in inputs.items():
        handle = predictor.get_input_handle(name)
        handle.copy_from_cpu(array)
        handle.set_lod(lod)
    predictor.run()
    handles = map(predictor.get_output_handle, predictor.get_output_names())
    return [Content(handle.copy_to_cpu(), handle.lod()) for handle in handles]


class OnASession(Backend):
    def __init__(self, session: Session, threads: int) -> None:
        self._session, self._threads = session, threads
        self.input_names = [port.name for port in session.inputs]
        self.output_names = [port.name for port in session.outputs]

    def run(self, inputs: Mapping[str, Content]) -> list[Content]:
        for name, _, dtype in self._session.inputs:
            array, lod = inputs.get(name, (None, ()))
            # Tokenisers give int32 for int64. Of other dtypes, Paddle would give other results.
            usual = (dtype, np.dtype("int32") if dtype == "int64" else dtype)
            if lod or not isinstance(array, np.ndarray) or array.dtype not in usual:
                raise Refused
        try:
            arrays = {name: inputs[name].array for name in self.input_names}
            return list(map(Content, self._session.run(arrays, threads=self._threads)))
        except ValueError as error:
            raise Refused from error

    def clone(self) -> Backend:
        return self

    def shrink(self) -> None:
        self._session.release_scratch()


class InRegions(Backend):
    """Paddle's predictor, with the program's own config."""

    def __init__(self, model: Converted, source: SourceModel, threads: int) -> None:
        self._model, self._source, self._threads = model, source, threads
        load_ops()
        files = model.unpacked() if model.facts else source.files
        with files.linked() as folder:
            config = configs.like(source.config, folder / source.graph_name)
            self._predictor = configs.open_predictor(config)
        self.input_names = self._predictor.get_input_names()
        self.output_names = self._predictor.get_output_names()

    def run(self, inputs: Mapping[str, Content]) -> list[Content]:
        library().paddle_ext_want_threads(self._threads)
        try:
            return run_in_paddle(self._predictor, inputs)
        except ValueError as error:
            if _OUR_ERROR in str(error):
                raise Refused from error
            raise
        finally:
            library().paddle_ext_want_threads(0)

    def clone(self) -> Backend:
        """Paddle's own clone would read the files again, from a path that is gone."""
        return InRegions(self._model, self._source, self._threads)

    def shrink(self) -> None:
        self._predictor.try_shrink_memory()


class StandIn:
    """The stock predictor, which is opened only when it is first needed."""

    def __init__(self, source: SourceModel, is_reused: bool = True) -> None:
        """One that would carry a call's numbers into the next is not reused."""
        self._source, self._is_reused = source, is_reused
        self._predictor: Any = None

    def clone(self) -> StandIn:
        twin = copy.copy(self)
        twin._predictor = None
        return twin

    def predictor(self) -> Any:
        if self._predictor is None:
            self._predictor = self._open()
        return self._predictor

    def handle(self, name: str, is_input: bool) -> Any:
        predictor = self.predictor()
        return (predictor.get_input_handle if is_input else predictor.get_output_handle)(name)

    def keep(self) -> Any:
        """For a program that holds on to a part of the predictor."""
        self._is_reused = True
        return self.predictor()

    def run(self, inputs: Mapping[str, Content]) -> list[Content]:
        return run_in_paddle(self.predictor() if self._is_reused else self._open(), inputs)

    def _open(self) -> Any:
        source = self._source
        if not source.is_unchanged():
            raise ValueError(
                f"optimize_predictors: this call needs stock Paddle, but "
                f"{source.config.prog_file()} has been overwritten; create the predictor again."
            )
        if source.holds_our_ops():
            load_ops()
        with source.files.linked() as folder:
            graph = folder / source.graph_name
            try:
                return configs.open_predictor(
                    configs.without_folding(configs.like(source.config, graph))
                )
            except Exception:  # Paddle 3.3 refuses PaddleDetection's own config, for one
                return configs.open_predictor(configs.plain(graph))
