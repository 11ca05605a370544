"""What every op must do in the default predictor, on a second backward pass, and with a NaN."""

import numpy as np
import paddle
import pytest

import paddle_ext as pe
from paddle_ext.conv.options import parse
from paddle_ext.training import ops
from tests.support import modes, rotated
from tests.support.shapes import random_boxes

IMAGE = np.float32(np.arange(2 * 8 * 3 * 4).reshape(2, 8, 3, 4) % 11)
BOXES = [random_boxes([2, 8, 3], seed=1), random_boxes([2, 8, 5], seed=2)]
QUADS = [rotated.boxes_of([2, 8, count], "quad", seed=count) for count in (3, 5)]
LIKE_IMAGE = paddle.static.InputSpec(IMAGE.shape)


def convolve(x, data_format):
    channels = x.shape[data_format.index("C")]
    weight = paddle.assign(np.float32(np.arange(channels * 4).reshape(channels, 1, 2, 2)))
    return pe.depthwise_conv2d(x, weight, data_format=data_format)


def suppress(boxes, scores, _):
    kept = pe.nms(boxes.reshape([-1, 4]), scores.flatten()[:48])
    return kept.astype("float32").reshape([1, 1, -1, 1])


def pointwise(x, _):
    weight = paddle.assign(np.float32(np.arange(8 * 8).reshape(8, 8, 1, 1)))
    return ops.CONV.run([x, weight], parse(1, 0, 1, "NCHW"))[0]


def normalise(x, _):
    vectors = [paddle.assign(np.float32(np.arange(8) + first)) for first in range(4)]
    return ops.NORM.run([x, *vectors], ops.norm_attributes(0.9, 1e-5, True, False))[0]


def activate(x, _):
    return ops.activation_op("swish").run([x], ops.activation_attributes("swish"))[0]


def running_sum(x):
    return np.cumsum(x).reshape(x.shape)


OPS = {
    "depthwise_conv2d": (convolve, [IMAGE]),
    "conv2d": (pointwise, [IMAGE]),
    "batch_norm": (normalise, [IMAGE]),
    "activation": (activate, [IMAGE]),
    "bbox_iou": (lambda a, b, _: pe.bbox_iou(a, b), BOXES),
    "bbox_match": (lambda a, b, _: paddle.unsqueeze(pe.bbox_match(a, b)[0], -1), BOXES),
    "rotated bbox_iou": (lambda a, b, _: pe.bbox_iou(a, b, box_format="quad"), QUADS),
    "nms": (suppress, BOXES),
    "py_func": (lambda x, _: pe.py_func(running_sum, x, LIKE_IMAGE), [IMAGE]),
}
DIFFERENTIABLE = [
    "depthwise_conv2d",
    "conv2d",
    "batch_norm",
    "activation",
    "bbox_iou",
    "rotated bbox_iou",
]


# nms takes its inputs through a reshape, which Paddle's predictor gets wrong after an NHWC conv2d.
@pytest.mark.parametrize(
    ("name", "data_format"),
    [(name, "NCHW") for name in OPS] + [(name, "NHWC") for name in OPS if name != "nms"],
)
def test_between_stock_ops_in_the_default_predictor(name, static_mode, data_format):
    function, arrays = OPS[name]

    def call(*inputs):
        return function(*inputs, data_format)

    (result,) = modes.between_stock_ops(static_mode, call, *arrays, data_format=data_format)
    np.testing.assert_allclose(result, modes.run("dygraph", call, *arrays)[0], atol=1e-6)


@pytest.mark.parametrize("again", ["backward", "grad"])
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_second_backward_pass_needs_retain_graph(name, again):
    function, arrays = OPS[name]
    inputs = [paddle.to_tensor(array, stop_gradient=False) for array in arrays]
    y = function(*inputs, "NCHW")
    y.backward(retain_graph=True)
    once = inputs[0].grad.numpy()
    y.backward()
    np.testing.assert_array_equal(inputs[0].grad, 2 * once)
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        y.backward() if again == "backward" else paddle.grad(y, inputs)


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_paddles_nan_check_sees_our_results(name, recorded):
    function, arrays = OPS[name]
    inputs = [paddle.to_tensor(array * np.nan, stop_gradient=not recorded) for array in arrays]
    paddle.set_flags({"FLAGS_check_nan_inf": True})
    try:
        with pytest.raises(RuntimeError, match="NAN or INF"):
            function(*inputs, "NCHW")
    finally:
        paddle.set_flags({"FLAGS_check_nan_inf": False})
