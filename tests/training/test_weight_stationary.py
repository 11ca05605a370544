"""Layers with many weights and few pixels, which the weight-stationary kernels take."""

import copy

import numpy as np
import paddle
import pytest
from paddle import nn

import paddle_ext as pe
from tests.training.test_regions import check, check_same_bits_on_any_thread_count
from tests.training.twins import assert_close, check_twins, normal, randomised, step

# Conv2D's arguments, and the batch, height and width.
LAYERS = {
    "pointwise, in several pieces": ((83, 801, 1), (4, 18, 21)),
    "pointwise, of six pixels": ((790, 90, 1), (2, 1, 3)),
    "Winograd": ((192, 224, 3, 1, 1), (2, 7, 6)),
    "Winograd, in two runs": ((64, 576, 3, 1, [0, 3, 2, 0]), (5, 14, 15)),
    "im2col": ((70, 193, 3, 2, 1), (3, 9, 8)),
    "im2col, in two runs": ((64, 192, (1, 2), (1, 2), 1, 2), (3, 19, 44)),
    "im2col that skips pixels": ((65, 200, 1, 3), (2, 8, 8)),
}


def between_others(name):
    arguments, (batch, height, width) = LAYERS[name]
    inputs, outputs = arguments[:2]
    before = [nn.Conv2D(3, inputs, 1), nn.BatchNorm2D(inputs), nn.Swish()]
    model = nn.Sequential(*before, nn.Conv2D(*arguments), nn.BatchNorm2D(outputs))
    return randomised(model), normal(batch, 3, height, width)


@pytest.mark.parametrize("name", LAYERS)
def test_in_a_region(name, isa):
    model, x = between_others(name)
    model[0].bias.stop_gradient = model[3].bias.stop_gradient = True  # theirs are rounding alone
    check(model, lambda model: step(model, x), tolerance=1e-4)


@pytest.mark.parametrize("name", LAYERS)
def test_alone_in_dygraph(name):
    arguments, (batch, height, width) = LAYERS[name]
    check_twins(nn.Conv2D(*arguments), normal(batch, arguments[0], height, width))


def test_linear_layers(isa):
    model = nn.Sequential(nn.Linear(90, 773), nn.GELU(), nn.Linear(773, 87))
    check(model, lambda model: step(model, normal(3, 401, 90)))


@pytest.mark.parametrize("name", [name for name in LAYERS if "," in name])
def test_same_bits_on_any_thread_count(name):
    check_same_bits_on_any_thread_count(*between_others(name))


def test_a_nan_reaches_only_the_windows_that_hold_it():
    stock, given = nn.Conv2D(192, 192, 3, padding=1), normal(2, 192, 8, 8)
    given[1, 5, 3, 3] = np.nan

    def run(layer):
        x = paddle.to_tensor(given, stop_gradient=False)
        y = layer(x)
        return [np.nan_to_num(t.numpy(), nan=7) for t in (y, *paddle.grad(y, x, x.detach()))]

    assert_close(run(pe.accelerate(copy.deepcopy(stock))), run(stock))
