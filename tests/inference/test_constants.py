"""Constants and sizes have Paddle's values."""

import numpy as np
import paddle
import pytest
from paddle import nn

from tests.inference.support import assert_agree, both, export, noise, optimised, plain_predictor
from tests.support import modes

CONSTANTS = {
    "a fractional range": lambda: paddle.arange(0, 1, 1 / 49, "float32"),
    "a range of doubles": lambda: paddle.arange(0, 1, 1 / 49, "float64"),
    "a cast before a sum": lambda: paddle.full([4], 0.6).sum(dtype="int64"),
    "a sum of booleans": lambda: (paddle.arange(5) > 1).sum(),
    "a sum in float16": lambda: paddle.full([3], 0.1).astype("float16").astype("float32").cumsum(),
    "integers that overflow": lambda: paddle.full([2], 2**30, "int32") * 4,
    "a negative quotient": lambda: paddle.full([2], 7, "int64") // -4,
    "a linspace of integers": lambda: paddle.linspace(0, 10, 4, "int32"),
    "ops that have no kernel here": lambda: paddle.cumprod(paddle.eye(3) + 1, 0).prod(0),
}


@pytest.mark.parametrize("name", CONSTANTS)
def test_a_constant_is_what_paddle_computes(name, tmp_path):
    stock, fast, report = both(tmp_path, lambda x: CONSTANTS[name]().astype("float32") * x, [1])
    assert not report.left
    np.testing.assert_array_equal(*(modes.predict(each, np.float32([1])) for each in (fast, stock)))


@pytest.mark.skipif(paddle.__version__ < "3.3", reason="Paddle's own kernel refuses it")
def test_a_range_that_runs_backwards_is_empty(tmp_path):
    def network(x):
        return paddle.concat([x * 2, paddle.arange(5, 2).astype("float32")])

    stock, fast, _ = both(tmp_path, network, [2])
    assert_agree(modes.predict(fast, noise(2)), modes.predict(stock, noise(2)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: paddle.tril(paddle.ones([2048, 2048])),
        lambda: paddle.full([2048, 2048], 3.0),
        lambda: paddle.arange(2048 * 2048).astype("float32").reshape([2048, -1]),
    ],
    ids=["mask", "literal", "range"],
)
def test_a_large_constant_is_not_stored(make, tmp_path):
    def masked(x):
        n = paddle.shape(x)[0]
        return x * make()[:n, :n]

    stock, fast, report = both(tmp_path, masked, [None, None])
    assert "much larger" in str(report)
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.pdiparams")) < 10_000
    assert_agree(modes.predict(fast, noise(5, 5)), modes.predict(stock, noise(5, 5)))


class WithABadBranch(nn.Layer):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        y = paddle.matmul(x, paddle.tanh(self.fc.weight))
        if x.sum() > 1e9:
            y = y + paddle.gather(paddle.ones([4]), paddle.full([4], 9, "int64"))
        return y


def test_a_constant_that_fails_spoils_no_other(tmp_path):
    source = export(WithABadBranch(), tmp_path / "stock" / "model", [2, 4])
    target, report = optimised(source)
    assert "gather: Paddle cannot compute it alone" in str(report) and "tanh" not in str(report)
    assert_agree(*(modes.predict(plain_predictor(each), noise(2, 4)) for each in (target, source)))


@pytest.mark.parametrize(
    "function",
    [
        lambda n: n + 10**10,
        lambda n: n - 10**10,
        lambda n: n * 10**6 * 10**6 * 10**4,
        lambda n: -(n // -4),
        lambda n: n % -4,
    ],
    ids=["plus", "minus", "product", "ceiling", "remainder"],
)
def test_arithmetic_on_a_size(function, tmp_path):
    def network(x):
        return function(paddle.shape(x)[1].astype("int64")) + x.astype("int64")

    stock, fast, _ = both(tmp_path, network, [1, None])
    np.testing.assert_array_equal(*(modes.predict(each, noise(1, 7)) for each in (fast, stock)))
