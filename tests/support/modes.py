"""Runs one function in each of Paddle's execution modes."""

import contextlib
import itertools
import os
import tempfile
import types
from unittest import mock

import numpy as np
import paddle
import paddle.inference

from paddle_ext import _paddle
from paddle_ext._native.op import Op

HAS_PIR = _paddle.HAS_PIR
STATIC = ["pir", "legacy"] if HAS_PIR else ["legacy"]
PICKLES_LAYERS = "__reduce_ex__" in vars(paddle.Tensor)
DEFAULT_IR = STATIC[0]
ALL = ["dygraph", *STATIC, "to_static", "sot"]

_serial = itertools.count()
# Paddle keeps pointers into programs that it frees, and a later graph at the same address crashes:
# a backward program's arguments wait among its garbage, and a failed trace's parameters stay filed
# under the program's id. So these programs outlive all tests.
_never_freed = []


@contextlib.contextmanager
def program(mode):
    """Yields fresh main and startup programs, made current under the given IR."""
    with contextlib.ExitStack() as stack:
        if mode == "legacy" and HAS_PIR:
            stack.enter_context(paddle.pir_utils.OldIrGuard())
        else:
            paddle.enable_static()
            stack.callback(paddle.disable_static)
        stack.enter_context(paddle.utils.unique_name.guard())
        stack.enter_context(paddle.static.scope_guard(paddle.static.Scope()))
        main, startup = paddle.static.Program(), paddle.static.Program()
        stack.enter_context(paddle.static.program_guard(main, startup))
        yield main, startup


def run(mode, function, *arrays, upstream=None, dynamic=False):
    """Returns function(*arrays) as a list of arrays; then, with `upstream`, the gradients.

    `upstream` is the gradient of the first output. `dynamic` hides every size from a graph.
    """
    if mode in STATIC:
        return _run_static(mode, function, arrays, upstream, dynamic)
    inputs = [paddle.to_tensor(array, stop_gradient=upstream is None) for array in arrays]
    if mode == "dygraph":
        outputs = _listed(function(*inputs))
    else:
        specs = [paddle.static.InputSpec([None] * a.ndim, a.dtype) for a in arrays]
        outputs = _run_converted(mode, function, inputs, specs if dynamic else None)
    assert {str(output.place) for output in outputs} == {str(inputs[0].place)}
    results = [output.numpy() for output in outputs]
    if upstream is None:
        return results
    outputs[0].backward(paddle.to_tensor(upstream))
    return results + [tensor.grad.numpy() for tensor in inputs]


def _listed(outputs):
    return list(outputs) if isinstance(outputs, (list, tuple)) else [outputs]


def _run_converted(mode, function, inputs, specs):
    def one(a):
        return function(a)

    def two(a, b):
        return function(a, b)

    def three(a, b, c):
        return function(a, b, c)

    # Paddle caches by code object, and would answer with the graph of another test's closure.
    call = [one, two, three][len(inputs) - 1]
    code = call.__code__.replace(co_consts=(*call.__code__.co_consts, next(_serial)))
    call = types.FunctionType(code, call.__globals__, closure=call.__closure__)
    if not HAS_PIR and mode == "to_static":  # Paddle 2.6 cannot convert a closure, only trace it
        paddle.jit.not_to_static(call)
    converted = paddle.jit.to_static(
        call, input_spec=specs if mode == "to_static" else None, full_graph=mode == "to_static"
    )
    _never_freed.append(converted)
    with (
        mock.patch.object(_paddle, "run_eager_op", wraps=_paddle.run_eager_op) as eager,
        mock.patch.object(Op, "run_directly", lambda *_: []),  # or it would go unseen
    ):
        try:
            outputs = _listed(converted(*inputs))
        except Exception as error:
            _never_freed.append(error)  # only its frames hold the unfinished program
            raise
    is_empty = any(0 in tensor.shape for tensor in inputs)  # SOT never captures these
    assert is_empty or (mode == "sot" and not HAS_PIR) or not eager.called, (
        "the op ran eagerly instead of in a graph"
    )
    return outputs


def _run_static(mode, function, arrays, upstream, dynamic):
    place = paddle.get_device()
    with program(mode) as (main, startup):
        feed = {f"input{i}": array for i, array in enumerate(arrays)}
        inputs = [
            paddle.static.data(name, [-1] * array.ndim if dynamic else array.shape, array.dtype)
            for name, array in feed.items()
        ]
        for variable in inputs:
            variable.stop_gradient = upstream is None
        fetch = _listed(function(*inputs))
        if upstream is not None:
            feed["upstream"] = upstream
            seed = paddle.static.data("upstream", fetch[0].shape, upstream.dtype)
            fetch += paddle.static.gradients([fetch[0]], inputs, [seed])
        executor = paddle.static.Executor(place)
        executor.run(startup)
        return [np.asarray(result) for result in executor.run(main, feed=feed, fetch_list=fetch)]


def predictor_config(prefix):
    graph = next(path for path in (f"{prefix}.json", f"{prefix}.pdmodel") if os.path.exists(path))
    config = paddle.inference.Config(
        graph, f"{prefix}.pdiparams" if os.path.exists(f"{prefix}.pdiparams") else ""
    )
    config.disable_glog_info()
    return config


def open_predictor(prefix):
    """The inference predictor, with the settings that users get by default."""
    return paddle.inference.create_predictor(predictor_config(prefix))


def predict(predictor, *arrays):
    """Returns a list of arrays. `predictor` may be the prefix of a saved model."""
    if isinstance(predictor, (str, os.PathLike)):
        predictor = open_predictor(predictor)
    for name, array in zip(predictor.get_input_names(), arrays):
        predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.run()
    return [
        predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()
    ]


def between_stock_ops(static_mode, function, *arrays, data_format="NCHW"):
    """Runs function(*arrays) in the predictor, with a stock identity convolution on each side.

    Those make oneDNN lay out our op's inputs in its own way. All tensors must be 4-D.
    """

    def identity(x):
        if not paddle.is_floating_point(x):
            return x
        size = x.shape[data_format.index("C")]
        start = paddle.nn.initializer.Assign(np.eye(size, dtype="float32")[..., None, None])
        weight = paddle.static.create_parameter(
            [size, size, 1, 1], "float32", default_initializer=start
        )
        return paddle.nn.functional.conv2d(x, weight, data_format=data_format)

    with tempfile.TemporaryDirectory() as folder:
        with program(static_mode) as (_, startup):
            inputs = [paddle.static.data(f"x{i}", array.shape) for i, array in enumerate(arrays)]
            outputs = [identity(y) for y in _listed(function(*map(identity, inputs)))]
            executor = paddle.static.Executor()
            executor.run(startup)
            paddle.static.save_inference_model(f"{folder}/model", inputs, outputs, executor)
        return predict(f"{folder}/model", *arrays)
