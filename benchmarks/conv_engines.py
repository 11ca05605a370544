"""Depthwise convolution through each engine's Python API. Each is imported only in its process."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from tests.support.shapes import Conv

Call = Callable[[], object]


def _paddle(function: Any, layer: Conv, backward: bool, nhwc: bool, **options: Any) -> Call:
    import paddle

    x, weight, bias, dy = layer.arrays()
    if nhwc:
        x, dy = x.transpose(0, 2, 3, 1).copy(), dy.transpose(0, 2, 3, 1).copy()
    inputs = [paddle.to_tensor(array, stop_gradient=not backward) for array in (x, weight, bias)]
    upstream = paddle.to_tensor(dy)
    options.update(layer.options, data_format="NHWC" if nhwc else "NCHW")
    if backward:
        return lambda: paddle.grad(function(*inputs, **options), inputs, upstream)
    return lambda: function(*inputs, **options)


def ours(layer: Conv, backward: bool = False, nhwc: bool = False) -> Call:
    import paddle_ext

    return _paddle(paddle_ext.depthwise_conv2d, layer, backward, nhwc)


def ours_on(threads: int, layer: Conv) -> Call:
    import paddle_ext

    paddle_ext.set_num_threads(threads)
    return ours(layer)


def wrapper_alone(layer: Conv) -> Call:
    """A call's way into C++ and back, with no result to allocate and no kernel to run."""
    import paddle

    import paddle_ext
    from paddle_ext.conv import functional

    x, weight, _, _ = map(paddle.to_tensor, layer.arrays())
    # C++ reads all three tensors, and turns back on finding that the last is of integers.
    bias = paddle.zeros([1], "int32")
    enter = functional._DIRECT._function
    functional._DIRECT._function = lambda *arguments: enter(*arguments) or x
    return partial(paddle_ext.depthwise_conv2d, x, weight, bias, **layer.options)


def stock(layer: Conv, backward: bool = False) -> Call:
    import paddle

    return _paddle(paddle.nn.functional.conv2d, layer, backward, False, groups=layer.channels)


def pytorch(layer: Conv, backward: bool = False, nhwc: bool = False) -> Call:
    import torch

    x, weight, bias, dy = map(torch.from_numpy, layer.arrays())
    if nhwc:
        x, weight, dy = (t.contiguous(memory_format=torch.channels_last) for t in (x, weight, dy))
    inputs = [tensor.requires_grad_(backward) for tensor in (x, weight, bias)]
    options = (layer.stride, layer.padding[::2], layer.dilation, layer.channels)
    if backward:
        return lambda: torch.autograd.grad(torch.conv2d(*inputs, *options), inputs, dy)
    return lambda: torch.conv2d(*inputs, *options)


def onnx_runtime(layer: Conv) -> Call:
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    onnxruntime.disable_telemetry_events()
    x, weight, bias, _ = layer.arrays()
    node = helper.make_node(
        "Conv",
        ["x", "weight", "bias"],
        ["y"],
        group=layer.channels,
        strides=layer.stride,
        pads=layer.padding[::2] + layer.padding[1::2],
        dilations=layer.dilation,
    )
    graph = helper.make_graph(
        [node],
        "depthwise",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, layer.output_shape)],
        [numpy_helper.from_array(weight, "weight"), numpy_helper.from_array(bias, "bias")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return lambda: session.run(None, {"x": x})


def _remembering(forward: Callable[[Any], Any]) -> Callable[[Any], Any]:
    results: list[Any] = []

    def recall(x: Any) -> Any:
        if not results:
            results.append(forward(x))
        return results[0]

    return recall


def mobilenet(job: str, depthwise: str) -> Call:
    import logging

    import paddle

    import paddle_ext

    logging.getLogger("paddle_ext").setLevel(logging.WARNING)
    model = paddle.vision.models.mobilenet_v2()
    if depthwise == "ours":
        paddle_ext.accelerate(model)
    elif depthwise == "free":  # no kernel could do better than one that reuses its last result
        for layer in model.sublayers():
            if getattr(layer, "_groups", 1) > 1:
                layer.forward = _remembering(layer.forward)
    if job == "inference":
        model.eval()
        image = paddle.randn([1, 3, 224, 224])
        return paddle.no_grad()(lambda: model(image))

    images, labels = paddle.randn([8, 3, 224, 224]), paddle.randint(0, 1000, [8])
    optimizer = paddle.optimizer.Momentum(0.01, parameters=model.parameters())

    def step() -> None:
        paddle.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        optimizer.clear_grad()

    return step
