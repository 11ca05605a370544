"""The ops' shared contract on npu. With --hardware, this file runs on real devices."""

import contextlib

import paddle
import pytest

import paddle_ext as pe
from tests.support import contract, modes, rotated
from tests.support.shapes import AWKWARD_LAYERS

DEVICES = paddle.device.get_available_custom_device()[:2]
CONVOLUTION = ("aclnnConvDepthwise2d", "aclnnConvolutionBackward")
# Paddle 2.6's static Executor does not run on the simulated device.
MODES = ["dygraph", "pir", "to_static"] if modes.HAS_PIR else ["dygraph"]
LAYERS = [name for name in AWKWARD_LAYERS if "bands" not in name and "above the image" not in name]


@pytest.fixture(params=DEVICES)
def calls(request, sim):
    """Selects a device. `with calls(names, n)` checks that each operator ran n times on it."""
    paddle.set_device(request.param)

    @contextlib.contextmanager
    def expect(operators, times=1):
        made = sim and sim.counting(*(f"{name} on {request.param}" for name in operators))
        yield
        assert sim is None or made() == [times] * len(operators)

    return expect


def test_the_devices_exist(sim):
    assert ["npu:0", "npu:1"][: 2 if sim else max(len(DEVICES), 1)] == DEVICES


@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
@pytest.mark.parametrize("name", LAYERS)
def test_convolution(calls, name, data_format):
    with calls(CONVOLUTION):
        contract.check_conv(AWKWARD_LAYERS[name], data_format=data_format)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("run_mode", MODES)
def test_convolution_in_every_mode(calls, run_mode, bias):
    with calls(CONVOLUTION):
        contract.check_conv(AWKWARD_LAYERS["uneven pads"], run_mode, bias=bias, dynamic=True)


def test_convolution_in_float16(calls):
    with calls(CONVOLUTION):
        contract.check_conv(AWKWARD_LAYERS["multiplier 2"], dtype="float16")


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("pixel_offset", [False, True])
@pytest.mark.parametrize("box_mode", contract.BOX_MODES)
def test_iou(calls, box_mode, pixel_offset, aligned):
    with calls(["aclnnIou"], (1 if aligned else 2) * (box_mode in ("iou", "iof"))):
        contract.check_iou(
            [2, 5], [5 if aligned else 3], mode=box_mode, pixel_offset=pixel_offset, aligned=aligned
        )


@pytest.mark.parametrize("run_mode", MODES)
def test_boxes_in_every_mode(calls, run_mode):
    with calls(["aclnnIou"]):
        contract.check_iou([4], [3], run_mode, dynamic=True)
    contract.check_iou([4], [3], run_mode, mode="ciou", box_format="cxcywh")
    contract.check_match([2, 4], [3], run_mode)


@pytest.mark.parametrize("box_mode", contract.BOX_MODES)
def test_degenerate_and_nan_boxes(calls, box_mode):
    with calls(["aclnnIou"], int(box_mode in ("iou", "iof"))):
        contract.check_degenerate_boxes(box_mode)
    contract.check_nan_boxes(box_mode)


@pytest.mark.parametrize("box_format", rotated.FORMATS)
@pytest.mark.parametrize("run_mode", MODES)
def test_rotated_boxes(calls, run_mode, box_format):
    with calls(["aclnnIou"], 0):
        rotated.check_iou([2, 4], [3], run_mode, box_format=box_format)
        rotated.check_match([4], [3], run_mode, box_format=box_format)


@pytest.mark.parametrize("categories", [0, 2])
@pytest.mark.parametrize("run_mode", MODES)
def test_nms(calls, run_mode, categories):
    rotated.check_nms(20, "cxcywha", run_mode, categories)


def test_empty_inputs(calls):
    with calls([*CONVOLUTION, "aclnnIou"], 0):
        contract.check_conv(AWKWARD_LAYERS["one pixel"]._replace(batch=0))
        contract.check_iou([0], [3])
        assert pe.nms(paddle.zeros([0, 4]), paddle.zeros([0])).shape == [0]
