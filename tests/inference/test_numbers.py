"""Inputs on which a shortcut would show: rounding, extremes, and empty or open sizes."""

import numpy as np
import paddle
import pytest
from paddle.nn import functional as F

from paddle_ext._paddle.graph import Node, Value
from paddle_ext.inference.lowering import lower
from tests.inference.graphs import RandomGraph
from tests.inference.support import assert_agree, both, noise
from tests.support import modes

takes_empty_tensors = pytest.mark.skipif(
    paddle.__version__ < "3.3", reason="Paddle's own kernels do not"
)


def results(folder, function, x, shape=None, is_whole=True):
    """Ours and Paddle's."""
    stock, fast, report = both(folder, function, shape or np.shape(x))
    assert not is_whole or not report.left
    return [modes.predict(each, np.float32(x)) for each in (fast, stock)]


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize(
    ("size", "scale"), [(90, 0.7), (90, 1.3), (31, 1.1), (10, 2.3), (49, 1 / 7)]
)
def test_a_resize_rounds_as_paddle_does(mode, size, scale, tmp_path):
    def resize(x):
        return F.interpolate(x, scale_factor=scale, mode=mode)

    assert_agree(*results(tmp_path, resize, noise(1, 2, size, size), [1, 2, None, None]))


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda x: paddle.floor(x / paddle.full([1], 41.0)), 41, 1),
        (lambda x: (x - 1e6) * 0.3, 1e6, 0),
        (lambda x: (x + 1e8) - 1e8, 1, 0),
        (F.swish, -3e38, 0),
        (lambda x: F.gelu(x, approximate=True), -3e38, 0),
    ],
)
def test_a_fold_that_would_show_is_not_made(function, x, expected, tmp_path):
    (ours,), _ = results(tmp_path, function, [x], is_whole=False)
    assert ours.item() == pytest.approx(expected, abs=1e-30)


def test_softmax_leaves_no_probability_at_zero(tmp_path):
    def entropy(x):
        return -((p := F.softmax(x)) * paddle.log(p)).sum(1)

    (ours,), _ = results(tmp_path, entropy, [[0, 1, -1e4], [-np.inf] * 3])
    np.testing.assert_allclose(ours, [0.582203, np.log(3)], rtol=1e-5)


def test_a_squeeze_of_an_axis_that_turns_out_longer(tmp_path):
    function = lambda x: F.relu(F.relu(x).squeeze(1))  # noqa: E731
    assert_agree(*results(tmp_path, function, noise(4, 50), [None, None], is_whole=False))


@takes_empty_tensors
@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: F.relu(x).sum(1), (2, 0, 3)),
        (lambda x: F.sigmoid(paddle.matmul(x, x, transpose_x=True)), (2, 0, 3)),
        (lambda x: F.relu(x).reshape([0, -1]), (0, 2, 3)),
    ],
    ids=["sum", "matmul", "reshape"],
)
def test_an_empty_axis(function, shape, tmp_path):
    assert_agree(*results(tmp_path, function, noise(*shape), [None] * 3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, size: x[:, size - 4],
        lambda x, size: paddle.expand(x, [2, 2, size - 4]),
        lambda x, size: x.reshape([size - 3, -1]),
    ],
    ids=["index", "expand", "reshape"],
)
def test_a_size_that_turns_out_to_have_a_special_meaning(function, tmp_path):
    def network(x):
        return F.relu(function(x * 2, paddle.shape(x)[1]))

    assert_agree(*results(tmp_path, network, noise(2, 3), [None, None], is_whole=False))


def test_an_image_smaller_than_the_filter(tmp_path):
    def conv(x):
        return F.conv2d(x, RandomGraph(0).weight(8, 3, 3, 3), stride=2)

    assert_agree(*results(tmp_path, conv, noise(1, 3, 2, 2), [1, 3, None, None]))


def test_a_gain_that_broadcasts_is_no_layer_norms(tmp_path):
    def norm(x):
        centred = x - x.mean(1, keepdim=True)
        deviation = paddle.sqrt((centred * centred).mean(1, keepdim=True) + 0.1)
        return centred / deviation * RandomGraph(0).weight(2) + 1

    assert_agree(*results(tmp_path, norm, noise(3, 1)))


@pytest.mark.parametrize(
    ("op", "weights", "attributes"),
    [
        ("linear_v2", [(4, 4), (4,)], {"transpose_weight": False}),
        ("matmul", [(4, 4)], {"transpose_x": False, "alpha": 1.0, "head_number": 1}),
        ("var", [], {"axis": [0, 1], "keepdim": True, "correction": 1.0, "unbiased": True}),
    ],
)
def test_ops_that_only_other_builds_of_paddle_write_are_taken(op, weights, attributes):
    """On a made-up graph, since this build cannot write them."""
    x, y, *stored = (Value(shape, "float32", None) for shape in [(2, 4), (2, 4), *weights])
    nodes = [Node("parameter", [], [w], {"parameter_name": w.shape}, []) for w in stored]
    nodes.append(Node(op, [x, *stored], [y], attributes, []))
    lowering = lower([nodes], {shape: noise(*shape) for shape in weights})
    assert not lowering.reasons and y in lowering.definitions


@pytest.mark.parametrize("axis", [0, -1])
def test_log_softmax(axis, isa, tmp_path):
    x = noise(5, 37) * np.geomspace(1e-3, 100, 5)[:, None] + 1000
    ours, theirs = results(tmp_path, lambda x: F.log_softmax(x, axis), x)
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
def test_padding_from_the_edges(mode, tmp_path):
    def network(x):
        graph = RandomGraph(0)
        return [
            F.pad(x, [4, 1, 0, 3], mode),
            graph.depthwise(F.pad(graph.pointwise(x), [1, 2, 3, 1], mode)),
        ]

    assert_agree(*results(tmp_path, network, noise(2, 9, 4, 5), [None, 9, None, None]))
