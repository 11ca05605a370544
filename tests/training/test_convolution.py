import copy
import resource

import numpy as np
import paddle
import pytest
from paddle import nn

import paddle_ext as pe
from tests.support import process
from tests.training.twins import assert_close, check_twins, normal, recording, step

# Conv2D's arguments, and the batch, height and width.
LAYERS = {
    "several blocks an image": ((17, 9, 1), (2, 50, 47)),
    "several images a block": ((24, 50, 1), (11, 7, 7)),
    "strips of a large filter": ((300, 260, 1), (3, 9, 15)),
    "one pixel": ((40, 10, 1), (5, 1, 1)),
    "one channel": ((1, 1, 1), (1, 3, 2)),
    "strided pointwise": ((140, 5, 1, 2), (2, 9, 8)),
    "padded pointwise": ((6, 5, 1, 1, 1), (2, 4, 4)),
    "stem": ((3, 16, 3, 2, 1), (2, 81, 70)),
    "small stem": ((3, 5, 3, 2, "SAME"), (7, 8, 9)),
    "an image smaller than the filter": ((3, 8, 3, 2), (2, 2, 2)),
    "patches": ((3, 8, 4, 4), (2, 18, 17)),
    "wide and dilated": ((4, 3, (7, 5), (1, 3), [1, 2, 9, 0], 2), (2, 16, 12)),
}


def small_integers(*shape):
    return np.float32(np.random.default_rng(1).integers(-3, 4, shape))


@pytest.mark.parametrize("name", LAYERS)
def test_values_and_gradients_are_exact_on_integers(name, isa):
    arguments, (batch, height, width) = LAYERS[name]
    layer = nn.Conv2D(*arguments)
    layer.weight.set_value(small_integers(*layer.weight.shape))

    def run(model, x):
        x = paddle.to_tensor(x, stop_gradient=False)
        y = model(x)
        dy = paddle.to_tensor(small_integers(*y.shape))
        return [y, *paddle.grad(y, [x, *model.parameters()], dy)]

    x = small_integers(batch, arguments[0], height, width)
    assert check_twins(layer, x, run, tolerance=0) == ["conv2d_bias"]


@pytest.mark.parametrize("name", ["several blocks an image", "strips of a large filter", "stem"])
def test_same_bits_on_any_thread_count(name):
    arguments, (batch, height, width) = LAYERS[name]
    layer, results = pe.accelerate(nn.Conv2D(*arguments)), set()
    for threads in (1, 2, 5):
        pe.set_num_threads(threads)
        layer.clear_gradients()
        outputs = step(layer, normal(batch, arguments[0], height, width))
        results.add(b"".join(output.numpy().tobytes() for output in outputs))
    assert len(results) == 1


def test_padding_modes():
    layer = nn.Conv2D(3, 4, 3, padding=1, padding_mode="reflect")
    assert check_twins(layer, normal(2, 3, 6, 7)) == ["conv2d_bias"]


def test_float64_stays_with_paddle():
    layer = nn.Conv2D(3, 4, 1)
    layer.to(dtype="float64")
    x = paddle.randn([2, 3, 4, 4], "float64")
    expected = layer(x)
    with recording() as names:
        np.testing.assert_array_equal(pe.accelerate(layer)(x), expected)
    assert not names


@pytest.mark.parametrize(
    ("shape", "complaint"), [([1, 4, 8, 8], "channels"), ([1, 3, 2, 8], "cover the filter")]
)
def test_a_wrong_input_is_refused(shape, complaint):
    with pytest.raises(ValueError, match=complaint):
        pe.accelerate(nn.Conv2D(3, 4, 3))(paddle.ones(shape))


def test_large_results_keep_their_values_while_others_come_and_go():
    layer = pe.accelerate(
        nn.Conv2D(1, 1, 1, weight_attr=nn.initializer.Constant(1), bias_attr=False)
    )
    rng, held = np.random.default_rng(0), {}
    for value in range(200):
        held[rng.integers(12)] = (
            value,
            layer(paddle.full([1, 1, rng.integers(33, 300), 1001], value)),
        )
        assert all((y.numpy()[0, 0, [0, -1]] == value).all() for value, y in held.values())


@pytest.mark.any_paddle
def test_the_pool_offers_its_pages_only_once_training_has_stopped():
    code = """
        import time, paddle, paddle_ext as pe

        def offered_mib():
            fields = open("/proc/self/smaps_rollup").read().split()
            return int(fields[fields.index("LazyFree:") + 1]) >> 10

        layer = pe.accelerate(paddle.nn.Conv2D(1, 100, 1))
        for _ in range(3):
            layer(paddle.ones([1, 1, 512, 512]))
            time.sleep(0.1)
            assert offered_mib() < 10
        while offered_mib() < 80:
            time.sleep(0.1)
    """
    process.python(code)


def test_a_freed_result_is_used_again():
    layer, x = pe.accelerate(nn.Conv2D(1, 40, 1, bias_attr=False)), paddle.ones([1, 1, 512, 512])
    faults = []
    for _ in range(3):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        layer(x)
        faults.append(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before)
    assert faults[-1] < 1000, "40 MB is 10,000 pages, and more than malloc ever keeps"


@pytest.mark.parametrize(
    ("layer", "shape", "op"),
    [
        (lambda: nn.Linear(9, 20), (9,), "linear_bias"),
        (lambda: nn.Linear(9, 3, bias_attr=False), (2, 3, 50, 9), "linear"),
        (lambda: nn.Conv2D(6, 20, (5, 2), (1, 2), 2, 2), (3, 6, 11, 13), "conv2d_bias"),
        (lambda: nn.Conv2D(17, 19, 3, padding=1), (3, 17, 20, 23), "conv2d_bias"),
        (lambda: nn.Conv2D(12, 9, 3, 2, 1, groups=3), (2, 12, 11, 13), "conv2d_bias"),
    ],
)
def test_linear_dense_and_grouped_layers(layer, shape, op, isa):
    assert check_twins(layer(), normal(*shape)) == [op]


def test_a_second_derivative_is_right_and_a_third_is_refused():
    def curvature(model):
        x = paddle.to_tensor(normal(5, 2), stop_gradient=False)
        (slope,) = paddle.grad(model(x).sum(), x, create_graph=True)
        return paddle.grad(slope[:, 0].sum(), x, create_graph=True)[0]

    stock = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))
    ours, expected = curvature(pe.accelerate(copy.deepcopy(stock))), curvature(stock)
    assert_close([ours], [expected])
    expected.square().sum().backward()
    with pytest.raises((NotImplementedError, OSError), match="no third derivatives"):
        ours.square().sum().backward()
