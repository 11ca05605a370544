"""Convolutions of masks, and partial convolutions, in which Winograd's rounding would show."""

import copy

import numpy as np
import paddle
import pytest
from paddle import nn

import paddle_ext as pe
from tests.training.test_regions import traced
from tests.training.twins import normal

BOTH_WAYS = pytest.mark.parametrize(
    "prepare", [pe.accelerate, traced], ids=["dygraph", "to_static"]
)
# Channels, the filter's side, and its dilation. Each has a kernel of its own.
SHAPES = pytest.mark.parametrize(
    "shape", [(16, 3, 1), (16, 3, 2), (16, 5, 1), (192, 3, 1)], ids=str
)


def convolution(channels, side, dilation, weights=None, kind=nn.Conv2D, **options):
    layer = kind(channels, channels, side, 1, side // 2 * dilation, dilation=dilation, **options)
    if weights is not None:
        layer.weight.set_value(np.broadcast_to(np.float32(weights), layer.weight.shape).copy())
        layer.weight.stop_gradient = True
    return layer


def sparse_mask(channels):
    pixels = np.random.default_rng(0).random((4, 1, 24, 23)) < 0.06
    return np.repeat(pixels, channels, 1).astype("float32")


def outputs(stock, prepare, x):
    """Ours and Paddle's, in a pass that trains."""
    models = prepare(nn.Sequential(copy.deepcopy(stock))), stock
    return [model(paddle.to_tensor(x, stop_gradient=False)).numpy() for model in models]


@BOTH_WAYS
@SHAPES
@pytest.mark.parametrize("signs", [1, [1, -2, 1, 0, 0.5]], ids=["ones", "differences"])
def test_a_count_is_exact(prepare, shape, signs):
    layer = convolution(*shape, np.resize(signs, shape[1]), bias_attr=False)
    np.testing.assert_array_equal(*outputs(layer, prepare, sparse_mask(shape[0])))


@BOTH_WAYS
def test_an_average_is_zero_where_its_taps_see_zeros(prepare):
    cross = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]]) / 5
    ours, stock = outputs(convolution(16, 3, 1, cross, bias_attr=False), prepare, sparse_mask(16))
    np.testing.assert_array_equal(ours > 0, stock > 0)


@BOTH_WAYS
@SHAPES
def test_a_window_of_zeros_gives_the_bias(prepare, shape):
    layer = convolution(*shape, bias_attr=nn.initializer.Normal(0, 1e-3))
    mask = sparse_mask(shape[0])
    ours, stock = outputs(layer, prepare, normal(*mask.shape) * mask)
    is_blank = convolution(*shape, 1, bias_attr=False)(paddle.to_tensor(mask)).numpy() == 0
    assert 0.1 < is_blank.mean() < 0.9
    np.testing.assert_array_equal(ours[is_blank], stock[is_blank])
    np.testing.assert_allclose(ours, stock, atol=1e-4)


@pytest.mark.parametrize("padding", [0, 1, 2, 4, [0, 3, 1, 0]], ids=str)
@pytest.mark.parametrize("dilation", [1, 3])
def test_one_window_of_zeros_is_found_wherever_it_lies(padding, dilation):
    stock = nn.Conv2D(16, 16, 3, 1, padding, dilation, bias_attr=False)
    pad = padding if isinstance(padding, int) else 0
    x = normal(17, 16, 17, 18)
    for i, image in enumerate(x):  # down the diagonal, from one corner to the other
        taps = np.arange(3) * dilation + i - min(pad, 2 * dilation)
        rows, columns = (taps[(taps >= 0) & (taps < side)] for side in image.shape[1:])
        image[:, rows[:, None], columns] = 0
    ours, expected = (np.all(y == 0, 1) for y in outputs(stock, pe.accelerate, x))
    assert expected.any()
    np.testing.assert_array_equal(ours, expected)


def test_a_transposed_convolution_of_a_mask():
    layer = convolution(16, 3, 1, kind=nn.Conv2DTranspose, bias_attr=False)
    model = nn.Sequential(layer, nn.Conv2D(16, 16, 1, bias_attr=False))
    ours, stock = outputs(model, traced, sparse_mask(16))
    np.testing.assert_array_equal(ours == 0, stock == 0)


class Partial(nn.Layer):
    def __init__(self, shape, activates):
        super().__init__()
        self.features = convolution(*shape, bias_attr=False)
        self.count = convolution(*shape, 1, bias_attr=False)
        self.before = nn.ReLU6() if activates else nn.Identity()

    def forward(self, x, mask):
        return self.features(self.before(x * mask)) / (self.count(mask) + 1e-8)


@BOTH_WAYS
@pytest.mark.parametrize(
    ("shape", "variant"),
    [
        *[((channels, 3, 1), "plain") for channels in (16, 192)],
        ((16, 3, 2), "plain"),
        ((16, 5, 1), "plain"),
        ((16, 3, 1), "frozen"),
        ((16, 3, 1), "activated"),
    ],
    ids=str,
)
def test_a_partial_convolution_and_its_gradients(prepare, shape, variant):
    stock, mask = Partial(shape, variant == "activated"), sparse_mask(shape[0])
    stock.features.weight.stop_gradient = variant == "frozen"

    def results(model):
        x = paddle.to_tensor(normal(*mask.shape), stop_gradient=False)
        y = model(x, paddle.to_tensor(mask))
        (y * paddle.to_tensor(normal(*y.shape, seed=1))).sum().backward()
        return [y, x.grad, *[model.features.weight.grad] * (variant != "frozen")]

    for ours, expected in zip(results(prepare(copy.deepcopy(stock))), results(stock)):
        np.testing.assert_allclose(ours, expected, atol=2e-5 * np.abs(expected.numpy()).max())
