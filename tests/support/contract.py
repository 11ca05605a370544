"""What every device must get right. The CPU and npu tests both call these."""

import numpy as np
import paddle

import paddle_ext as pe

from . import modes, references
from .shapes import random_boxes

BOX_MODES = ["iou", "iof", "giou", "diou", "ciou"]
BOX_FORMATS = ["xyxy", "xywh", "cxcywh"]


def _has_direct_route(mode):
    """Whether a call without gradients runs other code than one with them."""
    return mode == "dygraph" and paddle.get_device() == "cpu"


def check_conv(layer, mode="dygraph", dtype="float32", data_format="NCHW", bias=True, **run):
    """Values and all gradients, exactly."""
    x, weight, offsets, dy = layer.arrays(dtype)
    y, dx, dweight, dbias = references.depthwise_conv2d(layer, x, weight, offsets * bias, dy)
    if data_format == "NHWC":
        x, y, dx, dy = (np.ascontiguousarray(a.transpose(0, 2, 3, 1)) for a in (x, y, dx, dy))
    stride, padding, dilation = layer.stride, layer.padding, layer.dilation

    def convolve(x, weight, bias=None):
        return pe.depthwise_conv2d(x, weight, bias, stride, padding, dilation, data_format)

    inputs = [x, weight, offsets][: 2 + bias]
    results = modes.run(mode, convolve, *inputs, upstream=dy, **run)
    assert len(results) == 1 + len(inputs)
    for result, expected in zip(results, (y, dx, dweight, dbias)):
        np.testing.assert_array_equal(result, expected.astype(dtype), strict=True)
    if _has_direct_route(mode):
        np.testing.assert_array_equal(modes.run(mode, convolve, *inputs), results[:1])


def _two_sets(first, second, dtype, options):
    box_format = options.get("box_format", "xyxy")
    return random_boxes(first, box_format, dtype, 1), random_boxes(second, box_format, dtype, 2)


def check_iou(first, second, run_mode="dygraph", dtype="float32", dynamic=False, **options):
    """Values and both gradients, for sets of random boxes with these leading dimensions."""
    a, b = _two_sets(first, second, dtype, options)
    expected = references.bbox_iou(a, b, **options)
    dy = np.random.default_rng(0).uniform(0.5, 1, expected.shape).astype(dtype)

    def compare(a, b):
        return pe.bbox_iou(a, b, **options)

    value, *gradients = modes.run(run_mode, compare, a, b, upstream=dy, dynamic=dynamic)
    assert [(r.shape, r.dtype) for r in (value, *gradients)] == [
        (e.shape, dtype) for e in (dy, a, b)
    ]
    if _has_direct_route(run_mode):
        np.testing.assert_array_equal(modes.run(run_mode, compare, a, b)[0], value)
    tolerance = 1e-5 if dtype == "float32" else 1e-7
    np.testing.assert_allclose(value, expected, atol=tolerance / 10)
    for result, slope in zip(gradients, references.bbox_iou_gradients(a, b, dy, **options)):
        np.testing.assert_allclose(result, slope, rtol=tolerance, atol=tolerance)


def check_match(first, second, run_mode="dygraph", dynamic=False, **options):
    a, b = _two_sets(first, second, "float32", options)

    def match(a, b):
        return pe.bbox_match(a, b, **options)

    value, index = modes.run(run_mode, match, a, b, dynamic=dynamic)
    matrix = references.bbox_iou(a, b, **options)
    assert (value.dtype, index.dtype, index.shape) == ("float32", "int64", matrix.shape[:-1])
    np.testing.assert_allclose(value, matrix.max(-1), atol=1e-6)
    np.testing.assert_allclose(
        np.take_along_axis(matrix, index[..., None], -1)[..., 0], value, atol=1e-6
    )


def check_degenerate_boxes(mode):
    inverted, point, padding, flat = [10, 10, 0, 0], [5, 5, 5, 5], [0, 0, 0, 0], [1, 3, 8, 3]
    boxes = np.float32([inverted, point, padding, flat, [0, 0, 9, 6], [0, 0, 1e-4, 1e-4]])

    def compare(a, b):
        return pe.bbox_iou(a, b, mode)

    value, *gradients = modes.run(
        "dygraph", compare, boxes, boxes, upstream=np.ones((6, 6), "float32")
    )
    assert value.diagonal().tolist() == [0, 0, 0, 0, 1, 1]
    np.testing.assert_allclose(value, references.bbox_iou(boxes, boxes, mode), atol=1e-6)
    assert np.isfinite(gradients).all()


def check_nan_boxes(mode):
    for coordinate in range(4):
        a, b = random_boxes([3], seed=1), random_boxes([11], seed=2)
        expected = references.bbox_iou(a, b, mode)
        a[1, coordinate] = b[9, coordinate] = expected[1] = expected[:, 9] = np.nan
        masked = np.isfinite(expected).astype("float32")
        value, *gradients = modes.run(
            "dygraph", lambda a, b: pe.bbox_iou(a, b, mode), a, b, upstream=masked
        )
        np.testing.assert_allclose(value, expected, atol=1e-6)
        assert np.isfinite(np.vstack(gradients)).all()
