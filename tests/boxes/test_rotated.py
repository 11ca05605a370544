import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st

import paddle_ext as pe
from tests.support import modes, rotated
from tests.support.rotated import boxes_of, check_iou, check_match, in_format

every_format = pytest.mark.parametrize("box_format", rotated.FORMATS)
both_modes = pytest.mark.parametrize("box_mode", ["iou", "iof"])


def compare(a, b, box_format, mode="iou", aligned=False):
    return pe.bbox_iou(*map(paddle.to_tensor, (a, b)), mode, aligned, False, box_format).numpy()


def with_gradients(a, b, box_format, mode="iou", aligned=False, upstream=1):
    dy = np.ones((len(a),) if aligned else (len(a), len(b)), a.dtype) * upstream
    return modes.run(
        "dygraph",
        lambda a, b: pe.bbox_iou(a, b, mode, aligned, False, box_format),
        a,
        b,
        upstream=dy,
    )


@every_format
@both_modes
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_values_and_gradients(path, box_format, box_mode, aligned, dtype):
    options = {"mode": box_mode, "aligned": aligned, "box_format": box_format}
    check_iou([13], [13 if aligned else 7], dtype=dtype, **options)


@every_format
@pytest.mark.parametrize(
    ("first", "second"),
    [([2, 3], [2, 4]), ([2, 1, 3], [3, 4]), ([0], [3]), ([3], [0]), ([0, 2], [3])],
    ids=str,
)
def test_batches_and_empty_sets(path, box_format, first, second):
    check_iou(first, second, box_format=box_format)


@pytest.mark.any_paddle
@pytest.mark.parametrize(
    ("n", "m", "aligned"), [(1, 1030, False), (1030, 1, False), (1030, 1030, True)]
)
def test_sets_of_more_than_one_tile(n, m, aligned):
    check_iou([n], [m], dtype="float64", box_format="cxcywha", aligned=aligned)


@every_format
def test_every_mode(mode, box_format):
    check_iou([2, 4], [3], mode, dynamic=True, box_format=box_format)
    check_match([2, 4], [3], mode, box_format=box_format)


@every_format
@given(st.integers(1, 12), st.integers(1, 150), st.sampled_from(["iou", "iof"]))
def test_sizes_around_the_vector_width(isa, box_format, n, m, box_mode):
    a, b = boxes_of([n], box_format, seed=m), boxes_of([m], box_format, seed=n)
    expected = rotated.iou(a, b, box_mode, box_format=box_format)
    np.testing.assert_allclose(compare(a, b, box_format, box_mode), expected, atol=1e-7)


# On a small grid, edges and points coincide all the time, and hulls collapse.
grid_quads = st.lists(st.tuples(*[st.integers(0, 4)] * 8), min_size=1, max_size=10).map(np.float32)


@pytest.mark.any_paddle
@both_modes
@given(grid_quads, grid_quads, st.permutations(range(4)), st.integers(-(10**6), 10**6))
def test_quads_on_a_grid_in_any_order_and_place(path, box_mode, a, b, order, shift):
    expected = rotated.iou(a, b, box_mode, box_format="quad")
    shuffled = a.reshape(-1, 4, 2)[:, order].reshape(-1, 8)
    value, *gradients = with_gradients(shuffled + shift, b + shift, "quad", box_mode)
    np.testing.assert_allclose(value, expected, atol=2e-6)
    np.testing.assert_array_equal(value == 0, expected < 1e-12)
    assert 0 <= value.min() <= value.max() <= 1
    assert np.isfinite(np.vstack(gradients)).all()


@pytest.mark.any_paddle
@every_format
@both_modes
@pytest.mark.parametrize("offset", [0, 1e5])
@pytest.mark.parametrize("nudge", [1e-7, 1e-5, 1e-3, 1e-1])
def test_long_boxes_that_nearly_coincide(box_format, box_mode, offset, nudge):
    rng = np.random.default_rng(0)
    a = boxes_of([200], "cxcywha", "float64")
    a[:, :2] += offset
    a[:, 2] *= 10 ** rng.uniform(0, 3, 200)
    a, b = (in_format(s, box_format) for s in (a, a + nudge * rng.standard_normal(a.shape)))
    value, *gradients = with_gradients(a, b, box_format, box_mode, aligned=True)
    np.testing.assert_allclose(value, rotated.iou(a, b, box_mode, True, box_format), atol=1e-6)
    assert value.max() <= 1 and np.isfinite(gradients).all()


@every_format
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_box_matches_itself_exactly(path, box_format, dtype):
    boxes = boxes_of([200], box_format, dtype)
    value, *gradients = with_gradients(boxes, boxes, box_format, aligned=True)
    assert (value == 1).all()
    np.testing.assert_allclose(gradients, 0, atol=1e-5)


@every_format
def test_far_from_the_origin(path, box_format):
    a, b = (in_format([[x, 1e5, 8, 4, 0.5]], box_format, "float64") for x in (1e5, 1e5 + 1))
    if box_format == "cxcywha":  # float32 cannot hold the corners there
        a, b = np.float32(a), np.float32(b)
    assert compare(a, b, box_format).item() == pytest.approx(0.64419, abs=1e-5)


@pytest.mark.parametrize("thickness", [1e-3, 1e-7, 1e-20])
def test_a_box_thinner_than_float32_resolves(path, thickness):
    boxes = np.float32([[4000, 4000, 80, thickness, 0.3], [4000, 4000, 20, 30, 0.3]])
    value, *gradients = with_gradients(boxes, boxes, "cxcywha")
    np.testing.assert_allclose(value, np.eye(2), atol=1e-4)
    assert np.isfinite(gradients).all()
    assert compare(boxes, boxes, "cxcywha", "iof")[0, 1] == pytest.approx(0.25)


@every_format
@pytest.mark.parametrize("angle", [0, 0.5, np.pi / 4, np.pi / 2, -2.0])
def test_the_same_box_spelt_otherwise_and_a_shared_edge(path, box_format, angle):
    beside = [10 + 8 * np.cos(angle), 20 + 8 * np.sin(angle), 8, 4, angle]
    others = [[10, 20, 8, 4, angle + np.pi], [10, 20, 4, 8, angle + np.pi / 2], beside]
    box, others = in_format([[10, 20, 8, 4, angle]], box_format), in_format(others, box_format)
    value, *gradients = with_gradients(box, others, box_format)
    np.testing.assert_allclose(value, [[1, 1, 0]], atol=2e-6)
    assert 0 <= value.min() <= value.max() <= 1 and np.isfinite(np.vstack(gradients)).all()


@pytest.mark.any_paddle
@every_format
@pytest.mark.parametrize("scale", [1.5e19, 3e-23])
def test_any_float32_size(box_format, scale):
    boxes = in_format([[0, 0, scale, scale, 1], [0, 0, scale, scale / 2, 1]], box_format)
    value, *gradients = with_gradients(boxes, boxes, box_format)
    np.testing.assert_allclose(value, [[1, 0.5], [0.5, 1]], atol=1e-6)
    assert np.isfinite(gradients).all()


@every_format
@both_modes
def test_empty_boxes(path, box_format, box_mode):
    empty = [[0, 0, 0, 0, 0], [1, 1, 5, 0, 0], [1, 1, -3, 4, 0], [1, 1, -3, -4, 0]]
    boxes = in_format([*empty, [1, 1, 9, 6, 1]], box_format)
    value, *gradients = with_gradients(boxes, boxes, box_format, box_mode)
    np.testing.assert_array_equal(value, np.diag([0, 0, 0, 0, 1]))
    assert np.isfinite(gradients).all() and not np.array(gradients)[:, :4].any()


@every_format
@both_modes
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_reaches_only_its_own_pairs(path, box_format, box_mode, bad):
    for number in range(5 if box_format == "cxcywha" else 8):
        a, b = boxes_of([3], box_format, seed=1), boxes_of([11], box_format, seed=2)
        a[0] = 0
        expected = rotated.iou(a, b, box_mode, box_format=box_format)
        a[1, number] = b[9, number] = bad
        expected[1] = expected[:, 9] = np.nan
        value, *gradients = with_gradients(a, b, box_format, box_mode, upstream=expected >= 0)
        np.testing.assert_allclose(value, expected, atol=2e-6)
        assert np.isfinite(np.vstack(gradients)).all()
        assert np.isnan(with_gradients(a, b, box_format, box_mode)[1]).any(-1).all()


@every_format
@both_modes
def test_match_is_the_maximum_of_the_matrix(path, box_format, box_mode):
    check_match([2, 9], [1100], mode=box_mode, box_format=box_format)
    check_match([1100], [2], mode=box_mode, box_format=box_format)


@every_format
def test_match_ties_go_to_the_lowest_index_and_nan_never_wins(path, box_format):
    lost = [np.nan, 0, 2, 2, 0]
    first = in_format([[0, 0, 2, 2, 0], lost, [9, 9, 1, 1, 0]], box_format)
    second = in_format([lost] * 1030 + [[0, 0, 2, 1, 0]] * 1100, box_format)
    value, index = pe.bbox_match(*map(paddle.to_tensor, (first, second)), box_format=box_format)
    np.testing.assert_array_equal(value, [0.5, np.nan, 0])
    assert index.tolist() == [1030, -1, 1030]


@pytest.mark.any_paddle
@every_format
def test_any_thread_count_gives_the_same_bits(box_format):
    a, b = boxes_of([101], box_format, "float64", 1), boxes_of([1100], box_format, "float64", 2)

    def run(threads):
        pe.set_num_threads(threads)
        return [result.tobytes() for result in with_gradients(a, b, box_format)]

    assert run(1) == run(2) == run(5)


def test_serves_as_a_loss():
    target = paddle.to_tensor([[5.0, 5, 8, 3, 0.7]])
    box = paddle.create_parameter([1, 5], "float32")
    box.set_value(np.float32([[4, 6, 5, 4, 0.1]]))
    optimizer = paddle.optimizer.Adam(0.02, parameters=[box])
    for _ in range(300):
        loss = 1 - pe.bbox_iou(box, target, aligned=True, box_format="cxcywha")
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
    assert loss.item() < 0.05


@pytest.mark.parametrize(
    ("numbers", "options", "text"),
    [
        (5, {"mode": "giou"}, "mode must be iou or iof with box_format 'cxcywha', got 'giou'"),
        (5, {"pixel_offset": True}, "pixel_offset must be False with box_format 'cxcywha'"),
        (8, {}, r"boxes1 must have shape \[..., boxes, 5\], got \[2, 8\]; box_format"),
    ],
)
@pytest.mark.parametrize("function", [pe.bbox_iou, pe.bbox_match])
@pytest.mark.parametrize("mode", ["dygraph", *modes.STATIC])
def test_bad_arguments(mode, function, numbers, options, text):
    with pytest.raises(ValueError, match=f"{function.__name__}: {text}"):
        modes.run(
            mode, lambda a: function(a, a, box_format="cxcywha", **options), np.ones((2, numbers))
        )


def test_paddledetections_names():
    a, b = (boxes_of([9], "cxcywha", seed=seed) for seed in (1, 2))
    scores, expected = np.arange(9, dtype="float32"), rotated.iou(a, b)
    (matrix,), (matched,) = (
        modes.run("dygraph", f, a, b) for f in (pe.ext_op.rbox_iou, pe.ext_op.matched_rbox_iou)
    )
    np.testing.assert_allclose(matrix, expected, atol=1e-6)
    np.testing.assert_allclose(matched, expected.diagonal(), atol=1e-6)
    kept = pe.ext_op.nms_rotated(paddle.to_tensor(a), paddle.to_tensor(scores), 0.1)
    assert kept.tolist() == rotated.nms(a, scores, 0.1, None, "cxcywha")
