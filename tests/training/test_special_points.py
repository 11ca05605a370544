"""Under to_static, gradients at zeros, bends and ties are Paddle's."""

import copy

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F

from tests.training.test_regions import traced
from tests.training.twins import normal, ops_in_graphs

BENDS = [0, 0, -3, 3, 6, -1, 1, 24]
ROWS = np.float32([[0] * 8, [2] * 8, BENDS, BENDS, normal(8)])

FUNCTIONS = {
    "cdist": lambda y: paddle.cdist(y, y),
    "normalize": F.normalize,
    "norm": lambda y: paddle.linalg.norm(y, axis=1),
    "norm of all": lambda y: paddle.linalg.norm(y - y.detach(), 2, axis=-1),
    "pairwise distance": lambda y: F.pairwise_distance(y, y.flip(0), epsilon=0.0),
    "std": lambda y: y.std(1),
    "bends": lambda y: (
        F.relu(y) + F.relu6(y) + F.leaky_relu(y) + F.hardswish(y) + F.hardsigmoid(y) + F.hardtanh(y)
    ),
    "roots": lambda y: (y * y).sqrt() + (y * y) ** 1.5,
    "powers": lambda y: y**0 + y**1 + y**2 + y**4,
    "ties": lambda y: F.max_pool2d(y.reshape([1, 1, 5, 8]), 2),
    "max and min": lambda y: y.max(1) + y.min(0)[:5] + y.max(),
    "amax": lambda y: y.amax(1),
    "global max pool": lambda y: F.adaptive_max_pool2d(y.reshape([1, 5, 2, 4]), 1),
    "maximum": lambda y: paddle.maximum(y, paddle.zeros([1])) + paddle.minimum(y, y.roll(1, 1)),
    "clip": lambda y: y.clip(0, 6) + y.clip(min=-1),
    "abs": paddle.abs,
    "smooth bends": lambda y: F.elu(y, 0.5) + F.mish(y) + F.softplus(y, 2, 5) + F.gelu(y, True),
    "prelu": lambda y: F.prelu(y, y[4]),
    "log_softmax": F.log_softmax,
    "logsumexp": lambda y: y.logsumexp(1),
    "where": lambda y: paddle.where(y > 1, y * y, -y),
    "steps": lambda y: y[::2, 1::3] * y[:3, -3:] + y[1:2:3, :7:5].sum(),
    "norms of constants": lambda y: F.layer_norm(y, [8]) + F.softmax(y),
}
TAKEN = set(
    """max min maximum minimum clip abs elu mish softplus gelu prelu log_softmax logsumexp
    strided_slice max_pool2d_with_index""".split()  # noqa: SIM905
)


class Model(nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.function, self.linear = function, nn.Linear(8, 8)
        self.linear.weight.set_value(np.eye(8, dtype="float32"))

    def forward(self, x):
        return self.function(self.linear(x))


def gradients(model):
    x = paddle.to_tensor(ROWS, stop_gradient=False)
    y = model(x)
    (y * paddle.to_tensor(normal(*y.shape))).sum().backward()
    return [x.grad.numpy(), model.linear.weight.grad.numpy()]


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.filterwarnings("error:accelerate")
def test_gradients_are_paddles(name):
    stock = Model(FUNCTIONS[name])
    with ops_in_graphs() as types:
        results = gradients(traced(copy.deepcopy(stock)))
    assert name == "normalize" or not TAKEN & set(types)
    for ours, expected in zip(results, gradients(stock)):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-4)
