"""Optimised graphs give Paddle's results."""

import numpy as np
import paddle
import pytest
from paddle.nn import functional as F

import paddle_ext as pe
from tests.inference.graphs import ACTIVATIONS, RandomGraph, RandomLayer
from tests.inference.support import (
    assert_agree,
    both,
    export_function,
    noise,
    optimised,
    plain_predictor,
    steps,
)
from tests.support import instruction_sets, modes
from tests.support.seeds import seeds


@pytest.mark.parametrize("seed", seeds(50, 16))
def test_random_graph(seed, tmp_path):
    graph = RandomGraph(seed + 4000)
    shape = [None, channels := graph.pick(1, 3, 8, 19), None, None]
    source = export_function(
        modes.DEFAULT_IR, lambda x: graph.build(x, 8), tmp_path / "stock/model", shape
    )
    target, report = optimised(source)
    assert all(
        each.op == "stanh" or "in place" in each.reason or "set_value" in each.op
        for each in report.left
    )
    first, with_zero_rows = noise(2, channels, 9, 14), noise(1, channels, 21, 8)
    with_zero_rows[:, :, 4:15] = 0
    inputs, stock = (first, with_zero_rows, first), plain_predictor(source)
    expected = [modes.predict(stock, x) for x in inputs]
    for _ in instruction_sets.each():
        fast = modes.open_predictor(target)
        for x, outputs in zip(inputs, expected):
            assert_agree(modes.predict(fast, x), outputs, 1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_random_layer_with_statements_that_work_in_place(seed):
    model, x = RandomLayer(seed), paddle.to_tensor(noise(2, 8, 9, 14))
    fast = pe.optimize(model)
    with steps() as labels:
        for given in (x, x * 0, x):
            assert_agree(fast(given), model(given), 1e-4)
    assert labels


@pytest.mark.any_paddle
@pytest.mark.parametrize("seed", range(6))
def test_layers_that_run_a_few_rows_at_a_time_give_the_same_bits_on_any_threads(seed, tmp_path):
    graph = RandomGraph(seed)

    def network(x):
        x = graph.pointwise(x, 16)
        for _ in range(3):
            x = graph.pointwise(graph.conv(F.relu(graph.pointwise(graph.residual(x), 24))), 16)
        return graph.wide_3x3(x)

    stock, fast, _ = both(tmp_path, network, [None, 3, None, None])
    x, results = noise(2, 3, 401, 63), []
    for threads in (1, 2, 5):
        pe.set_num_threads(threads)
        with steps() as labels:
            results += modes.predict(fast, x)
    assert any(", " in label for label in labels)
    assert results[0].tobytes() == results[1].tobytes() == results[2].tobytes()
    assert_agree(results[:1], modes.predict(stock, x), 1e-4)


def test_activations_over_their_whole_range_and_a_nan_stays(isa, tmp_path):
    def each(x):
        layers = (
            x,
            F.conv2d(x, paddle.ones([1, 1, 1, 1])),
            F.conv2d(x.expand([1, 16, 1, -1]), paddle.ones([16, 1, 1, 1]), groups=16),
        )
        return [f(y * 1.0) for y in layers for f in ACTIVATIONS]

    stock, fast, _ = both(tmp_path, each, [1, 1, 1, None])
    magnitudes = np.float32([0, *np.geomspace(1e-6, 80, 300), 500, 1e6])
    x = np.concatenate([magnitudes, -magnitudes]).reshape(1, 1, 1, -1)
    for result, expected in zip(modes.predict(fast, x), modes.predict(stock, x)):
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)
    assert all(np.isnan(y).all() for y in modes.predict(fast, x * np.nan))


@pytest.mark.parametrize("step", RandomGraph.STEPS, ids=lambda step: step.__name__)
def test_a_nan_reaches_all_that_it_does_in_paddle(step, tmp_path):
    graph = RandomGraph(1)
    stock, fast, _ = both(tmp_path, lambda x: step(graph, x), [2, 8, 9, 10])
    x = noise(2, 8, 9, 10)
    x[0, :, 2:7, 2:7] = np.nan
    (result,), (expected,) = modes.predict(fast, x), modes.predict(stock, x)
    assert np.isnan(result[0]).any() and np.isnan(result[np.isnan(expected)]).all()
    assert np.isfinite(expected[1]).any()
    assert_agree([result[1]], [expected[1]])  # the clean image has no NaN that Paddle's lacks


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_winograds_method_keeps_a_bad_number_to_its_own_windows(value, tmp_path):
    stock, fast, _ = both(
        tmp_path,
        lambda x: F.conv2d(x, RandomGraph(0).weight(16, 16, 3, 3), padding=1),
        [1, 16, 20, 20],
    )
    x = noise(1, 16, 20, 20)
    x[0, 3, 9, 9] = value
    (result,) = modes.predict(fast, x)
    assert (~np.isfinite(result)).sum() == 16 * 9
    assert_agree([result], modes.predict(stock, x))


FUSED = {
    "conv, norm and activation": (
        lambda g, x: F.hardswish(g.batch_norm(g.pointwise(x))) * 2 + 1,
        ["conv1x1"],
    ),
    "spelt-out hardswish": (lambda g, x: (y := g.pointwise(x)) * F.relu6(y + 3) / 6, ["conv1x1"]),
    "residual": (
        lambda g, x: F.relu((y := g.depthwise(x)) + g.pointwise(y)),
        ["depthwise3x3", "conv1x1"],
    ),
    "parallel branches": (RandomGraph.branches, ["depthwise5x5"]),
    "pad": (lambda g, x: g.depthwise(F.pad(x, [0, 1, 0, 1])), ["depthwise3x3"]),
    "crop": (lambda g, x: g.batch_norm(g.depthwise(x, 5)[:, :, 1:, 2:]), ["depthwise5x5"]),
    "concat": (
        lambda g, x: paddle.concat([g.pointwise(x), g.depthwise(x)], 1),
        ["conv1x1", "depthwise3x3"],
    ),
    "a value that is read twice": (
        lambda g, x: g.batch_norm(y := g.pointwise(x)) * y,
        ["conv1x1", "multiply", "add", "multiply"],
    ),
}


@pytest.mark.parametrize("name", FUSED)
def test_what_is_fused(name, tmp_path):
    (function, expected), x = FUSED[name], noise(1, 8, 6, 7)
    stock, fast, _ = both(tmp_path, lambda x: function(RandomGraph(0), x), x.shape)
    with steps() as labels:
        assert_agree(modes.predict(fast, x), modes.predict(stock, x))
    assert [label.split()[0] for label in labels] == ["copy", *expected, "copy"]


@pytest.mark.parametrize("is_read_again", [False, True])
def test_assignment_to_a_slice(is_read_again, tmp_path):
    def shortcut(x):
        y = RandomGraph(0).pointwise(x, 9)
        doubled = y * 2
        y = paddle.static.setitem(y, (slice(None), slice(1, 4)), y[:, 1:4] + x)
        return [F.relu(y), doubled][: 1 + is_read_again]

    x = noise(2, 3, 4, 5)
    stock, fast, report = both(tmp_path, shortcut, x.shape)
    assert_agree(modes.predict(fast, x), modes.predict(stock, x))
    assert not modes.HAS_PIR or (report.regions, report.left) == (1, [])


def test_shared_weights_are_folded_apart(tmp_path):
    graph = RandomGraph(0)

    def twice(x):
        weight = graph.weight(8, 8, 3, 3)
        return [graph.batch_norm(F.conv2d(x, weight)), F.conv2d(x * 2 + 1, weight, padding=1) * 3]

    stock, fast, _ = both(tmp_path, twice, [1, 8, 5, 5])
    assert_agree(modes.predict(fast, noise(1, 8, 5, 5)), modes.predict(stock, noise(1, 8, 5, 5)))


def test_more_inputs_and_outputs_than_one_op_holds(tmp_path):
    def wide(x):
        return [F.relu(y) for y in [paddle.stanh(x * float(i)) for i in range(40)]]

    stock, fast, report = both(tmp_path, wide, [2, 3])
    assert_agree(modes.predict(fast, noise(2, 3)), modes.predict(stock, noise(2, 3)))
    assert report.taken["relu"] == 40


@pytest.mark.skipif(not modes.HAS_PIR, reason="Paddle 2.6 cannot feed an empty tensor")
def test_an_empty_batch(tmp_path):
    _, fast, _ = both(tmp_path, RandomGraph(0).residual, [None, 8, 6, 7])
    assert modes.predict(fast, noise(0, 8, 6, 7))[0].shape == (0, 8, 6, 7)
