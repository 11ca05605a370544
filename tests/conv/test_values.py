import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paddle.nn import functional as F

import paddle_ext as pe
from paddle_ext._native import library
from tests.support import modes, references
from tests.support.contract import check_conv
from tests.support.shapes import AWKWARD_LAYERS, Conv, padded

FORMATS = ["NCHW", "NHWC"]


@st.composite
def layers(draw):
    def pair(least, most):
        return draw(st.tuples(st.integers(least, most), st.integers(least, most)))

    kernel, dilation, padding = pair(1, 8), pair(1, 3), pair(0, 5) + pair(0, 5)
    pads = (sum(padding[:2]), sum(padding[2:]))
    size = tuple(
        max((k - 1) * d + 1 - p, 1) + n for k, d, p, n in zip(kernel, dilation, pads, pair(0, 40))
    )
    channels = draw(st.sampled_from([1, 3, 4, 7, 8, 9, 15, 16, 17, 33]))
    multiplier = draw(st.sampled_from([1, 1, 1, 2, 3]))
    return Conv(
        draw(st.integers(1, 2)), channels, size, kernel, pair(1, 4), padding, dilation, multiplier
    )


@pytest.mark.any_paddle
@settings(max_examples=60)
@given(layers(), st.sampled_from(["float32", "float64"]), st.sampled_from(FORMATS), st.booleans())
def test_any_geometry(isa, kernel, layer, dtype, data_format, bias):
    check_conv(layer, "dygraph", dtype, data_format, bias)


@pytest.mark.any_paddle
@settings(max_examples=100)
@given(
    st.tuples(st.integers(7, 16), st.integers(18, 90)),
    st.tuples(st.integers(1, 2), st.integers(1, 2)),
    st.tuples(*[st.integers(0, 3)] * 4),
    st.sampled_from([(1, 1), (1, 1), (2, 2), (1, 3)]),
    st.sampled_from([1, 1, 2]),
)
def test_3x3_filters_on_wide_planes(isa, size, stride, padding, dilation, multiplier):
    check_conv(Conv(2, 2, size, (3, 3), stride, padding, dilation, multiplier))


@pytest.mark.any_paddle
@settings(max_examples=100)
@given(st.integers(1, 3), st.integers(1, 19), st.tuples(st.integers(1, 30), st.integers(1, 40)))
def test_3x3_filters_on_small_planes(isa, batch, channels, size):
    check_conv(padded(batch, channels, size, 3))


@pytest.fixture(
    params=enumerate(["best", "windows", "columns", "channels", "transposed", "flat"]),
    ids=lambda p: p[1],
)
def kernel(request):
    """Has one kernel take every shape that it can."""
    library.library().paddle_ext_force_depthwise_kernel(request.param[0])
    yield
    library.library().paddle_ext_force_depthwise_kernel(0)


@pytest.mark.parametrize("data_format", FORMATS)
@pytest.mark.parametrize("name", AWKWARD_LAYERS)
def test_awkward_layers(isa, kernel, name, data_format):
    check_conv(AWKWARD_LAYERS[name], data_format=data_format)


@pytest.mark.parametrize("data_format", FORMATS)
@pytest.mark.parametrize("name", AWKWARD_LAYERS)
def test_devices_without_our_kernel(composed, name, data_format):
    composed(True)
    check_conv(AWKWARD_LAYERS[name], data_format=data_format)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("dynamic", [True, False])
def test_every_mode(mode, bias, dynamic):
    check_conv(AWKWARD_LAYERS["multiplier 2"], mode, bias=bias, dynamic=dynamic)


def test_empty_batch(mode):
    check_conv(padded(0, 4, 5, 3), mode)


@pytest.mark.parametrize("data_format", FORMATS)
@pytest.mark.parametrize(
    "padding", [0, 2, [1, 2], (0, 3, 2, 1), "SAME", "same", "VALID", [[1, 2], [3, 0]]], ids=str
)
def test_agrees_with_paddle(padding, data_format):
    x, weight, bias, _ = map(paddle.to_tensor, Conv(2, 6, (10, 13), (4, 3), multiplier=2).arrays())
    if isinstance(padding, list) and isinstance(padding[0], list):
        padding = [[0, 0], *padding]
        padding.insert(data_format.index("C"), [0, 0])
    if data_format == "NHWC":
        x = x.transpose([0, 2, 3, 1])
    expected = F.conv2d(x, weight, bias, 2, padding, groups=6, data_format=data_format)
    result = pe.depthwise_conv2d(x, weight, bias, 2, padding, data_format=data_format)
    np.testing.assert_array_equal(result.numpy(), expected.numpy())


def test_same_padding_honours_dilation():
    layer = Conv(1, 2, (8, 9), (3, 3), (2, 2), (1, 2, 2, 2), (2, 2))
    x, weight, bias, dy = layer.arrays()
    result = pe.depthwise_conv2d(*map(paddle.to_tensor, (x, weight, bias)), 2, "SAME", 2)
    np.testing.assert_array_equal(
        result, references.depthwise_conv2d(layer, x, weight, bias, dy)[0]
    )


def test_one_pixel_meets_only_the_centre_tap():
    weight = paddle.arange(9, dtype="float32").reshape([1, 1, 3, 3])
    assert pe.depthwise_conv2d(paddle.full([1, 1, 1, 1], 2.0), weight, padding=1).item() == 8


@pytest.mark.parametrize("data_format", FORMATS)
def test_huge_steps_need_no_huge_scratch(data_format):
    x, weight, step = paddle.ones([1, 20, 20, 20]), paddle.ones([20, 1, 3, 3]), 10**9
    x.stop_gradient = weight.stop_gradient = False
    y = pe.depthwise_conv2d(x, weight, None, step, 2 * step, step, data_format)
    y.sum().backward()
    assert (y.size, y.numpy().min(), y.numpy().max()) == (180, 1, 1)
    assert (x.grad.sum().item(), weight.grad.sum().item()) == (180, 180)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_the_float32_result_rounded_once(dtype):
    halves = [
        paddle.randn(s).astype(dtype) for s in ([2, 5, 9, 9], [5, 1, 7, 7], [5], [2, 5, 3, 3])
    ]

    def run(x, weight, bias, dy):
        x.stop_gradient = weight.stop_gradient = bias.stop_gradient = False
        y = pe.depthwise_conv2d(x, weight, bias)
        return [y, *paddle.grad(y, [x, weight, bias], dy)]

    for single, half in zip(run(*(t.astype("float32") for t in halves)), run(*halves)):
        np.testing.assert_array_equal(half.numpy(), single.astype(dtype).numpy(), strict=True)


def test_strided_views():
    x = paddle.randn([2, 9, 12, 4]).transpose([0, 3, 1, 2])[:, :, ::2]
    weight = paddle.randn([4, 1, 3, 3])
    expected = pe.depthwise_conv2d(paddle.to_tensor(x.numpy()), weight)
    np.testing.assert_array_equal(pe.depthwise_conv2d(x, weight), expected)


@pytest.mark.parametrize("corner", [0, -1])
@pytest.mark.parametrize(
    "layer",
    [
        padded(1, 3, (9, width), k, stride)
        for width in (13, 69)
        for k in (3, 5)
        for stride in (1, 2)
    ],
    ids=str,
)
def test_nan_reaches_only_its_own_windows(isa, layer, corner):
    """A corner lies beside other rows and planes in memory."""
    x, weight, _, dy = (np.ones_like(array) for array in layer.arrays())
    x[0, 1, corner, corner] = dy[0, 1, corner, corner] = np.nan
    y, dx, dweight = modes.run(
        "dygraph",
        lambda *inputs: pe.depthwise_conv2d(*inputs, **layer.options),
        x,
        weight,
        upstream=dy,
    )
    reach = layer.kernel[0] // 2
    assert np.isnan(y).sum() == np.isnan(y[0, 1]).sum() == (reach // layer.stride[0] + 1) ** 2
    assert np.isnan(dx).sum() == np.isnan(dx[0, 1]).sum() == (reach + 1) ** 2
    assert np.isfinite(dweight[::2]).all()


@pytest.mark.parametrize("data_format", FORMATS)
@pytest.mark.parametrize(
    "layer",
    [padded(3, 3, 150, 3), padded(11, 70, 14, 5, 2), padded(2, 37, 61, 3, 2), padded(9, 75, 13, 3)],
    ids=str,
)
def test_any_thread_count_gives_the_same_bits(isa, layer, data_format):
    rng = np.random.default_rng(0)
    x, weight, bias, dy = (rng.standard_normal(a.shape, "float32") for a in layer.arrays())
    if data_format == "NHWC":
        x, dy = x.transpose(0, 2, 3, 1), dy.transpose(0, 2, 3, 1)

    def run(threads):
        pe.set_num_threads(threads)
        results = modes.run(
            "dygraph",
            lambda *inputs: pe.depthwise_conv2d(*inputs, **layer.options, data_format=data_format),
            *(x, weight, bias),
            upstream=dy,
        )
        return [result.tobytes() for result in results]

    assert run(1) == run(2) == run(5)


@pytest.mark.any_paddle
def test_offsets_past_32_bits():
    """Only the pages that the strided filter reads are ever touched."""
    height = 2**31 // 1024 + 2
    x = np.zeros((1, 1, height, 1024), "float32")
    x[0, 0, -1, 0] = 3
    tensor = paddle.base.core.eager.Tensor(value=x, place=paddle.CPUPlace(), zero_copy=True)
    y = pe.depthwise_conv2d(
        tensor.reshape([1, 1, height, 1024]), paddle.ones([1, 1, 1, 1]), stride=height - 1
    )
    assert y.numpy().ravel().tolist() == [0, 3]
