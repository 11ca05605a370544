"""Sums of a million numbers that lie close together, far from 0."""

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F

import paddle_ext as pe
from tests.inference.support import both
from tests.support import modes
from tests.training.test_regions import traced

SIDE = 1024


def near_a_hundred(*shape):
    return np.random.default_rng(0).uniform(100, 100.01, shape).astype("float32")


def normalised(x, axes):
    x = np.float64(x)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def served(folder, function, x):
    _, predictor, report = both(folder, function, x.shape)
    assert "1 region" in str(report)
    return modes.predict(predictor, x)[0]


NORMS = {
    "instance": (lambda: nn.InstanceNorm2D(2), (2, 3)),
    "group": (lambda: nn.GroupNorm(1, 2), (1, 2, 3)),
    "layer": (lambda: nn.LayerNorm([SIDE, SIDE]), (2, 3)),
}


@pytest.mark.parametrize("name", NORMS)
def test_a_served_norm(name, isa, tmp_path):
    (make, axes), x = NORMS[name], near_a_hundred(1, 2, SIDE, SIDE)
    y = served(tmp_path, lambda x: make()(x), x)
    assert np.abs(y - normalised(x, axes)).max() < 0.002


@pytest.mark.parametrize("axis", [0, 1], ids=["down columns", "along rows"])
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_a_served_reduction(reduction, axis, isa, tmp_path):
    x = np.moveaxis(near_a_hundred(SIDE**2 + 5, 3), 0, axis).copy()
    y = served(tmp_path, lambda x: getattr(F.relu(x), reduction)(axis), x)
    np.testing.assert_allclose(y, getattr(np.float64(x), reduction)(axis), rtol=2.4e-7)  # two ulps


def test_a_served_softmax(isa, tmp_path):
    x = near_a_hundred(1, 4 * SIDE**2) / 100
    x[0, 0] = 2
    assert served(tmp_path, F.softmax, x).sum(dtype="float64") == pytest.approx(1, abs=5e-7)


@pytest.mark.parametrize("name", [*NORMS, "batch"] if modes.HAS_PIR else ["batch"])
def test_a_norm_that_trains_in_a_graph(name):
    make, axes = NORMS.get(name, (lambda: nn.BatchNorm2D(2), (0, 2, 3)))
    copying = nn.Conv2D(2, 2, 1, bias_attr=False)  # it leaves the channels last
    copying.weight.set_value(np.eye(2, dtype="float32")[..., None, None])
    model, x = traced(nn.Sequential(copying, make())), near_a_hundred(1, 2, SIDE, SIDE)
    y = model(paddle.to_tensor(x)).numpy()
    assert np.abs(y - normalised(x, axes)).max() < 0.002
    pe.set_num_threads(3)
    np.testing.assert_array_equal(model(paddle.to_tensor(x)), y)
