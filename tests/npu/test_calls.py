"""How aclnn is called: streams, places, alignment, libraries and faults."""

import ctypes
import shutil

import numpy as np
import paddle
import pytest

import paddle_ext as pe
from tests.support import contract, modes, process, references
from tests.support.shapes import padded, random_boxes

LAYER = padded(2, 3, 3, 3)
ARRAYS = LAYER.arrays()
EXPECTED = references.depthwise_conv2d(LAYER, *ARRAYS)


def convolve(x, weight, bias=None):
    return pe.depthwise_conv2d(x, weight, bias, padding=1)


def test_nothing_waits_for_the_stream_or_copies_to_the_host(sim):
    *inputs, dy = (paddle.to_tensor(array, stop_gradient=False) for array in ARRAYS)
    sim.set(defer=1)
    waits = sim.counting("synchronisations", "copies to host", "pending")
    y = convolve(*inputs)
    assert waits() == [0, 0, 1]
    seen = []
    y.register_hook(
        lambda gradient: seen.append(sim.counting("synchronisations", "copies to host"))
    )
    inputs[0].register_hook(lambda gradient: seen.append((seen[0](), sim.count("pending") > 0)))
    y.backward(dy)
    assert seen[1] == ([0, 0], True)
    for result, expected in zip([y, *(tensor.grad for tensor in inputs)], EXPECTED):
        np.testing.assert_array_equal(result.numpy(), expected)


def test_unwanted_gradients_are_masked(sim):
    x, weight, bias, dy = map(paddle.to_tensor, ARRAYS)
    weight.stop_gradient = False
    masks = sim.counting("gradient 0", "gradient 1", "gradient 2")
    convolve(x, weight, bias).backward(dy)
    assert masks() == [0, 1, 0]
    np.testing.assert_array_equal(weight.grad.numpy(), EXPECTED[2])


def test_no_workspace(sim):
    sim.set(workspace=0)
    contract.check_conv(LAYER)


def test_tensors_on_a_device_that_is_not_current(sim):
    inputs = [paddle.to_tensor(array, place=paddle.CustomPlace("npu", 1)) for array in ARRAYS[:3]]
    paddle.zeros([1])
    calls = sim.counting("aclnnConvDepthwise2d on npu:1")
    y = convolve(*inputs)
    assert (calls(), str(y.place), paddle.get_device()) == ([1], "Place(npu:1)", "npu:0")
    np.testing.assert_array_equal(y.numpy(), EXPECTED[0])


@pytest.mark.parametrize("job", ["convolution", "declined", "fault", "iou", "giou", "match"])
def test_the_current_device_is_put_back(sim, job):
    x, weight, boxes = (
        paddle.to_tensor(array, place=paddle.CustomPlace("npu", 1))
        for array in (*ARRAYS[:2], random_boxes([3]))
    )
    paddle.zeros([1])
    assert sim.current_device() == 0
    held = []  # Paddle 2.6 itself switches to a tensor's device to free it
    if job == "fault":
        sim.fail("aclnnConvDepthwise2d", 161002)
        with pytest.raises(RuntimeError, match="161002"):
            convolve(x, weight)
    elif job == "match":
        held.append(pe.bbox_match(boxes, boxes))
    elif job.endswith("iou"):
        held.append(pe.bbox_iou(boxes, boxes, job))
    else:
        sim.set(decline=561003 if job == "declined" else "")
        held.append(convolve(x, weight))
    assert sim.current_device() == 0


@pytest.mark.parametrize("on_host", [0, 1, 2])
def test_a_host_tensor_beside_device_tensors(on_host):
    y = convolve(
        *(
            paddle.to_tensor(a, place="cpu" if i == on_host else None)
            for i, a in enumerate(ARRAYS[:3])
        )
    )
    assert str(y.place) == "Place(npu:0)"
    np.testing.assert_array_equal(y.numpy(), EXPECTED[0])


def test_two_devices_are_refused():
    with pytest.raises(ValueError, match=r"one device, got Place\(npu:0\) and Place\(npu:1\)"):
        convolve(
            paddle.to_tensor(ARRAYS[0]),
            paddle.to_tensor(ARRAYS[1], place=paddle.CustomPlace("npu", 1)),
        )


def test_an_unaligned_slice():
    x, weight, bias, _ = map(paddle.to_tensor, ARRAYS)
    second = x._slice(1, 2)
    assert second.data_ptr() % 32 != 0
    np.testing.assert_array_equal(convolve(second, weight, bias).numpy(), EXPECTED[0][1:])


def test_a_private_storage_format_is_refused(sim):
    x, weight = map(paddle.to_tensor, ARRAYS[:2])
    mark = ctypes.CDLL(str(sim.folder / "tools/libprivate_format.so")).sim_mark_private_format
    mark(ctypes.py_object(x))
    with pytest.raises(ValueError, match=r"private storage format.*FLAGS_npu_storage_format=0"):
        convolve(x, weight)


def run_everything():
    contract.check_conv(LAYER)
    contract.check_iou([3], [2])


@pytest.mark.parametrize(
    "function",
    [
        "aclCreateTensor",
        "aclCreateIntArray",
        "aclCreateBoolArray",
        *(
            operator + phase
            for operator in ("aclnnConvDepthwise2d", "aclnnConvolutionBackward", "aclnnIou")
            for phase in ("GetWorkspaceSize", "")
        ),
    ],
)
def test_a_fault_at_each_call_is_reported_and_leaks_nothing(sim, function):
    made = sim.counting(function)
    run_everything()
    (calls,) = made()
    assert calls > 0
    for skip in range(calls):
        sim.fail(function, 161002, skip)
        with pytest.raises(
            Exception, match=f"{function} returned (161002|null): injected 100% fault"
        ):
            run_everything()
        assert sim.count("live handles") == 0
    run_everything()


def test_a_failed_workspace_frees_the_executor(sim):
    sim.set(workspace=2**40)
    with pytest.raises((MemoryError, OSError)):
        run_everything()
    assert sim.count("live handles") == 0


def test_a_fault_without_a_message(sim):
    sim.set(mute=1)
    sim.fail("aclnnConvDepthwise2dGetWorkspaceSize", 561107)
    with pytest.raises(
        RuntimeError, match=r"561107 \(ASCEND_OPP_PATH is unset.*CANN gave no message"
    ):
        run_everything()


def run_with_libraries(folders, code):
    prelude = """
        import ctypes, re, sys, paddle, paddle_ext as pe
        from tests.support import contract, shapes
        def loaded(): return sorted(set(re.findall(r"libopapi\\w*", open("/proc/self/maps").read())))
    """
    return process.python(prelude + code, env={"LD_LIBRARY_PATH": ":".join(map(str, folders))})


@pytest.mark.parametrize(
    ("layouts", "already_loaded", "expected"),
    [
        (["split"], [], ["libopapi_cv", "libopapi_nn"]),
        (["split", "whole"], [], ["libopapi"]),
        (["whole", "split"], ["libopapi_nn.so"], ["libopapi_cv", "libopapi_nn"]),
    ],
    ids=str,
)
def test_library_layouts(sim, layouts, already_loaded, expected):
    code = f"""
        for name in {already_loaded}: ctypes.CDLL(name)
        contract.check_conv(shapes.padded(1, 2, 3, 3))
        contract.check_iou([2], [3])
        print(loaded())
    """
    assert (
        run_with_libraries([sim.folder / name for name in ("common", *layouts)], code)
        == f"{expected}\n"
    )


def test_each_refusal_is_reported_once(sim):
    code = """
        import os
        os.dup2(1, 2)
        ctypes.CDLL("libsimulator.so").sim_set(b"decline", b"361001")
        for _ in range(2):
            contract.check_conv(shapes.padded(1, 2, 3, 3))
            contract.check_iou([2], [3])
    """
    output = run_with_libraries([sim.folder / "common", sim.folder / "whole"], code)
    assert output.count("using Paddle's elementwise ops instead") == 3


def test_a_missing_library_is_named_and_accelerate_does_without(sim, tmp_path):
    shutil.copy(sim.folder / "whole/libascendcl.so", tmp_path)
    code = """
        x, layer = paddle.ones([1, 2, 3, 3]), pe.accelerate(paddle.nn.Conv2D(2, 2, 3, groups=2))
        print(layer(x).shape)
        try:
            pe.depthwise_conv2d(x, layer.weight)
        except RuntimeError as error:
            print(error)
    """
    output = run_with_libraries([sim.folder / "common", tmp_path], code)
    assert "[1, 2, 1, 1]" in output
    assert "cannot open CANN: libopapi.so: " in output and "set_env.sh" in output


def test_a_model_saved_on_the_cpu_runs_unchanged(sim, tmp_path):
    paddle.set_device("cpu")
    layer, x = pe.DepthwiseConv2D(3, 3), ARRAYS[0]
    expected = layer(paddle.to_tensor(x)).numpy()
    paddle.jit.save(layer, str(tmp_path / "model"), [paddle.static.InputSpec(x.shape)])
    paddle.set_device("npu:0")
    calls = sim.counting("aclnnConvDepthwise2d")
    loaded = paddle.jit.load(str(tmp_path / "model"))
    if not modes.HAS_PIR:  # Paddle 2.6's executor does not run on the simulated device
        with pytest.raises(NotImplementedError):
            loaded(paddle.to_tensor(x))
        return
    y = loaded(paddle.to_tensor(x))
    assert (calls(), str(y.place)) == ([1], "Place(npu:0)")
    np.testing.assert_allclose(y.numpy(), expected, atol=1e-5)


@pytest.mark.parametrize("shift", [0, 2**27])
def test_integer_boxes_keep_their_digits(shift):
    boxes = paddle.to_tensor(np.int64([[0, 0, 3, 3], [1, 0, 3, 3]]) + shift)
    results = pe.bbox_iou(boxes[:1], boxes[1:]), *pe.bbox_match(boxes[:1], boxes[1:])
    assert {str(y.place) for y in results} == {str(boxes.place)} != {"Place(cpu)"}
    assert [y.item() for y in results] == pytest.approx([2 / 3, 2 / 3, 0])
