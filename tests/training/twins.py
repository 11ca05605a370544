"""Runs an accelerated model beside its stock twin."""

import collections
import contextlib
import copy
from unittest import mock

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional as F

import paddle_ext as pe
from paddle_ext import _paddle
from paddle_ext.training.to_static import calls


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, "float32")


def randomised(model):
    """Fresh norms scale by 1 and shift by 0, which would hide mistakes. These reach every bend."""
    for layer in model.sublayers(include_self=True):
        if hasattr(layer, "_variance"):
            for tensor, low, high in [
                (layer.weight, 1, 4),
                (layer.bias, -1, 1),
                (layer._mean, -1, 1),
                (layer._variance, 0.5, 2),
            ]:
                tensor.set_value(paddle.uniform(tensor.shape, min=low, max=high))
    return model


class Block(nn.Layer):
    """One of everything, with activations as layers, as functions and inside a norm."""

    def __init__(self, inputs=3):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2D(inputs, 8, 3, 2, 1, bias_attr=False), nn.BatchNorm2D(8), nn.Hardswish()
        )
        self.expand, self.norm = nn.Conv2D(8, 20, 1, bias_attr=False), nn.BatchNorm(20)
        self.depthwise = nn.Conv2D(20, 20, 3, padding=1, groups=20, bias_attr=False)
        self.norm_and_act = nn.BatchNorm(20, act="relu")
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Conv2D(20, 20, 1), nn.Hardsigmoid())
        self.project = nn.Sequential(nn.Conv2D(20, 8, 1, bias_attr=False), nn.BatchNorm2D(8))
        self.swish = nn.Swish()

    def forward(self, x):
        x = self.stem(x)
        y = F.relu6(self.norm(self.expand(x)))
        y = self.norm_and_act(self.depthwise(y))
        return self.swish(x + self.project(y * self.gate(y)))


def step(model, x):
    """The output, every gradient, and the parameters and statistics afterwards."""
    x = paddle.to_tensor(x, stop_gradient=False)
    y = model(x)
    (y * paddle.to_tensor(normal(*y.shape, seed=1))).sum().backward()
    return [y, x.grad, *(p.grad for p in model.parameters()), *model.state_dict().values()]


@contextlib.contextmanager
def recording():
    """Yields a list of our ops that autograd has recorded, without their prefix."""
    names, run = [], _paddle.run_eager_op

    def spy(op, *arguments):
        names.append(op.removeprefix("paddle_ext_"))
        return run(op, *arguments)

    with mock.patch.object(_paddle, "run_eager_op", spy):
        yield names


@contextlib.contextmanager
def ops_in_graphs():
    """Yields a count of the ops in the graphs that we have edited."""
    counts, swap = collections.Counter(), calls.replace_regions

    def spy(graph, trains):
        swap(graph, trains)
        nodes = _paddle.read_graph(graph.program).nodes
        counts.update(node.type.removeprefix("paddle_ext_") for node in nodes)

    with mock.patch.object(calls, "replace_regions", spy):
        yield counts


def assert_close(results, expected, tolerance=2e-5):
    """Each tensor is held to its own size, however small.

    The exception is a bias whose gradient cancels, as before a norm: both sides then hold only noise.
    """
    assert [r is None for r in results] == [e is None for e in expected]
    pairs = [(np.array(r), np.array(e)) for r, e in zip(results, expected) if e is not None]
    sizes = [np.abs(value).max() for _, value in pairs]
    for (result, value), size in zip(pairs, sizes):
        assert result.shape == value.shape and np.isfinite(value).all()
        has_cancelled = value.ndim == 1 and size < min(1e-5 * max(sizes), 1e-3)
        np.testing.assert_allclose(result, value, 0, tolerance * (1 if has_cancelled else size))


def check_twins(stock, x, run=step, tolerance=2e-5):
    """Returns the ops that the accelerated twin recorded."""
    fast = pe.accelerate(copy.deepcopy(stock))
    expected = run(stock, x)
    with recording() as names:
        assert_close(run(fast, x), expected, tolerance)
    return names
