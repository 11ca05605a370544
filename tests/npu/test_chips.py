"""Which chip does what, and the way round what aclnn cannot do."""

import copy

import numpy as np
import paddle
import pytest

import paddle_ext as pe
from tests.support import contract, modes, references
from tests.support.shapes import AWKWARD_LAYERS, Conv, padded, random_boxes

OLD = ["Ascend910A", "Ascend910B", "Ascend910ProB", "Ascend310P3"]
RECENT = ["Ascend910B1", "Ascend910B4-1", "Ascend910_9391", "Ascend950"]
FORWARD = "aclnnConvDepthwise2d"
STOCK = "Paddle's convolutions"
SMALL = padded(1, 2, 4, 3)


def refuses(chip, dtype, cube_math_type):
    if dtype == "bfloat16":
        return chip in OLD or cube_math_type == 2
    return dtype == "float32" and chip in OLD and cube_math_type in (0, 3)


@pytest.mark.parametrize("cube_math_type", [None, 0, 1, 2, 3])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("chip", OLD + RECENT)
def test_chip_dtype_and_cube_math_type(sim, chip, dtype, cube_math_type):
    sim.set(chip=chip)
    x = paddle.full([1, 1, 1, 1], 1 + 2**-20).astype(dtype)
    weight = paddle.full([1, 1, 1, 1], 2.0).astype(dtype)
    if refuses(chip, dtype, cube_math_type):
        with pytest.raises(ValueError, match=f"{chip} (cannot|has no) .*; (pass|cast)"):
            pe.depthwise_conv2d(x, weight, cube_math_type=cube_math_type)
        return
    expected = int(dtype == "float32" and chip in OLD) if cube_math_type is None else cube_math_type
    calls = sim.counting(FORWARD, f"cubeMathType {expected}")
    y = pe.depthwise_conv2d(x, weight, cube_math_type=cube_math_type)
    assert (calls(), y.dtype) == ([1, 1], x.dtype)
    assert y.astype("float32").item() == (2 + 2**-19 if (dtype, expected) == ("float32", 0) else 2)


def test_lost_precision_is_reported_once(sim, capfd):
    sim.set(chip="Ascend910PremiumA")
    contract.check_conv(SMALL)
    contract.check_conv(SMALL)
    assert (
        capfd.readouterr().err.count("Ascend910PremiumA computes float32 convolutions in float16")
        == 1
    )


@pytest.mark.parametrize(
    ("layer", "dtype", "chip"),
    [
        (padded(1, 2, 70, 3, 64), "float32", "Ascend910B3"),
        (Conv(1, 2, (3, 3), (3, 3), (63, 63), (256,) * 4), "float32", "Ascend910B3"),
        (Conv(1, 2, (3, 300), (1, 2), dilation=(1, 256)), "float32", "Ascend910B3"),
        (padded(1, 65536, 1, 1), "float32", "Ascend910B3"),
        (SMALL, "float64", "Ascend910B3"),
        (SMALL, "float32", "Ascend310B4"),
    ],
    ids=str,
)
def test_convolutions_that_aclnn_cannot_do(sim, layer, dtype, chip):
    sim.set(chip=chip)
    calls = sim.counting(
        FORWARD + "GetWorkspaceSize", "aclnnConvolutionBackwardGetWorkspaceSize", STOCK
    )
    contract.check_conv(layer, dtype=dtype)
    assert calls() == [0, 0, 0]


@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
@pytest.mark.parametrize("name", [name for name in AWKWARD_LAYERS if "bands" not in name])
def test_awkward_layers_without_aclnn(sim, name, data_format):
    sim.set(chip="Ascend310B4")
    contract.check_conv(AWKWARD_LAYERS[name], data_format=data_format)


def test_vast_padding_takes_no_memory():
    x, weight = paddle.ones([1, 1, 3, 3]), paddle.ones([1, 1, 2, 2])
    y = pe.depthwise_conv2d(x, weight, stride=10**6, padding=10**6)
    assert y.numpy().tolist() == [[[[0, 0, 0], [0, 4, 0], [0, 0, 0]]]]


@pytest.mark.parametrize(("dtype", "big"), [("float16", 2048), ("bfloat16", 256)])
def test_half_precision_without_aclnn_sums_in_float32(sim, dtype, big):
    sim.set(decline=561103)
    x = paddle.to_tensor([[[[big, 1.0, 1.0]]]]).astype(dtype)
    y = pe.depthwise_conv2d(x, paddle.ones([1, 1, 1, 3]).astype(dtype))
    assert (y.dtype, y.astype("float32").item()) == (x.dtype, big + 2)


@pytest.mark.parametrize("taps", [255, 256])
def test_the_backward_of_a_very_wide_filter_is_not_sent_to_aclnn(sim, taps):
    calls = sim.counting("aclnnConvolutionBackwardGetWorkspaceSize")
    x, weight = paddle.ones([1, 1, 1, taps]), paddle.ones([1, 1, 1, taps])
    x.stop_gradient = False
    pe.depthwise_conv2d(x, weight).sum().backward()
    assert (x.grad.numpy() == 1).all() and calls() == [taps <= 255]


def test_the_limits_themselves_go_to_aclnn(sim):
    calls = sim.counting(FORWARD)
    contract.check_conv(Conv(1, 1, (2, 2), (2, 2), (63, 63), (255,) * 4, (255, 255)))
    assert calls() == [1]


@pytest.mark.parametrize("chip", [*OLD, "Ascend310B4", *RECENT])
def test_iou_on_every_chip(sim, chip):
    sim.set(chip=chip)
    calls = sim.counting("aclnnIouGetWorkspaceSize")
    contract.check_iou([3], [4])
    assert calls() == [chip in RECENT or "310P" in chip]


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        ([3], [8400], {}),
        ([2, 3], [2, 5057], {}),
        ([8400], [3], {"mode": "iof"}),
        ([8400], [8400], {"aligned": True}),
        ([3, 2000], [3, 2000], {"aligned": True}),
    ],
    ids=str,
)
def test_iou_reaches_the_tail_of_a_large_set(sim, first, second, options):
    a, b, calls = (
        random_boxes(first, seed=1),
        random_boxes(second, seed=2),
        sim.counting("aclnnIou"),
    )
    result = pe.bbox_iou(paddle.to_tensor(a), paddle.to_tensor(b), **options)
    np.testing.assert_allclose(result.numpy(), references.bbox_iou(a, b, **options), atol=1e-6)
    assert calls() != [0]


@pytest.mark.parametrize("chip", ["Ascend310P3", "Ascend910B3", "Ascend950"])
@pytest.mark.parametrize("status", [361001, 561003, 561103])
def test_an_operator_that_declines_is_replaced(sim, chip, status):
    sim.set(chip=chip, decline=status)
    calls = sim.counting(STOCK)
    contract.check_conv(SMALL)
    contract.check_iou([3], [4])
    assert calls() == [0]


@pytest.mark.parametrize("private_formats", [False, True])
def test_accelerate(sim, private_formats):
    stock = paddle.nn.Conv2D(4, 4, 3, stride=2, padding=1, groups=4)
    x, fast = paddle.randn([2, 4, 6, 6]), pe.accelerate(copy.deepcopy(stock))
    expected, calls = stock(x).numpy(), sim.counting(FORWARD, STOCK)
    paddle.set_flags({"FLAGS_npu_storage_format": private_formats})
    try:
        np.testing.assert_allclose(fast(x).numpy(), expected, atol=1e-5)
    finally:
        paddle.set_flags({"FLAGS_npu_storage_format": False})
    assert calls() == [1, private_formats]


def test_autocast_mixes_half_and_single_precision():
    layer, x = pe.DepthwiseConv2D(4, 3), paddle.randn([1, 4, 5, 5])
    with paddle.amp.auto_cast():
        y = layer(x.astype("float16"))
    (gradient,) = paddle.grad(y, layer.weight, paddle.ones(y.shape).astype("float16"))
    assert (y.dtype, gradient.dtype) == (paddle.float16, paddle.float32)
    np.testing.assert_allclose(y.numpy(), layer(x).numpy(), atol=0.01)


@pytest.mark.parametrize("run_mode", ["dygraph", "to_static"][: 1 + modes.HAS_PIR])
def test_py_func_copies_to_the_host_and_back(run_mode):
    def square(x):
        return pe.py_func(np.square, x, paddle.static.InputSpec([2]), lambda x, y, dy: 2 * x * dy)

    results = modes.run(run_mode, square, np.float32([2, 3]), upstream=np.float32([1, 10]))
    assert np.array(results).tolist() == [[4, 9], [4, 60]]
