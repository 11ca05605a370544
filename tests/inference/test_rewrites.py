"""Rewrites that save arithmetic or memory between the products, and where each must hold back."""

import paddle
import pytest
from paddle.nn import functional as F

import paddle_ext as pe
from tests.inference.graphs import RandomGraph
from tests.inference.support import assert_agree, both, noise, steps
from tests.support import modes


def resized(x, scale=2, mode="nearest"):
    return F.interpolate(x, scale_factor=scale, mode=mode)


def neck(g, x):
    coarse = g.pointwise(F.max_pool2d(x, 2), 48), g.pointwise(F.max_pool2d(x, 4), 50)
    parts = [resized(coarse[0]), x, resized(coarse[1], 4, "bilinear")]
    return F.relu(g.pointwise(paddle.concat(parts, 1), 20))


def head(g, x, outputs=1, stride=2):
    y = F.relu(F.conv2d_transpose(x, g.weight(8, 6, 2, 2), g.weight(6), stride=2))
    return F.conv2d_transpose(y, g.weight(6, outputs, 2, 2), g.weight(outputs), stride=stride)


def pooled(x, activation=F.relu, **options):
    return F.max_pool2d(F.pad(activation(x - 2), [0, 1, 0, 1]), 2, ceil_mode=True, **options)


def stem(g, x):
    joined = paddle.concat([g.pointwise(x, 16).abs(), g.pointwise(x, 19).tanh()], 1)
    return F.relu(F.conv2d(joined, g.weight(7, 35, 3, 3), g.weight(7), stride=2, padding=1))


# Each with a step's label, and how many steps should have it.
CASES = {
    "a neck": (neck, "x20x2x3", 1),
    "a neck's second part": (neck, "x20x4x6", 1),
    "after a resize": (
        lambda g, x: g.pointwise(resized(g.pointwise(x, 48).abs()), 5),
        "x5x8x12",
        1,
    ),
    "not before a shrinking": (
        lambda g, x: g.pointwise(resized(g.pointwise(x, 48).abs(), 0.5), 5),
        "x5x8x12",
        0,
    ),
    "a text detector's head": (head, "copy 2x1x1x8x4x12x4", 1),
    "a head of many classes": (lambda g, x: head(g, x, outputs=3), "copy 2x1x6x8x2x12x2", 1),
    "a head whose blocks overlap": (lambda g, x: head(g, x, stride=1), "copy 2x1x6x8x2x12x2", 1),
    "a pad before a pool": (lambda _, x: pooled(x, stride=1), "fill", 0),
    "the same, of negative numbers": (lambda _, x: pooled(x, F.tanh, stride=1), "fill", 2),
    "the same, with windows of only padding": (lambda _, x: pooled(x, stride=2), "fill", 2),
    "a strided concat": (stem, "conv3x3", 2),
}


@pytest.mark.parametrize("name", CASES)
def test_each_rewrite(name, tmp_path):
    (function, label, count), x = CASES[name], noise(2, 8, 8, 12)
    stock, fast, _ = both(tmp_path, lambda x: function(RandomGraph(0), x), [None, 8, None, None])
    with steps() as labels:
        assert_agree(modes.predict(fast, x), modes.predict(stock, x))
    assert sum(label in each for each in labels) == count


def joined_in_a_neck(x, y):
    return RandomGraph(0).pointwise(paddle.concat([resized(x), y], 1), 4)


def joined_in_a_stem(x, y):
    weight = RandomGraph(0).weight(4, 64, 3, 3)
    return F.conv2d(paddle.concat([resized(x), y], 1), weight, stride=2, padding=1)


@pytest.mark.parametrize("network", [joined_in_a_neck, joined_in_a_stem])
def test_a_concat_that_is_gone_takes_the_same_sizes(network, tmp_path):
    _, fast, _ = both(tmp_path, network, [None, 48, None, None], [None, 16, None, None])
    (empty,) = modes.predict(fast, noise(0, 48, 4, 6), noise(0, 16, 8, 12))
    assert empty.shape[:2] == (0, 4)
    for batch, height, width in [(2, 1, 1), (2, 12, 8), (1, 16, 12), (2, 7, 12)]:
        with pytest.raises(Exception, match="may differ only along axis 1"):
            modes.predict(fast, noise(2, 48, 4, 6), noise(batch, 16, height, width))


@pytest.mark.any_paddle
@pytest.mark.parametrize("reduce", [paddle.mean, paddle.sum, paddle.max], ids=lambda f: f.__name__)
def test_threads_share_a_pool_of_whole_images_and_get_the_same_bits(reduce, tmp_path):
    def network(x):
        return reduce(RandomGraph(0).pointwise(x, 19), [2, 3])

    stock, fast, _ = both(tmp_path, network, [None, 3, None, None])
    x, results = noise(2, 3, 90, 121) + 1, set()
    for threads in (1, 2, 5):
        pe.set_num_threads(threads)
        with steps() as labels:
            results |= {
                modes.predict(fast, x)[0][0].tobytes(),
                modes.predict(fast, x[:1])[0].tobytes(),
            }
    assert len(results) == 1 and any(label.endswith(" 2x19x30") for label in labels)
    assert_agree(modes.predict(fast, x), modes.predict(stock, x))
