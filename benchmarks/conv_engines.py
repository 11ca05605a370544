"""Depthwise convolution through each engine's Python API. Each is imported only in its process."""

from __future__ import annotations

import os
from collections.abc import Callable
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


def _conv2d(layer: Conv, accelerated: bool) -> Any:
    import logging

    import paddle

    import paddle_ext

    logging.getLogger("paddle_ext").setLevel(logging.WARNING)
    options = {**layer.options, "groups": layer.channels}
    conv = paddle.nn.Conv2D(
        layer.channels, layer.channels * layer.multiplier, layer.kernel, **options
    )
    return paddle_ext.accelerate(conv) if accelerated else conv


def is_taken(layer: Conv) -> bool:
    from paddle_ext.conv.suitability import reason_to_leave

    conv = _conv2d(layer, accelerated=False)
    return not reason_to_leave(conv.weight.shape, layer.channels, conv._stride)


def as_layer(accelerated: bool, backward: bool, layer: Conv) -> Call:
    import paddle

    conv = _conv2d(layer, accelerated)
    x, _, _, dy = (paddle.to_tensor(array, stop_gradient=False) for array in layer.arrays())
    if backward:
        return lambda: paddle.grad(conv(x), [x, *conv.parameters()], dy)
    return paddle.no_grad()(lambda: conv(x))
