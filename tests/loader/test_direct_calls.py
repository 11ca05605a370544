"""Calls that autograd need not record skip Paddle's dispatch, and nothing else may tell."""

from unittest import mock

import numpy as np
import paddle
import pytest

import paddle_ext as pe
from paddle_ext import _paddle
from tests.support import process
from tests.support.shapes import random_boxes

CALLS = {
    "conv": (pe.depthwise_conv2d, [np.ones((1, 2, 5, 5)), np.ones((2, 1, 3, 3)), np.ones(2)]),
    "conv without bias": (pe.depthwise_conv2d, [np.ones((1, 2, 5, 5)), np.ones((2, 1, 3, 3))]),
    "iou": (pe.bbox_iou, [random_boxes([3]), random_boxes([5], seed=1)]),
}


@pytest.fixture
def dispatch():
    with mock.patch.object(_paddle, "run_eager_op", wraps=_paddle.run_eager_op) as spy:
        yield spy


@pytest.mark.parametrize("name", CALLS)
def test_only_a_recorded_call_is_dispatched(name, dispatch):
    function, arrays = CALLS[name]
    inputs = [paddle.to_tensor(array) for array in arrays]
    frozen = function(*inputs)
    for trained in inputs:
        trained.stop_gradient = False
        with paddle.no_grad():
            unrecorded = function(*inputs)
        assert not dispatch.called
        recorded = function(*inputs)
        assert dispatch.called
        assert [y.stop_gradient for y in (frozen, unrecorded, recorded)] == [True, True, False]
        assert (
            frozen.numpy().tobytes() == unrecorded.numpy().tobytes() == recorded.numpy().tobytes()
        )
        trained.stop_gradient = True
        dispatch.reset_mock()


@pytest.mark.parametrize("name", CALLS)
def test_the_result_can_join_a_graph(name):
    function, arrays = CALLS[name]
    result = function(*map(paddle.to_tensor, arrays))
    result.clear_gradient()
    result.stop_gradient = False
    (result * result).sum().backward()
    np.testing.assert_allclose(result.grad, 2 * result.numpy())


def test_no_grad_also_holds_for_a_dispatched_call(dispatch):
    boxes = paddle.to_tensor(random_boxes([3]), stop_gradient=False)
    with paddle.no_grad():
        result = pe.bbox_iou(boxes, boxes.astype("int32"))
    assert dispatch.called and result.stop_gradient


def test_a_slice_is_read_from_its_own_start():
    boxes = paddle.to_tensor(random_boxes([9]))
    np.testing.assert_array_equal(pe.bbox_iou(boxes[4:], boxes), pe.bbox_iou(boxes, boxes)[4:])


@pytest.mark.parametrize("mode", ["iou\0", "交并比"])
def test_a_mode_is_read_whole(mode):
    boxes = paddle.to_tensor(random_boxes([2]))
    with pytest.raises(ValueError, match="mode must be"):
        pe.bbox_iou(boxes, boxes, mode)


def test_python_exits_while_a_daemon_thread_is_in_a_kernel():
    code = """
        import threading, paddle, paddle_ext as pe
        x, weight, started = paddle.ones([1, 8, 64, 64]), paddle.ones([8, 1, 3, 3]), threading.Event()
        def spin():
            while True:
                pe.depthwise_conv2d(x, weight)
                started.set()
        threading.Thread(target=spin, daemon=True).start()
        print(started.wait(400))
    """
    assert process.python(code) == "True\n"
