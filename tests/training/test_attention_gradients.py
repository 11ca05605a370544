"""Attention trains as one op under to_static, with the masks that dygraph's dropout would draw."""

import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F

from tests.inference.support import steps
from tests.support import modes
from tests.training.test_to_static import compare
from tests.training.twins import normal, step

pytestmark = pytest.mark.skipif(not modes.HAS_PIR, reason="Paddle 2.6 has no regions")


class Attends(nn.Layer):
    def __init__(self, rate=0.0, trains_bias=False, key_heads=2):
        super().__init__()
        self.parts, self.rate, self.key_heads = nn.Linear(12, 60), rate, key_heads
        self.bias = self.create_parameter([2, 1, 1]) if trains_bias else None

    def forward(self, x):
        q, k, v = self.parts(x).reshape([0, 0, 3, 2, 10]).transpose([2, 0, 3, 1, 4]).unbind()
        k, v = k[:, : self.key_heads], v[:, : self.key_heads]
        scores = paddle.matmul(q, k, transpose_y=True) * 0.4
        scores = scores + (x > 1).astype("float32")[:, :, 0].unsqueeze([1, 2]) * -1e4
        if self.bias is not None:
            scores = scores + self.bias * x[:, :, 1].unsqueeze([1, 2])
        return F.dropout(F.softmax(scores), self.rate) @ v


def ops_of(make, tokens):
    def run(model):
        return [t if t is None else t.numpy() for t in step(model, normal(2, tokens, 12))]

    with steps() as labels:
        assert not compare(make, run)[0]
    return {label.split()[0] for label in labels}


@pytest.mark.parametrize("rate", [0, 0.25])
@pytest.mark.parametrize("tokens", [5, 300])
def test_gradients(rate, tokens):
    assert "attend_grad" in ops_of(lambda: Attends(rate), tokens)


@pytest.mark.any_paddle
def test_shared_keys(isa):
    assert "attend_grad" in ops_of(lambda: Attends(0.1, key_heads=1), 41)


class Fills(nn.Layer):
    """Its padded queries see no key at all, so their weights are equal, and not 0."""

    def __init__(self, filler):
        super().__init__()
        self.parts, self.filler = nn.Linear(12, 30), filler

    def forward(self, x):
        is_padding = paddle.logical_or(x[:, :, :1] > 0.5, x[:, :, 0].unsqueeze(1) > 0.5)
        q, k, v = self.parts(x).split(3, -1)
        scores = paddle.matmul(q, k, transpose_y=True).masked_fill(is_padding, self.filler)
        return F.softmax(scores) @ v


@pytest.mark.parametrize("filler", [-1e9, -1.0])
def test_a_score_that_is_replaced_passes_no_gradient(filler):
    ops = ops_of(lambda: Fills(filler), 270)
    where_cuts_the_region = paddle.__version__.startswith("3.0")
    assert ("attend_grad" in ops) != where_cuts_the_region


def test_a_bias_that_trains_gets_its_gradient():
    assert "attend_grad" not in ops_of(lambda: Attends(trains_bias=True), 9)
