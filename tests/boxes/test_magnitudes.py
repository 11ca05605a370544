"""Boxes whose numbers float32, or even float64, cannot compute with."""

import numpy as np
import paddle
import pytest

import paddle_ext as pe
from tests.support import modes

# Each pair has an IoU of 2/3, with the columns that move it.
PAIRS = {
    "xyxy": ([[0, 0, 3, 3], [1, 0, 3, 3]], [1, 1, 1, 1]),
    "xywh": ([[0, 0, 3, 3], [1, 0, 2, 3]], [1, 1, 0, 0]),
    "cxcywh": ([[3, 3, 6, 6], [4, 3, 4, 6]], [1, 1, 0, 0]),
    "cxcywha": ([[3, 3, 6, 6, 0], [4, 3, 4, 6, 0]], [1, 1, 0, 0, 0]),
    "quad": ([[0, 0, 3, 0, 3, 3, 0, 3], [1, 0, 3, 0, 3, 3, 1, 3]], [1] * 8),
}
every_format = pytest.mark.parametrize("box_format", PAIRS)


def check_pair(boxes, box_format):
    boxes = paddle.to_tensor(boxes)
    ratios = pe.bbox_iou(boxes, boxes, box_format=box_format)
    value, index = pe.bbox_match(boxes[1:], boxes[:1], box_format=box_format)
    assert ratios.dtype == value.dtype == paddle.float32
    np.testing.assert_allclose(ratios, [[1, 2 / 3], [2 / 3, 1]], rtol=1e-6)
    assert (value.item(), index.item()) == (pytest.approx(2 / 3), 0)
    scores = paddle.to_tensor([2.0, 1])
    kept = [pe.nms(boxes, scores, limit, box_format=box_format).tolist() for limit in (0.66, 0.67)]
    assert kept == [[0], [0, 1]]


@every_format
@pytest.mark.parametrize(
    ("dtype", "shift"),
    [("int32", 2**24), ("int32", -(2**31)), ("int64", 2**27), ("int64", 2**53 - 8)],
)
def test_integer_boxes_far_from_the_origin(path, box_format, dtype, shift):
    boxes, moves = map(np.array, PAIRS[box_format])
    check_pair((boxes + shift * moves).astype(dtype), box_format)


@every_format
@pytest.mark.parametrize("scale", [2.0**-120, 2.0**-70, 2.0**70, 2.0**120])
def test_tiny_and_huge_float32_boxes(path, box_format, scale):
    check_pair(np.float32(np.array(PAIRS[box_format][0]) * scale), box_format)


@pytest.mark.parametrize("box_mode", ["iou", "iof", "giou", "diou", "ciou"])
@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_their_gradients(box_mode, scale):
    def run(scale):
        boxes = np.float32([[0, 0, 1, 1], [-1, -1, 1, 0.5], [2, 3, 2, 3], [1, 1, 1, 1]]) * scale
        value, *gradients = modes.run(
            "dygraph",
            lambda a, b: pe.bbox_iou(a, b, box_mode),
            boxes,
            boxes[:, [1, 0, 3, 2]],
            upstream=np.ones((4, 4), "float32"),
        )
        return np.hstack([value, *(gradient * scale for gradient in gradients)])

    np.testing.assert_allclose(run(np.float32(scale)), run(1), atol=1e-5, equal_nan=False)


def test_in_a_graph_beside_float_boxes(mode):
    first, second = np.int64([[-3, -3, 0, 0]]) + 2**27, np.float32([[-16, -16, 0, 0]]) + 2**27
    (ratio,) = modes.run(mode, lambda a, b: pe.bbox_iou(a + 0, b) * 2, first, second)
    assert ratio.dtype == "float32" and ratio.item() == 2 * 9 / 256


@pytest.mark.parametrize("place", [0, 17, 36])
def test_one_tiny_box_among_ordinary_ones(isa, place):
    boxes = np.tile(np.float32([1, 2, 3, 4]), (37, 1))
    boxes[place] *= 1e-30
    boxes = paddle.to_tensor(boxes)
    assert pe.bbox_iou(boxes, boxes, aligned=True).tolist() == [1] * 37


@every_format
@pytest.mark.parametrize(
    ("scale", "complaint"),
    [(1e200, "areas fit float64"), (1e-200, "areas fit float64"), (2**54, r"below 2\^53")],
)
def test_beyond_float64_is_an_error(box_format, scale, complaint):
    boxes = paddle.to_tensor(np.array(PAIRS[box_format][0]) * scale)
    for call in (pe.bbox_iou, pe.bbox_match):
        with pytest.raises(ValueError, match=f"boxes1 must .*{complaint}"):
            call(boxes, boxes, box_format=box_format)
    with pytest.raises(ValueError, match=f"boxes must .*{complaint}"):
        pe.nms(boxes, paddle.ones([2]), box_format=box_format)


def test_a_tiny_coordinate_of_an_ordinary_box_is_no_error():
    boxes = paddle.to_tensor(np.float64([[1e-300, 0, 2, 2], [0, -1e-300, 2, 1]]))
    assert pe.bbox_iou(boxes, boxes).tolist() == [[1, 0.5], [0.5, 1]]


def test_large_integer_scores_keep_their_order():
    scores = paddle.to_tensor(np.int64([0, 2, 1, 2]) + 2**60)
    assert pe.nms(paddle.zeros([4, 4]), scores).tolist() == [1, 3, 2, 0]
