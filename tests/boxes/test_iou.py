import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco

import paddle_ext as pe
from tests.support import modes, references
from tests.support.contract import (
    BOX_FORMATS,
    BOX_MODES,
    check_degenerate_boxes,
    check_iou,
    check_nan_boxes,
)
from tests.support.shapes import random_boxes

every_mode = pytest.mark.parametrize("box_mode", BOX_MODES)


def iou(a, b, dtype="float32", **options):
    return pe.bbox_iou(
        paddle.to_tensor(np.array(a, dtype)), paddle.to_tensor(np.array(b, dtype)), **options
    ).numpy()


@every_mode
@pytest.mark.parametrize("box_format", BOX_FORMATS)
@pytest.mark.parametrize("pixel_offset", [False, True])
@pytest.mark.parametrize("aligned", [False, True])
def test_values_and_gradients(path, box_mode, box_format, pixel_offset, aligned):
    options = {"box_format": box_format, "pixel_offset": pixel_offset, "aligned": aligned}
    check_iou([5], [5 if aligned else 3], dtype="float64", mode=box_mode, **options)


@given(
    st.integers(1, 40),
    st.integers(1, 40),
    st.sampled_from(BOX_MODES),
    st.sampled_from(["float32", "float64"]),
    st.booleans(),
)
def test_sizes_around_the_vector_width(isa, n, m, box_mode, dtype, aligned):
    check_iou([n], [n if aligned else m], dtype=dtype, mode=box_mode, aligned=aligned)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([2, 3], [2, 4]),
        ([2, 3], [4]),
        ([3], [2, 1, 4]),
        ([2, 1, 3], [3, 4]),
        ([3], [2051]),
        ([2051], [2]),
        ([0], [3]),
        ([3], [0]),
        ([0, 2], [3]),
    ],
    ids=str,
)
def test_batches_chunks_and_empty_sets(path, first, second):
    check_iou(first, second, mode="giou")


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("count", [0, 3])
def test_every_mode(mode, dynamic, count):
    check_iou([2, 4], [count], run_mode=mode, dynamic=dynamic, mode="ciou")


def test_composed_path_over_several_slabs(composed):
    a, b = random_boxes([2, 900], seed=1), random_boxes([700], seed=2)
    dy = np.ones((2, 900, 700), "float32")
    expected = modes.run("dygraph", pe.bbox_iou, a, b, upstream=dy)
    composed(True)
    for result, value in zip(modes.run("dygraph", pe.bbox_iou, a, b, upstream=dy), expected):
        np.testing.assert_allclose(result, value, rtol=1e-3, atol=1e-5)


@pytest.mark.any_paddle
@pytest.mark.parametrize("crowd", [False, True])
def test_agrees_with_pycocotools(crowd):
    a, b = (random_boxes([n], "xywh", "float64", seed=n) for n in (60, 45))
    result = iou(a, b, "float64", mode="iof" if crowd else "iou", box_format="xywh")
    np.testing.assert_allclose(result, coco.iou(a, b, [crowd] * len(b)), atol=1e-12)


integer_boxes = st.lists(st.tuples(*[st.integers(-20, 20)] * 4), min_size=1, max_size=12).map(
    np.array
)


@pytest.mark.any_paddle
@every_mode
@given(integer_boxes, integer_boxes, st.integers(-(10**6), 10**6), st.integers(-12, 12))
def test_symmetry_range_shift_and_scale(box_mode, a, b, shift, exponent):
    result = iou(a, b, mode=box_mode)
    assert {"iou": 0, "iof": 0, "ciou": -1.5}.get(box_mode, -1) <= result.min() <= result.max() <= 1
    np.testing.assert_allclose(result, references.bbox_iou(a, b, box_mode), atol=1e-6)
    np.testing.assert_array_equal(iou(a + shift, b + shift, mode=box_mode), result)
    np.testing.assert_array_equal(iou(a * 2.0**exponent, b * 2.0**exponent, mode=box_mode), result)
    if box_mode != "iof":
        np.testing.assert_array_equal(iou(b, a, mode=box_mode).T, result)


@every_mode
def test_degenerate_boxes(path, box_mode):
    check_degenerate_boxes(box_mode)


@every_mode
@pytest.mark.parametrize("box_format", BOX_FORMATS)
def test_a_box_matches_itself_exactly(path, box_mode, box_format):
    boxes = np.vstack([random_boxes([20], box_format), np.float32([[0, 0, 1e-4, 1e-4]])])
    value, *gradients = modes.run(
        "dygraph",
        lambda a, b: pe.bbox_iou(a, b, box_mode, True, box_format=box_format),
        boxes,
        boxes,
        upstream=np.ones(21, "float32"),
    )
    assert (value == 1).all()
    assert np.isfinite(gradients).all()


@pytest.mark.parametrize("box_format", ["xywh", "cxcywh"])
def test_small_boxes_far_from_the_origin(path, box_format):
    result = iou([[1e6, 1e6, 0.01, 0.02]], [[1e6, 1e6, 0.02, 0.02]], box_format=box_format)
    assert result.item() == pytest.approx(0.5, abs=1e-6)


@every_mode
@pytest.mark.parametrize(
    ("dtype", "side"),
    [("float32", 1e-18), ("float32", 1e18), ("float64", 1e-150), ("float64", 1e150)],
)
def test_the_ends_of_the_documented_range(path, box_mode, dtype, side):
    def run(scale):
        unit = np.array([[0, 0, 1, 1], [-1, -1, 1, 0.5], [-1, -1, 0, 0.25]])
        boxes, others = (unit * scale).astype(dtype), (unit[:, [1, 0, 3, 2]] * scale).astype(dtype)
        value, *gradients = modes.run(
            "dygraph",
            lambda a, b: pe.bbox_iou(a, b, box_mode),
            boxes,
            others,
            upstream=np.ones((3, 3), dtype),
        )
        return np.hstack([value, *(gradient * scale for gradient in gradients)])

    np.testing.assert_allclose(run(side), run(1), atol=1e-5, equal_nan=False)


def test_float64_holds_any_float32_box(path):
    boxes = np.float32([[0, 0, 1.5e19, 1.5e19], [0, 0, 3e-23, 3e-23], [0, 0, 3e38, 1e-45]])
    assert iou(boxes, boxes, "float64", aligned=True).tolist() == [1, 1, 1]


def test_pixel_offset_survives_large_coordinates(path):
    assert iou([[2**25] * 4], [[2**25] * 4], pixel_offset=True).item() == 1


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int16", "int32", "int64"])
def test_half_and_integer_boxes_give_float32(dtype):
    boxes = paddle.to_tensor([[0.0, 0, 300, 300], [0, 0, 300, 150]]).astype(dtype)
    boxes.stop_gradient = "int" in dtype
    result = pe.bbox_iou(boxes, boxes)
    np.testing.assert_array_equal(result.numpy(), np.float32([[1, 0.5], [0.5, 1]]), strict=True)
    if not boxes.stop_gradient:
        assert paddle.grad(result, boxes)[0].dtype == boxes.dtype


def test_float_boxes_against_integer_targets(mode):
    target = np.array([[0, 0, 4, 4]], "int64")

    def fit(boxes):
        return pe.bbox_iou(boxes, paddle.assign(target))

    value, gradient = modes.run(mode, fit, np.float64([[1, 1, 3, 3]]), upstream=np.ones((1, 1)))
    assert (value.tolist(), gradient.tolist()) == ([[0.25]], [[-0.125, -0.125, 0.125, 0.125]])


@every_mode
def test_nan_reaches_only_its_own_pairs(path, box_mode):
    check_nan_boxes(box_mode)


def test_any_thread_count_gives_the_same_bits(isa):
    a, b = random_boxes([3, 101], seed=1), random_boxes([2100], seed=2)
    dy = np.random.default_rng(0).standard_normal((3, 101, 2100), "float32")

    def run(threads):
        pe.set_num_threads(threads)
        results = modes.run("dygraph", lambda a, b: pe.bbox_iou(a, b, "diou"), a, b, upstream=dy)
        return [result.tobytes() for result in results]

    assert run(1) == run(2) == run(5)


def test_second_derivatives_raise():
    boxes = paddle.to_tensor(random_boxes([3]), stop_gradient=False)
    (gradient,) = paddle.grad(pe.bbox_iou(boxes, boxes.detach() + 1), boxes, create_graph=True)
    with pytest.raises(ValueError, match="bbox_iou: second derivatives are not available"):
        gradient.square().sum().backward()


@pytest.mark.parametrize(
    ("shapes", "options", "error", "text"),
    [
        (([4], [2, 4]), {}, ValueError, r"boxes1 must have shape \[..., boxes, 4\], got \[4\]"),
        (([2, 4], [2, 5]), {}, ValueError, "boxes2 must have shape"),
        (([2, 1, 4], [3, 1, 4]), {}, ValueError, "the batch dimensions of boxes1 and boxes2"),
        (([2, 4], [3, 4]), {"aligned": True}, ValueError, "aligned=True needs as many"),
        (([2, 4], [2, 4]), {"mode": "%s%n"}, ValueError, "mode must be one of .* got '%s%n'"),
        (([2, 4], [2, 4]), {"mode": None}, TypeError, "mode must be a string"),
        (([2, 4], [2, 4]), {"box_format": "ltrb"}, ValueError, "box_format must be one of"),
        (([2, 4], [2, 4]), {"pixel_offset": "no"}, TypeError, "pixel_offset must be True or False"),
    ],
)
@pytest.mark.parametrize("mode", ["dygraph", *modes.STATIC])
def test_bad_arguments(mode, shapes, options, error, text):
    with pytest.raises(error, match=f"bbox_iou: {text}"):
        modes.run(
            mode,
            lambda a, b: pe.bbox_iou(a, b, **options),
            *(np.ones(s, "float32") for s in shapes),
        )


@pytest.mark.parametrize("bad", [np.ones((1, 4)), [[0, 0, 1, 1]], paddle.ones([1, 4], "bool")])
def test_bad_types(bad):
    with pytest.raises(TypeError, match="bbox_iou: boxes2 must"):
        pe.bbox_iou(paddle.ones([1, 4]), bad)


def test_a_result_too_large_points_to_bbox_match():
    boxes = paddle.zeros([2_000_000, 4])
    with pytest.raises(MemoryError, match="bbox_match finds"):
        pe.bbox_iou(boxes, boxes)
