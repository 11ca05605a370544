"""Node targets that run Paddle: a saved model, and a custom op compiled from a workspace."""

from __future__ import annotations

import functools
import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import paddle
import paddle.inference

from ... import _paddle
from ..._native import build
from ..._native.library import load_ops, paddle_host
from ..._native.settings import get_num_threads
from ..._paddle import configs, predictor_io, to_numpy
from ..._paddle.export_bugs import outputs_that_lost_an_addition
from ...inference.predictors.interception import on_a_session
from .._errors import DfException
from .._values import as_array

_CANN_HEADER = re.compile(rb'#\s*include\s*[<"](flow_func/|meta_flow_func|meta_multi_func)')
_REGISTRATION = re.compile(rb"PD_BUILD_OP\s*\(\s*(\w+)")

_lock = threading.Lock()
_registered_libraries: set[Path] = set()


class Preopened:
    """An opener that first hands out the target that was opened for checking."""

    def __init__(self, open_target: Callable[[], Any], target: Any) -> None:
        self._open_target = open_target
        self._spare = {os.getpid(): target}  # a predictor's threads do not survive a fork

    def __call__(self) -> Any:
        return self._spare.pop(os.getpid(), None) or self._open_target()

    def __reduce__(self) -> tuple[Any, ...]:
        self._spare.clear()  # the node runs on a worker, which opens its own
        return functools.partial, (self._open_target,)


def _one_or_many(arrays: list[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 else arrays


def _open_predictor(graph: Path) -> Any:
    text, config = graph.read_bytes(), configs.default(graph)
    if b"paddle_ext_" in text:
        load_ops()
    if b"paddle_ext_py_func" in text:
        # Or a callback on parameters runs once, at loading; on Paddle 3.0 it hangs there.
        configs.without_folding(config)
    elif b"paddle_ext_network" not in text and (whole := on_a_session(config, get_num_threads())):
        return whole
    return paddle.inference.create_predictor(config)


class SavedModel:
    def __init__(self, graph: Path, input_names: Sequence[str]) -> None:
        self._predictor = _open_predictor(graph)
        own_names = self._predictor.get_input_names()
        if input_names and sorted(input_names) != sorted(own_names):
            raise DfException(
                f"input_data_names must name each of {own_names} once, got {list(input_names)}."
            )
        dtypes = predictor_io.input_dtypes(graph)
        self._input_dtypes = {name: dtypes[name] for name in input_names or own_names}
        self._output_names = self._predictor.get_output_names()
        if lost := outputs_that_lost_an_addition(graph):
            raise DfException(
                f"Paddle saved its outputs {lost} without the constant that is added to them; "
                "return paddle.assign(x + 1) in place of x + 1, and save the model again."
            )
        self.input_num, self.output_num = len(own_names), len(self._output_names)

    def __call__(self, *inputs: Any) -> Any:
        predictor, borrowed = self._predictor, []
        for (name, dtype), value in zip(self._input_dtypes.items(), inputs):
            array = _as_declared(name, dtype, as_array(value))
            borrowed.append(
                predictor_io.write_input(predictor.get_input_handle(name), array, dtype)
            )
        predictor.run()
        handles = map(predictor.get_output_handle, self._output_names)
        return _one_or_many([predictor_io.read_output(handle) for handle in handles])


def _as_declared(name: str, dtype: str, array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """The predictor checks no dtype: a kernel may take the bytes for those it expects."""
    if array.dtype.name == dtype:
        return array
    if array.dtype.kind in "biuf":
        with np.errstate(invalid="ignore"):
            cast = array.astype("float32" if dtype == "bfloat16" else dtype)
        if cast.dtype.kind in "fc" or np.array_equal(cast, array):
            return cast
    raise TypeError(
        f"the model's input {name!r} must be {dtype}, got {array.dtype} values that {dtype} cannot "
        "hold; convert them before this node."
    )


class CustomOp:
    def __init__(self, workspace: Path, op: str, attributes: Mapping[str, Any]) -> None:
        _register(workspace, op)
        inputs, names, outputs = _paddle.op_schema(op)
        if set(names) != set(attributes):
            raise DfException(
                f"{op} takes the attributes {names}, got {list(attributes)}; give each with "
                "set_init_param."
            )
        self._op, self._attributes = op, [attributes[name] for name in names]
        self.input_num, self.output_num = len(inputs), len(outputs)

    def __call__(self, *inputs: Any) -> Any:
        tensors = [_paddle.EagerTensor(np.asarray(x, order="C"), paddle.CPUPlace()) for x in inputs]
        return _one_or_many(
            [to_numpy(y) for y in _paddle.run_eager_op(self._op, *tensors, *self._attributes)]
        )


def _register(workspace: Path, op: str) -> None:
    ops: set[str] = set()
    sources = build.read_sources(workspace)
    for path, source in sources.items():
        if _CANN_HEADER.search(source):
            raise DfException(
                f"{workspace / path} is written against CANN's UDF headers, which need Ascend's "
                "runtime; rewrite it as a Paddle custom op (PD_BUILD_OP) or a Python function."
            )
        ops.update(name.decode() for name in _REGISTRATION.findall(source))
    if op not in ops:
        raise DfException(
            f"{workspace} has no PD_BUILD_OP({op}); its sources register {sorted(ops)}."
        )
    try:
        library = build.build(f"udf_{min(ops)}_ops", sources, ["-O2", "-g0"], host=paddle_host())
    except build.BuildError as error:
        raise DfException(str(error)) from error
    with _lock:
        if library in _registered_libraries:
            return
        if taken := sorted(filter(_paddle.op_exists, ops)):  # registering it again would abort
            raise DfException(
                f"{workspace} registers {taken}, which this process already has; rename the op, or "
                "restart Python after changing it."
            )
        _paddle.register_ops(library)
        _paddle.refresh_legacy_op_table()
        _registered_libraries.add(library)
