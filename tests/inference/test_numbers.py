"""Inputs on which a shortcut would show: rounding, extremes, and empty or open sizes."""

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F

import paddle_ext as pe
from paddle_ext._ir.lowering import Lowering
from paddle_ext._paddle.graph import Node, Value
from tests.inference.graphs import RandomGraph
from tests.inference.support import (
    Calling,
    assert_agree,
    both,
    export,
    noise,
    optimised,
    plain_predictor,
    steps,
)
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


def test_softmax_leaves_no_probability_at_zero_and_a_masked_row_is_nan(tmp_path):
    def entropy(x):
        return -((p := F.softmax(x)) * paddle.log(p)).sum(1)

    (ours,), _ = results(tmp_path, entropy, [[0, 1, -1e4], [-np.inf] * 3])
    np.testing.assert_allclose(ours, [0.582203, np.nan], rtol=1e-5)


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
    lowering = Lowering([nodes], {shape: noise(*shape) for shape in weights})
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


def whole(x):
    return x.astype("int32")


def sampled_at_ties(x):
    grid = paddle.to_tensor(np.float32([[[[-0.75, -1], [-0.25, -1], [0.25, -1], [0.75, -1]]]]))
    return F.grid_sample(x.reshape([1, 1, 1, 5]), grid, "nearest")


AS_PADDLE = {
    "a sum of booleans": (lambda x: paddle.logical_not((x > 0) + (x > 1)), [0, 1, 2]),
    "a sum of booleans compared": (lambda x: ((x > 0) + (x > 1)) == (x > 0), [0, 1, 2]),
    "nearly equal": (lambda x: [x == 0, x != 0, x == x], [0, 5e-9, 1e-8, 2e-8, np.inf, np.nan]),
    "a tie of grid_sample": (sampled_at_ties, [1, 2, 3, 4, 5]),
    "argmax beside NaN": (
        lambda x: [x.argmax(1), x.argmin(1)],
        [[1, np.nan, 3], [np.nan, 2, 1], [np.nan] * 3, [-np.inf] * 3, [-0.0, 0, -0.0]],
    ),
    "argmax of long rows and columns": (
        lambda x: [
            pick(y, axis)
            for y in (x, x[:, ::2, 1:])
            for pick in (paddle.argmax, paddle.argmin)
            for axis in range(3)
        ],
        np.round(noise(3, 5, 1300) * 2),
    ),
    "sums and quotients of integers": (
        lambda x: [*(whole(x).sum(axis) for axis in (0, 1, [0, 2])), whole(x) % 3, whole(x) % -3],
        noise(3, 5, 40) * 9,
    ),
    "running sums along each axis": (
        lambda x: [y.cumsum(axis) for y in (x, whole(x * 9), x[:, :1]) for axis in range(3)],
        np.round(noise(3, 5, 300) * 8),
    ),
    "many of the largest": (
        lambda x: [
            y for k in (2, 70, 999) for way in (True, False) for y in x.topk(k, largest=way)
        ],
        np.random.default_rng(0).permutation(3000).reshape(3, -1) - 1500,
    ),
}


@pytest.mark.parametrize("name", AS_PADDLE)
def test_the_paddle_that_read_the_model_is_followed(name, tmp_path):
    function, x = AS_PADDLE[name]
    if "boolean" in name and not modes.HAS_PIR:  # Paddle 2.6 has no sum of booleans in a graph
        function = lambda x: paddle.logical_not(paddle.logical_or(x > 0, x > 1))  # noqa: E731

    def as_floats(x):
        return [y.astype("float32") for y in paddle.utils.flatten(function(x))]

    for ours, theirs in zip(*results(tmp_path, as_floats, x)):
        np.testing.assert_array_equal(ours, theirs)


def test_any_and_all_of_integers():
    model = Calling(lambda x: [(x * 2).any(1), (x * 2).all(1)])
    with steps() as labels:
        results = pe.optimize(model)(paddle.to_tensor([[0, 2], [0, 0], [4, -4]]))
    assert labels and [y.tolist() for y in results] == [[True, False, True], [False, False, True]]


def test_an_einsum_whose_summed_axis_turns_out_to_broadcast(tmp_path):
    def network(x):
        return paddle.einsum("ij,jk->ik", x[:, : paddle.shape(x)[0]], x.transpose([1, 0]))

    x = noise(1, 4)
    _, ours, _ = both(tmp_path, network, [None, None])
    assert_agree(modes.predict(ours, x), [x[:, :1] * x.sum()])


@pytest.mark.any_paddle
def test_a_long_chain_of_additions(tmp_path):
    def network(x):
        y = x
        for _ in range(1100):
            y = y + 0.25
        return x * y

    assert_agree(*results(tmp_path, network, noise(3)))


class Nested(nn.Layer):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        y, i = self.fc(x), paddle.zeros([1])
        while i < 2:
            j = paddle.zeros([1])
            while j < 3:
                y, j = paddle.tanh(self.fc(y)) + i, j + 1
            y, i = y * 2, i + 1
        return y


class Indexing(Nested):
    def forward(self, x):
        rows = []
        for i in range(paddle.shape(x)[0]):
            total = paddle.zeros([4])
            for j in range(paddle.shape(x)[1]):
                total = total + x[i, j] * self.fc.bias + x[i]
            rows.append(total * 2)
        return paddle.stack(rows)


class GainingAxes(Nested):
    def forward(self, x):
        total = paddle.zeros([])
        for _ in range(paddle.shape(x)[0]):
            for _column in range(paddle.shape(x)[1]):
                total = total * 2 + self.fc(x)
        return total * 3


# PIR has no loop that changes a rank.
@pytest.mark.parametrize("kind", [Nested, Indexing, *[GainingAxes] * (not modes.HAS_PIR)])
def test_nested_loops(kind, tmp_path):
    source = export(kind(), tmp_path / "stock" / "model", [None, 4])
    fast, stock = modes.open_predictor(optimised(source)[0]), plain_predictor(source)
    for seed in range(2):
        assert_agree(*(modes.predict(each, noise(2, 4, seed=seed)) for each in (fast, stock)))


@pytest.mark.parametrize(("qmax", "is_taken"), [(127, True), (448, False), (57344, False)])
def test_a_limit_that_means_float8_is_left_to_paddle(qmax, is_taken):
    x, y, scale, zero = (Value(shape, "float32", None) for shape in [(4,), (4,), (1,), (1,)])
    nodes = [
        Node("parameter", [], [w], {"parameter_name": i}, []) for i, w in enumerate([zero, scale])
    ]
    nodes.append(Node("quantize_linear", [x, scale, zero], [y], {"qmin": -qmax, "qmax": qmax}, []))
    lowering = Lowering([nodes], {0: np.float32([0]), 1: np.float32([1])})
    assert (y in lowering.definitions) == is_taken


def test_int32_ids_for_an_int64_input(tmp_path):
    model, spec = nn.Sequential(nn.Embedding(9, 4)), paddle.static.InputSpec([None], "int64")
    paddle.jit.save(model, str(tmp_path / "stock" / "model"), [spec])
    target, _ = optimised(tmp_path / "stock" / "model")
    assert_agree(modes.predict(target, np.int32([8, 0])), [model[0].weight.numpy()[[8, 0]]])


def test_a_pool_of_a_large_window_keeps_a_small_spread(isa, tmp_path):
    x = np.float32(100 + 0.01 * np.random.default_rng(0).random((1, 2, 1024, 1024)))
    (ours,), _ = results(tmp_path, lambda x: F.avg_pool2d(x, [1024, 512]), x)
    np.testing.assert_allclose(ours[..., 0, 0], x[..., :512].mean((2, 3), "float64"), atol=2e-5)
