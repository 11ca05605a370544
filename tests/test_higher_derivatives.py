"""A loss that holds a second derivative through any op of ours gets the right gradient or an error."""

import numpy as np
import paddle
import pytest
from paddle import nn

import paddle_ext as pe
from tests.support import process
from tests.training.twins import normal

# Autograd turns whatever Python raises inside it into an OSError.
ERRORS = (NotImplementedError, OSError, ValueError)
LAYERS = {
    "DepthwiseConv2D": lambda: pe.DepthwiseConv2D(4, 3, padding=1),
    "depthwise": lambda: pe.accelerate(nn.Conv2D(4, 4, 3, padding=1, groups=4)),
    "dense": lambda: pe.accelerate(nn.Conv2D(4, 4, 3, padding=1)),
    "linear": lambda: pe.accelerate(nn.Linear(4, 4)),
    "batch norm": lambda: pe.accelerate(nn.BatchNorm2D(4)),
}


def slope_and_input(function):
    x = paddle.to_tensor(normal(2, 4, 4, 4), stop_gradient=False)
    return paddle.grad(function(x).sum(), x, create_graph=True)[0], x


@pytest.mark.parametrize("by", ["backward", "grad"])
@pytest.mark.parametrize("name", LAYERS)
def test_a_loss_with_a_second_derivative_is_refused(name, by):
    layer = LAYERS[name]()
    slope, x = slope_and_input(lambda x: layer(x).tanh())
    with pytest.raises(ERRORS, match="no third derivatives"):
        (curvature,) = paddle.grad(slope.sum(), x, create_graph=True)
        loss = curvature.square().sum() + layer.weight.sum()
        loss.backward() if by == "backward" else paddle.grad(loss, layer.weight)


@pytest.mark.parametrize("by", ["backward", "grad"])
def test_one_that_comes_straight_from_our_op_is_no_constant(by):
    layer = LAYERS["DepthwiseConv2D"]()
    scale = paddle.ones([1])
    scale.stop_gradient = False
    slope, _ = slope_and_input(lambda x: layer(x) * scale)
    (mixed,) = paddle.grad(slope.sum(), layer.weight, create_graph=True)
    loss = mixed.square().sum() + scale.sum()
    with pytest.raises(ERRORS, match="no third derivatives"):
        loss.backward() if by == "backward" else paddle.grad(loss, scale)


def test_in_a_process_that_accelerates_nothing():
    code = """
        import paddle, paddle_ext as pe
        x = paddle.randn([1, 2, 4, 4])
        x.stop_gradient = False
        (slope,) = paddle.grad(pe.DepthwiseConv2D(2, 3)(x).tanh().sum(), x, create_graph=True)
        (curvature,) = paddle.grad(slope.sum(), x, create_graph=True)
        try:
            curvature.square().sum().backward()
        except Exception as error:
            print(error)
    """
    assert "no third derivatives" in process.python(code)


def test_a_second_derivative_may_still_be_read_or_detached():
    layer = LAYERS["DepthwiseConv2D"]()

    def gradient(**options):
        slope, x = slope_and_input(lambda x: layer(x).tanh())
        (curvature,) = paddle.grad(slope.sum(), x, **options)
        return paddle.grad((slope * curvature.detach()).sum(), layer.weight)[0]

    np.testing.assert_allclose(gradient(create_graph=True), gradient(retain_graph=True), 1e-5)


def test_a_box_has_no_second_derivative():
    boxes = paddle.to_tensor([[0.0, 0, 2, 2], [1, 1, 4, 3]], stop_gradient=False)
    (slope,) = paddle.grad(pe.bbox_iou(boxes, boxes + 0.5).sum(), boxes, create_graph=True)
    with pytest.raises(ERRORS, match="second derivatives are not"):
        paddle.grad(slope.square().sum(), boxes, create_graph=True)
