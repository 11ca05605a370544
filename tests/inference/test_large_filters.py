"""Filters of 5x5 and more, which run by FFT on a large image."""

import numpy as np
import pytest
from paddle.nn import functional as F

import paddle_ext as pe
from tests.inference.graphs import RandomGraph
from tests.inference.support import (
    assert_agree,
    both,
    export_function,
    noise,
    optimised,
    plain_predictor,
)
from tests.support import instruction_sets, modes

pytestmark = pytest.mark.any_paddle

# Inputs, outputs, the filter's sides, dilation and padding. The last one's filters leave the cache.
LAYERS = [
    (16, 16, 5, 5, 1, 2),
    (19, 21, 7, 7, 1, 0),
    (17, 33, 9, 6, 1, [1, 7, 4, 0]),
    (20, 18, 5, 5, 2, 4),
    (83, 25, 9, 9, 1, 4),
]


def convolve(x, layer):
    inputs, outputs, height, width, dilation, padding = layer
    graph = RandomGraph(0)
    weight, bias = graph.weight(outputs, inputs, height, width), graph.weight(outputs)
    return F.conv2d(x, weight, bias, padding=padding, dilation=dilation)


@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_each_layer_with_a_sum_and_an_activation_on_any_threads_and_batch(layer, tmp_path):
    def network(x):
        return F.relu(convolve(x, layer) + convolve(x[:, :1] * 2, (1, *layer[1:])))

    shape = [None, layer[0], None, None]
    source = export_function(modes.DEFAULT_IR, network, tmp_path / "stock/model", shape)
    target, stock = optimised(source)[0], plain_predictor(source)
    large, small = noise(2, layer[0], 53, 67), noise(1, layer[0], 10, 9)
    expected = [modes.predict(stock, x) for x in (large, small)]
    for _ in instruction_sets.each():
        fast = modes.open_predictor(target)
        assert_agree(modes.predict(fast, small), expected[1])
        assert_agree(results := modes.predict(fast, large), expected[0])
    for threads in (2, 5):
        pe.set_num_threads(threads)
        assert modes.predict(fast, large)[0].tobytes() == results[0].tobytes()
        assert modes.predict(fast, large[1:])[0].tobytes() == results[0][1].tobytes()


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
def test_a_bad_number_keeps_to_its_own_windows(value, tmp_path):
    x = noise(1, 83, 50, 50)
    stock, fast, _ = both(tmp_path, lambda x: convolve(x, LAYERS[-1]), x.shape)
    x[0, 3, 30, 17] = value
    (result,), (expected,) = modes.predict(fast, x), modes.predict(stock, x)
    assert (np.isfinite(result) == np.isfinite(expected)).all()
    result[..., 26:35, 13:22] = expected[..., 26:35, 13:22] = 0
    assert_agree([result], [expected])


def test_a_window_of_zeros_stays_zero_where_a_comparison_would_show_it(tmp_path):
    def network(x):
        return [
            F.conv2d(x, RandomGraph(0).weight(16, 16, 9, 9)) != 0,
            F.conv2d(x, RandomGraph(1).weight(16, 16, 9, 9)),
        ]

    x = noise(1, 16, 60, 60)
    x[:, :, 10:25, 10:25] = 0
    stock, fast, _ = both(tmp_path, network, x.shape)
    (is_set, sums), (expected, _) = modes.predict(fast, x), modes.predict(stock, x)
    assert (is_set == expected).all() and not is_set[..., 10:17, 10:17].any()
    assert sums[..., 10:17, 10:17].any()  # the other layer did run by FFT
