import numpy as np
import paddle
import pytest

import paddle_ext as pe
from tests.support import modes, process
from tests.support.contract import BOX_MODES, check_match
from tests.support.shapes import random_boxes


@pytest.mark.parametrize("box_mode", BOX_MODES)
@pytest.mark.parametrize(
    ("first", "second"), [([1], [1]), ([37], [2100]), ([2, 1, 9], [3, 5])], ids=str
)
def test_is_the_maximum_of_the_matrix(isa, box_mode, first, second):
    pe.set_num_threads(3)
    check_match(first, second, mode=box_mode)


@pytest.mark.parametrize("box_mode", BOX_MODES)
def test_composed_path(composed, box_mode):
    composed(True)
    check_match([2, 300], [2000], mode=box_mode, box_format="cxcywh", pixel_offset=True)


@pytest.mark.parametrize("dynamic", [False, True])
def test_every_mode(mode, dynamic):
    check_match([2, 5], [7], run_mode=mode, dynamic=dynamic)


def test_no_boxes(mode):
    value, index = modes.run(mode, pe.bbox_match, random_boxes([2]), random_boxes([0]))
    assert (value.tolist(), index.tolist()) == ([0, 0], [-1, -1])
    value, index = modes.run(mode, pe.bbox_match, random_boxes([0]), random_boxes([2]))
    assert (value.shape, index.shape) == ((0,), (0,))


@pytest.mark.parametrize("force", [False, True])
def test_ties_go_to_the_lowest_index_and_nan_never_wins(composed, force):
    composed(force)
    first = paddle.to_tensor([[0, 0, 2, 2], [np.nan, 0, 2, 2], [9, 9, 10, 10]])
    second = paddle.to_tensor([[np.nan, 0, 2, 2]] + [[0, 0, 2, 1]] * 3000)
    value, index = pe.bbox_match(first, second)
    np.testing.assert_array_equal(value, [0.5, np.nan, 0])
    assert index.tolist() == [1, -1, 1]


def test_results_stop_gradients():
    boxes = paddle.to_tensor(random_boxes([3]), stop_gradient=False)
    assert all(result.stop_gradient for result in pe.bbox_match(boxes, boxes))


@pytest.mark.any_paddle
def test_memory_is_the_result_and_little_more():
    code = """
        import re, paddle, paddle_ext as pe
        def peak(): return int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]) / 1024
        a, b, many = paddle.rand([8, 300, 4]), paddle.rand([8, 8400, 4]), paddle.rand([200_000, 4])
        pe.bbox_iou(a[0], a[0])
        start = peak()
        pe.bbox_match(many, b[0, :1000])
        matched = peak()
        pe.bbox_iou(a, b)
        print(matched - start, peak() - start)
    """
    match_mib, iou_mib = map(float, process.python(code).split())
    assert match_mib < 10  # the matrix would take 763
    assert 50 < iou_mib < 77 * 1.1
