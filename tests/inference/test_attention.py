"""Attention becomes one op however it is spelt, and never holds all its scores."""

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F

import paddle_ext as pe
from tests.inference.support import assert_agree, both, noise, steps
from tests.support import modes, process


def product(q, k):
    return paddle.matmul(q, k, transpose_y=True)


def by_library(q, k, v, **options):
    swapped = (x.transpose([0, 2, 1, 3]) for x in (q, k, v))
    return F.scaled_dot_product_attention(*swapped, training=False, **options)


# Each gets q, k and v of [batch, heads, tokens, width], and a mask of [batch, 1, 1 or tokens, keys].
SPELLINGS = {
    "plain": lambda q, k, v, m: F.softmax(product(q, k)) @ v + m.mean(),
    "scaled and masked": lambda q, k, v, m: F.softmax(product(q, k) * 0.3 + m) @ v,
    "masked and scaled": lambda q, k, v, m: F.softmax((m + product(q, k)) / 3) @ v,
    "two masks": lambda q, k, v, m: F.softmax(product(q, k) - m + m.mean(0)) @ v,
    "filled": lambda q, k, v, m: F.softmax(product(q, k).masked_fill(m > 0.5, -1e9) * 0.5) @ v,
    "where": lambda q, k, v, m: (
        F.softmax(paddle.where(m < 1, s := product(q, k), paddle.full_like(s, -1e4))) @ v
    ),
    "dropout": lambda q, k, v, m: (
        F.dropout(F.softmax(product(q, k) + m), 0.2, training=False, mode="downscale_in_infer") @ v
    ),
    "einsum": lambda q, k, v, m: paddle.einsum(
        "bhqk,bhkd->bqhd", F.softmax(paddle.einsum("bhqd,bhkd->bhqk", q, k) + m), v
    ),
    "one head of keys": lambda q, k, v, m: F.softmax(product(q, k[:, :1]) + m) @ v[:, :1],
}
FROM_THE_LIBRARY = {
    "with a mask": lambda q, k, v, m: by_library(q, k, v, attn_mask=m),
    "causal": lambda q, k, v, m: by_library(q, k, v, is_causal=True) + m.mean(),
}
SHAPES = [-1, 3, -1, 15], [-1, 3, -1, 15], [-1, 3, -1, 15], [-1, 1, -1, -1]


def operands(queries, keys, mask_rows=1):
    sizes = (2, 3, queries, 15), (2, 3, keys, 15), (2, 3, keys, 15), (2, 1, mask_rows, keys)
    return [noise(*shape, seed=seed) for seed, shape in enumerate(sizes)]


def check(stock, ours, arrays):
    with steps() as labels:
        assert_agree(modes.predict(ours, *arrays), modes.predict(stock, *arrays))
    return {label.split()[0] for label in labels}


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_is_one_op(name, tmp_path):
    stock, ours, _ = both(tmp_path, SPELLINGS[name], *SHAPES)
    for arrays in (operands(7, 5), operands(110, 530, 110)):
        ops = check(stock, ours, arrays)
        assert "attention" in ops and not ops & {"softmax", "matmul"}, ops


@pytest.mark.skipif(paddle.__version__ < "3.3", reason="earlier Paddles have it only on a GPU")
@pytest.mark.parametrize("name", FROM_THE_LIBRARY)
def test_scaled_dot_product_attention(name, tmp_path):
    stock, ours, _ = both(tmp_path, FROM_THE_LIBRARY[name], *SHAPES)
    for arrays in (operands(9, 9), operands(300, 300), operands(20, 300)):
        ops = check(stock, ours, arrays)
        assert "attention" in ops and not ops & {"softmax", "where"}, ops


def future(scores):
    return paddle.triu(paddle.full_like(scores, -3.0), 1)


# The mask has more rows or columns than the product, or the weights are expanded.
BROADCASTS = {
    "one query": lambda q, k, m: F.softmax((s := product(q[:, :, :1], k)) + future(s) + m),
    "one key": lambda q, k, m: F.softmax((s := product(q, k[:, :, :1])) + m + future(s)),
    "a later triangle": lambda q, k, m: F.softmax((s := product(q[:, :, :1], k) + m) + future(s)),
    "one more axis": lambda q, k, m: F.softmax(product(q, k) + m).expand([1, -1, -1, -1, -1]),
    "one weight": lambda q, k, m: F.softmax(product(q, k[:, :, :1])).expand([-1, -1, -1, 9]),
}


@pytest.mark.parametrize("name", BROADCASTS)
def test_broadcasts(name, tmp_path):
    def function(q, k, v, m):
        return BROADCASTS[name](q, k, m) @ v + m.mean()

    check(*both(tmp_path, function, *SHAPES)[:2], operands(7, 9, 7))


def test_weights_that_are_also_an_output_are_kept(tmp_path):
    def function(q, k, v, m):
        return (weights := F.softmax(product(q, k) + m)) @ v, weights

    assert "softmax" in check(*both(tmp_path, function, *SHAPES)[:2], operands(7, 5))


@pytest.mark.any_paddle
def test_sizes_and_special_values(tmp_path, isa):
    stock, ours, _ = both(tmp_path, SPELLINGS["scaled and masked"], *SHAPES)
    for queries, keys in [(1, 1), (1, 257), (97, 16), (5, 512), (3, 17)]:
        check(stock, ours, operands(queries, keys))
    q, k, v, m = operands(6, 600, 6)
    m[:, :, 0, :300], m[:, :, 1, 200:], m[:, :, 2] = -np.inf, -np.inf, np.finfo("float32").min
    m[:, :, 3] = np.linspace(0, 900, 600)  # each block dwarfs those before it
    check(stock, ours, [q / 100, k, v, m])
    m[0, :, 4], q[1, 1, 5, 2], k[1, 2, 400, 0] = -np.inf, np.nan, np.nan
    (y,) = modes.predict(ours, q, k, v, m)
    spoilt = np.zeros(y.shape, bool)
    spoilt[0, :, 4] = spoilt[1, 1, 5] = spoilt[1, 2] = True
    assert (np.isnan(y) == spoilt).all()


LONG = """
import numpy as np
from paddle_ext.runtime import Session

session, peaks = Session("long.pext"), []
for tokens in (16, 8000):
    session.run({"x": np.ones([1, tokens, 128], "float32")})
    peaks.append(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
print((peaks[1] - peaks[0]) >> 10)
"""


@pytest.mark.any_paddle
def test_eight_thousand_tokens_add_little_memory(tmp_path):
    layer = nn.TransformerEncoderLayer(128, 4, 256)
    layer.eval()
    pe.export(layer, tmp_path / "long.pext", [paddle.static.InputSpec([1, None, 128], name="x")])
    assert int(process.python(LONG, cwd=tmp_path)) < 100
