import numpy as np
import paddle
import pytest

import paddle_ext as pe
from tests.support import modes

X, WEIGHT = np.ones([1, 4, 6, 6], "float32"), np.ones([4, 1, 3, 3], "float32")


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"stride": 0}, ValueError, "stride must be from 1"),
        ({"stride": 1.5}, TypeError, "stride must be an integer, got 1.5"),
        ({"stride": [1, 1, 1]}, ValueError, "stride must be an integer or a pair"),
        ({"dilation": 2**40}, ValueError, "dilation must be from 1 to 2147483647"),
        ({"padding": -1}, ValueError, "padding must be from 0"),
        ({"padding": "FULL"}, ValueError, "padding must be one of"),
        ({"padding": [1, 2, 3]}, ValueError, "padding must be .* got .1, 2, 3."),
        ({"padding": [[0, 0], [1, 1], [1, 1], [0, 0]]}, ValueError, "batch and channel"),
        ({"data_format": "%s"}, ValueError, "data_format must be one of .* got '%s'"),
        ({"cube_math_type": 4}, ValueError, "cube_math_type must be from 0 to 3"),
        ({"bias": np.ones(4)}, TypeError, "bias must be a dense Paddle tensor.*ndarray"),
    ],
)
@pytest.mark.parametrize("mode", ["dygraph", *modes.STATIC])
def test_bad_options(mode, options, error, text):
    with pytest.raises(error, match=f"depthwise_conv2d: .*{text}"):
        modes.run(mode, lambda x, w: pe.depthwise_conv2d(x, w, **options), X, WEIGHT)


@pytest.mark.parametrize(
    ("arrays", "error", "text"),
    [
        ((X[0], WEIGHT), ValueError, "x must be 4-D"),
        ((X, WEIGHT[:3]), ValueError, "weight must hold a positive multiple of x's 4 channels"),
        ((X, WEIGHT.repeat(2, 1)), ValueError, "weight must have shape"),
        ((X, WEIGHT, X[0, 0, 0]), ValueError, r"bias must have shape \[4\]"),
        ((X[:, :, :1, :2], WEIGHT), ValueError, "x must cover the filter"),
        ((X.astype("int32"), WEIGHT), TypeError, "x must have one of the dtypes"),
        ((X, WEIGHT.astype("float64")), TypeError, "weight must have x's dtype float32"),
    ],
)
def test_bad_tensors(mode, arrays, error, text):
    def convolve(x, weight, bias=None):
        return pe.depthwise_conv2d(x, weight, bias, stride=2)

    with pytest.raises(Exception, match=text) as caught:
        modes.run(mode, convolve, *arrays)
    assert mode == "sot" or caught.type is error  # SOT wraps errors in a class of its own


def test_sizes_known_only_at_run_time_are_checked(static_mode):
    with pytest.raises(ValueError, match="x must cover the filter, got a padded height of 2"):
        modes.run(static_mode, pe.depthwise_conv2d, X[:, :, :2], WEIGHT, dynamic=True)


def test_a_refused_call_leaves_the_program_usable(static_mode):
    def recover(x, weight):
        with pytest.raises(ValueError, match="cover the filter"):
            pe.depthwise_conv2d(x, weight, dilation=9)
        return pe.depthwise_conv2d(x, weight)

    assert (modes.run(static_mode, recover, X, WEIGHT)[0] == 9).all()


def test_a_feed_of_another_dtype_is_refused(static_mode):
    with modes.program(static_mode) as (main, _):
        y = pe.depthwise_conv2d(paddle.static.data("x", X.shape), paddle.assign(WEIGHT))
        with pytest.raises(ValueError, match="float64"):
            paddle.static.Executor().run(main, {"x": X.astype("float64")}, [y])


@pytest.mark.parametrize("padding", [10**6, 2**31 - 1])
def test_a_result_too_large_is_refused(padding):
    with pytest.raises(MemoryError, match=r"needs .* GiB.*check padding"):
        pe.depthwise_conv2d(paddle.to_tensor(X), paddle.to_tensor(WEIGHT), padding=padding)


@pytest.mark.parametrize("n", [0, -1, 2.0, "2", 10**6])
def test_bad_thread_counts(n):
    with pytest.raises((TypeError, ValueError), match="set_num_threads: n must be"):
        pe.set_num_threads(n)
    assert pe.get_num_threads() == 1
