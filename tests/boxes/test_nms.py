import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st

import paddle_ext as pe
from tests.support import modes, process, references, rotated
from tests.support.rotated import boxes_of, check_nms

every_format = pytest.mark.parametrize("box_format", rotated.ALL_FORMATS)


def nms(boxes, scores, threshold=0.3, categories=None, **options):
    categories = None if categories is None else paddle.to_tensor(categories)
    tensors = (paddle.to_tensor(np.float32(array)) for array in (boxes, scores))
    return pe.nms(*tensors, threshold, categories, **options).tolist()


@pytest.mark.any_paddle
@every_format
@given(st.integers(1, 30), st.integers(0, 3), st.sampled_from([0, 0.1, 0.3, 0.6, 1]))
def test_is_greedy_suppression(box_format, count, categories, threshold):
    check_nms(count, box_format, categories=categories, threshold=threshold)


@pytest.mark.parametrize("categories", [1, 3, 40])
def test_boxes_over_many_strips(isa, categories):
    rng = np.random.default_rng(0)
    boxes = boxes_of([1500], "xywh") + np.float32([1, 0, 0, 0]) * rng.uniform(-900, 900, (1500, 1))
    boxes[::100, 2] = 2000
    scores, labels = rng.permutation(1500), rng.integers(0, categories, 1500)
    expected = rotated.nms(np.float32(boxes), scores, 0.01, labels, "xywh")
    assert nms(boxes, scores, 0.01, labels, box_format="xywh") == expected


@pytest.mark.any_paddle
@pytest.mark.parametrize("categories", [1, 3])
def test_a_crowd_in_which_verdicts_cross_blocks(categories):
    rng = np.random.default_rng(0)
    corners = rng.integers(0, 400, (14_000, 2))
    boxes = np.hstack([corners, corners + rng.integers(5, 25, corners.shape)])
    scores, labels = rng.permutation(len(boxes)), rng.integers(0, categories, len(boxes))
    areas, is_open, expected = np.prod(boxes[:, 2:] - corners, 1), np.ones(len(boxes), bool), []
    for i in np.argsort(-scores):
        if is_open[i]:
            expected.append(i)
            sides = np.minimum(boxes[:, 2:], boxes[i, 2:]) - np.maximum(corners, corners[i])
            inside = sides[:, 0].clip(0) * sides[:, 1].clip(0)
            is_open &= (labels != labels[i]) | (8 * inside <= areas + areas[i] - inside)
    assert nms(boxes, scores, 1 / 8, labels) == expected
    assert nms(boxes, scores, 1 / 8, labels, top_k=100) == expected[:100]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("categories", [0, 2])
def test_every_mode(mode, categories, dynamic):
    check_nms(20, "cxcywha", mode, categories, dynamic=dynamic)


def test_gradients_flow_around_it(mode):
    def best_boxes(boxes):
        return paddle.gather(boxes * 2, pe.nms(boxes, boxes[:, 2]))

    boxes = np.float32([[0, 0, 4, 4], [0, 0, 5, 4], [9, 9, 10, 10]])
    _, gradient = modes.run(mode, best_boxes, boxes, upstream=np.ones((2, 4), "float32"))
    assert gradient.tolist() == [[0] * 4, [2] * 4, [2] * 4]


def test_in_a_saved_model_whose_sizes_vary(tmp_path):
    specs = [paddle.static.InputSpec(shape) for shape in ([None, 5], [None])]

    class Suppress(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.activation = paddle.nn.PReLU()  # Paddle cannot save a model without parameters

        def forward(self, boxes, scores):
            return pe.ext_op.nms_rotated(boxes, self.activation(scores), 0.2)

    paddle.jit.save(Suppress(), str(tmp_path / "model"), specs)
    predictor = modes.open_predictor(tmp_path / "model")
    for count in (5, 40, 3):
        boxes, scores = boxes_of([count], "cxcywha"), np.arange(count, dtype="float32")
        (kept,) = modes.predict(predictor, boxes, scores)
        assert kept.tolist() == rotated.nms(boxes, scores, 0.2, None, "cxcywha")


def test_agrees_with_stock_paddle_where_scores_differ():
    boxes, scores = boxes_of([300], "xyxy"), np.random.default_rng(0).permutation(300)
    stock = paddle.vision.ops.nms(paddle.to_tensor(boxes), 0.4, paddle.to_tensor(scores / 1))
    assert nms(boxes, scores, 0.4) == stock.tolist()


@every_format
def test_equal_scores_keep_their_order(box_format):
    assert nms(boxes_of([1], box_format).repeat(17, 0), [1] * 17, box_format=box_format) == [0]


def test_categories_never_drop_each_other():
    boxes = [[-9, -9, -1, -1], [-9, -9, -1, -1], [-8, -8, 0, 0], [-1, -1, 7, 7]]
    assert nms(boxes, [4, 3, 2, 1], 0.1, [0, 2**40, 0, 1]) == [0, 1, 3]


def test_a_nan_score_ranks_last():
    boxes, scores = boxes_of([40], "xyxy"), np.arange(40.0)
    without = nms(boxes[1:], scores[1:])
    boxes[0], scores[0] = [500, 500, 501, 501], np.nan
    assert nms(boxes, scores) == [index + 1 for index in without] + [0]
    assert nms([[0, 0, 1, 1]] * 2, [np.nan, -np.inf]) == [1]


@every_format
def test_empty_and_nan_boxes_are_kept_and_drop_nothing(box_format):
    boxes = boxes_of([1], box_format).repeat(6, 0)
    boxes[0, 1], boxes[1:3], boxes[5, 2] = np.nan, 0, np.inf
    assert nms(boxes, [6, 5, 4, 3, 2, 1], 0, box_format=box_format) == [0, 1, 2, 3, 5]


@pytest.mark.parametrize("tenths", range(1, 10))
def test_an_iou_at_the_threshold_is_kept(tenths):
    boxes = np.float32([[0, 0, 10, 1], [0, 0, tenths, 1]])
    assert references.bbox_iou(boxes, boxes)[0, 1] == tenths / 10
    assert nms(boxes, [2, 1], tenths / 10) == [0, 1]
    assert nms(boxes, [2, 1], tenths / 10 - 1e-6) == [0]


def test_no_boxes(mode):
    (kept,) = modes.run(mode, pe.nms, np.zeros((0, 4), "float32"), np.zeros(0, "float32"))
    assert (kept.shape, kept.dtype) == ((0,), "int64")


@pytest.mark.parametrize("categories", [None, [0, 1] * 20])
@pytest.mark.parametrize("top_k", [0, 3, 1000])
def test_top_k_counts_after_suppression(top_k, categories):
    arguments = (boxes_of([40], "xyxy"), np.arange(40), 0.1, categories)
    assert nms(*arguments, top_k=top_k) == nms(*arguments)[:top_k]


@pytest.mark.parametrize("dtype", ["float16", "float64", "int32"])
def test_other_dtypes(dtype):
    boxes = paddle.to_tensor([[0.0, 0, 300, 300], [0, 0, 300, 250]]).astype(dtype)
    labels = paddle.zeros([2], "int32")
    assert pe.nms(boxes, paddle.to_tensor([1.0, 2]).astype(dtype), 0.5, labels).tolist() == [1]


@pytest.mark.any_paddle
def test_memory_grows_with_the_boxes():
    code = """
        import re, paddle, paddle_ext as pe
        def peak(): return int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
        boxes, scores = paddle.rand([200_000, 5]) * paddle.to_tensor([9e3, 9e3, 9, 9, 3]), paddle.rand([200_000])
        pe.nms(boxes[:9], scores[:9], box_format="cxcywha")
        start = peak()
        kept = pe.nms(boxes, scores, box_format="cxcywha")
        print(len(kept), (peak() - start) * 1024 // len(boxes))
    """
    kept, bytes_a_box = map(int, process.python(code).split())
    assert 190_000 < kept < 200_000
    assert bytes_a_box < 300  # a bit for each pair would take 25,000


@pytest.mark.parametrize(
    ("shapes", "options", "error", "text"),
    [
        (([2, 5], [2]), {}, ValueError, r"boxes must have shape \[boxes, 4\], got \[2, 5\]"),
        (([1, 2, 4], [2]), {}, ValueError, "boxes must have shape"),
        (([2, 4], [3]), {}, ValueError, r"scores must have one value .* \[2\], got \[3\]"),
        (([2, 4], [2], [2, 1]), {}, ValueError, "category_idxs must have one value for each box"),
        (
            ([2, 4], [2]),
            {"iou_threshold": 50},
            ValueError,
            "iou_threshold must be from 0 to 1, got 50",
        ),
        (([2, 4], [2]), {"iou_threshold": np.nan}, ValueError, "iou_threshold must be from 0 to 1"),
        (([2, 4], [2]), {"iou_threshold": "0.5"}, TypeError, "iou_threshold must be a number"),
        (([2, 4], [2]), {"top_k": -1}, ValueError, "top_k must be from 0"),
        (([2, 4], [2]), {"box_format": "poly"}, ValueError, "box_format must be one of"),
    ],
)
@pytest.mark.parametrize("mode", ["dygraph", *modes.STATIC])
def test_bad_arguments(mode, shapes, options, error, text):
    def call(boxes, scores, labels=None):
        return pe.nms(boxes, scores, category_idxs=labels, **options)

    with pytest.raises(error, match=f"nms: {text}"):
        modes.run(mode, call, *(np.ones(shape, "int64") for shape in shapes))


def test_categories_must_be_integers():
    with pytest.raises(TypeError, match="nms: category_idxs must have one of the dtypes"):
        nms([[0, 0, 1, 1]], [1], 0.5, [0.5])


@pytest.mark.any_paddle
@pytest.mark.parametrize("axis", [0, 1])
def test_a_long_line_of_boxes_either_way(axis):
    """Comparing all pairs would take an hour."""
    corners = np.zeros((1_000_000, 2))
    corners[:, axis] = np.arange(len(corners)) // 2 * 12
    kept = nms(np.hstack([corners, corners + 10]), -np.arange(len(corners)))
    assert kept == list(range(0, len(corners), 2))
