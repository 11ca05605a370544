"""The replacements that docs/api.md gives for PaddleDetection's IoU helpers."""

import numpy as np
import paddle
import pytest
from ppdet.modeling import bbox_utils as helpers

import paddle_ext as pe
from tests.support import modes
from tests.support.shapes import random_boxes

A, B = (paddle.to_tensor(random_boxes([2, 30], seed=seed)) for seed in (1, 2))


@pytest.mark.parametrize("name", ["bbox_overlaps", "iou_similarity", "batch_iou_similarity"])
def test_pairwise(name):
    a, b = (A, B) if name.startswith("batch") else (A[0], B[0])
    np.testing.assert_allclose(pe.bbox_iou(a, b), getattr(helpers, name)(a, b), atol=1e-6)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("mode", ["iou", "iof", "giou"])
def test_batch_bbox_overlaps(mode, aligned):
    ours = pe.bbox_iou(A[0], B[0], mode, aligned)
    theirs = helpers.batch_bbox_overlaps(A[0], B[0], mode)
    theirs = theirs.diagonal() if aligned else theirs  # its own aligned giou fails on Paddle 3
    np.testing.assert_allclose(1 - ours if mode == "giou" else ours, theirs, atol=1e-6)


@pytest.mark.parametrize("mode", ["iou", "giou", "diou", "ciou"])
def test_bbox_iou_with_gradients(mode):
    def theirs(a, b):
        return helpers.bbox_iou(
            a.unbind(-1), b.unbind(-1), **({} if mode == "iou" else {mode: True})
        )

    def ours(a, b):
        return pe.bbox_iou(a, b, mode, aligned=True)

    expected, results = (
        modes.run("dygraph", f, A.numpy(), B.numpy(), upstream=np.ones((2, 30), "float32"))
        for f in (theirs, ours)
    )
    for result, value in zip(results, expected):
        np.testing.assert_allclose(result, value, atol=1e-5)
