"""The replacements that docs/boxes.md gives for PaddleDetection's IoU helpers and its ext_op."""

import sys
import types

import numpy as np
import paddle
import pytest
from ppdet.modeling import bbox_utils as helpers
from ppdet.modeling.assigners import rotated_task_aligned_assigner as assigning
from ppdet.modeling.backbones import CSPResNet
from ppdet.modeling.heads import PPYOLOERHead
from ppdet.modeling.losses import GIoULoss
from ppdet.modeling.necks import CustomCSPPAN

import paddle_ext as pe
from tests.support import modes, rotated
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


def test_giou_loss():
    ours = 1 - pe.bbox_iou(A[0], B[0], "giou", aligned=True).unsqueeze(-1)
    theirs = GIoULoss()(A[0], B[0])
    assert ours.shape == theirs.shape == [30, 1]
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_a_ppyoloe_r_training_step(monkeypatch):
    # PaddleDetection 2.6 multiplies floats by this function's booleans, which Paddle 3 refuses.
    is_inside = assigning.check_points_in_rotated_boxes
    monkeypatch.setattr(assigning, is_inside.__name__, lambda *a: is_inside(*a).astype("float32"))
    size = {"width_mult": 0.25, "depth_mult": 0.33}
    backbone = CSPResNet(return_idx=[1, 2, 3], **size)
    neck = CustomCSPPAN([level.channels for level in backbone.out_shape], act="swish", **size)
    head = PPYOLOERHead(
        [level.channels for level in neck.out_shape],
        num_classes=3,
        static_assigner_epoch=0,
        assigner=assigning.RotatedTaskAlignedAssigner(),
    )
    objects = np.float32(
        [[[40, 50, 40, 14, 0.5], [90, 80, 24, 36, 1.2]], [[64, 64, 60, 20, 1], [0] * 5]]
    )
    batch = {
        "image": paddle.rand([2, 3, 128, 128]),
        "gt_rbox": paddle.to_tensor(objects),
        "gt_class": paddle.to_tensor([[[0], [2]], [[1], [0]]]),
        "pad_gt_mask": paddle.to_tensor([[[1.0], [1.0]], [[1.0], [0.0]]]),
        "epoch_id": 0,
    }

    def losses(ext_op):
        monkeypatch.setitem(sys.modules, "ext_op", ext_op)
        return head(neck(backbone(batch)), batch)

    def by_shapely(a, b):
        return paddle.to_tensor(rotated.iou(a.numpy(), b.numpy()), "float32")

    expected, results = losses(types.SimpleNamespace(rbox_iou=by_shapely)), losses(pe.ext_op)
    assert results["loss_iou"] > 0, "no anchor was assigned"
    for name, value in expected.items():
        np.testing.assert_allclose(results[name], value, rtol=1e-5)

    parameters = [p for part in (backbone, neck, head) for p in part.parameters()]
    results["loss"].backward()
    paddle.optimizer.SGD(1e-3, parameters).step()
    assert losses(pe.ext_op)["loss"] < results["loss"]
