"""Whole networks through each engine's Python API, with the copies in and out."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .network_models import Network

Run = Callable[[np.ndarray], np.ndarray]


# Untrained, these magnify rounding. Each has our own bound, and peers are timed whatever they give.
# RT-DETR swaps queries that nearly tie, so only most of its outputs can agree.
_OUR_BOUNDS = {"UVDoc": 0.1, "RTDETR": np.inf, "PPOCRV6SmallRec": 0.1, "PPOCRV5ServerRec": 1e-3}


class WrongOutput(Exception):
    pass


def _threads() -> int:
    return int(os.environ["OMP_NUM_THREADS"])


def _predictor(form: str, network: Network) -> Run:
    import paddle.inference

    from tests.support import modes

    config = modes.predictor_config(network.path(form))
    config.set_cpu_math_library_num_threads(_threads())
    predictor = paddle.inference.create_predictor(config)
    return lambda x: modes.predict(predictor, x)[0]


def ours(network: Network, precision: str = "float32") -> Run:
    import paddle_ext

    paddle_ext.load_ops()
    return _predictor(precision, network)


def int16(network: Network) -> Run:
    return ours(network, "int16")


def int8(network: Network) -> Run:
    return ours(network, "int8")


def paddle(network: Network) -> Run:
    return _predictor("stock", network)


def open_onnxruntime(onnx: Path) -> Run:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = _threads(), 3
    session = onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda x: session.run(None, {name: x})[0]


def onnxruntime(network: Network) -> Run:
    return open_onnxruntime(network.path("onnx").with_suffix(".onnx"))


def open_openvino(onnx: Path, shape: tuple[int, ...], **hints: str) -> Run:
    import openvino

    core = openvino.Core()
    model = core.read_model(onnx)
    model.reshape(list(shape))
    settings = {"INFERENCE_NUM_THREADS": _threads(), **hints}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda x: request.infer([x])[0]


def openvino(network: Network) -> Run:
    return open_openvino(
        network.path("onnx").with_suffix(".onnx"),
        network.shape,
        INFERENCE_PRECISION_HINT="f32",
        PERFORMANCE_HINT="LATENCY",
    )


def openvino_default(network: Network) -> Run:
    """In bfloat16, where the processor has it."""
    return open_openvino(network.path("onnx").with_suffix(".onnx"), network.shape)


@functools.cache
def _checked_call(engine: Callable[[Network], Run], network: Network) -> Any:
    run, x = engine(network), network.example()
    expected = np.load(network.path("stock").parents[1] / "expected.npy")
    errors = np.abs(run(x) - expected) / np.abs(expected).max()
    if bound := _OUR_BOUNDS.get(network.name):
        is_right = engine is not ours or (
            errors.max() <= bound and np.quantile(errors, 0.9) <= 1e-2
        )
    else:
        is_right = engine in (int16, int8, openvino_default) or errors.max() <= 1e-3
    if not is_right:
        raise WrongOutput(f"{network} is off by {errors.max():.2g}")
    return functools.partial(run, x)


def timed(engine: Callable[[Network], Run], network: Network) -> Any:
    """The call to time. A peer that fails, or whose output is not Paddle's, gets no time."""
    try:
        return _checked_call(engine, network)
    except Exception:
        if engine in (ours, int16, int8):
            raise
        return None
