"""The ops with which detectors end, in a session, against Paddle's own kernels."""

import numpy as np
import paddle
import pytest
from paddle.base.layer_helper import LayerHelper
from paddle.vision import ops

import paddle_ext as pe
from paddle_ext.runtime import Session
from tests.inference.support import assert_agree, export_function, noise, plain_predictor
from tests.support import modes


def compared(folder, function, shapes, *calls):
    """Returns the session's outputs for each call."""
    source = export_function(modes.DEFAULT_IR, function, folder / "model", *shapes)
    pe.export(source, folder / "model.pext")
    session, found = Session(folder / "model.pext"), []
    for arrays in calls:
        stock = plain_predictor(source)
        found.append(session.run({f"x{i}": x for i, x in enumerate(arrays)}))
        by_name = [arrays[int(name[1:])] for name in stock.get_input_names()]
        expected = modes.predict(stock, *by_name)
        assert [y.dtype for y in found[-1]] == [y.dtype for y in expected]
        assert_agree(found[-1], expected)
    return found


def boxes(*shape, seed=0, side=20):
    """On a grid, so that many touch or are empty. A few are inverted."""
    corners = np.round(np.abs(noise(*shape, 2, seed=seed)) * side)
    return np.concatenate(
        [corners, corners + np.round(noise(*shape, 2, seed=seed + 1) * 5 + 7)], -1
    )


def multiclass_nms(x, scores, counts=None, **changes):
    settings = {
        "score_threshold": 0.2,
        "nms_top_k": 150,
        "keep_top_k": 40,
        "nms_threshold": 0.3,
        "normalized": True,
        "nms_eta": 1.0,
        "background_label": -1,
        **changes,
    }
    if modes.HAS_PIR:
        return paddle._C_ops.multiclass_nms3(x, scores, counts, *settings.values())
    helper, dtypes = LayerHelper("nms"), {"Out": "float32", "Index": "int32", "NmsRoisNum": "int32"}
    made = {name: helper.create_variable_for_type_inference(dtypes[name]) for name in dtypes}
    inputs = {"BBoxes": x, "Scores": scores, **({} if counts is None else {"RoisNum": counts})}
    helper.append_op(type="multiclass_nms3", inputs=inputs, outputs=made, attrs=settings)
    return list(made.values())


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"normalized": False, "background_label": 1, "nms_threshold": 0.02},
        {"nms_top_k": -1, "keep_top_k": -1},
        {"nms_top_k": 7, "nms_threshold": 0.9},
    ],
)
def test_multiclass_nms(settings, tmp_path):
    scores = np.round(noise(2, 3, 400), 1)  # with many ties
    calls = [(boxes(2, 400, side=side), scores) for side in (20, 1)] + [(boxes(2, 400), 0 * scores)]
    some, _, none = compared(
        tmp_path,
        lambda *xs: multiclass_nms(*xs, **settings),
        [[None, None, 4], [None, 3, None]],
        *calls,
    )
    assert len(some[0]) > 30 and none[0].shape == (0, 6)


def test_multiclass_nms_with_a_box_for_each_class(tmp_path):
    def network(x, scores, counts):
        return multiclass_nms(x, scores, counts.astype("int32"), keep_top_k=9)

    call = boxes(70, 3), noise(70, 3), np.float32([30, 0, 40])
    ((_, _, counts),) = compared(tmp_path, network, [[None, 3, 4], [None, 3], [None]], call)
    assert counts.tolist() == [9, 0, 9]


def aligned(x, regions, counts):
    return [
        ops.roi_align(x, regions, counts.astype("int32"), size, scale, samples, is_aligned)
        for size, scale, samples, is_aligned in (((3, 2), 0.5, -1, False), (4, 0.25, 2, True))
    ]


ALIGNED_SHAPES = [[None, 19, None, None], [None, 4], [None]]


def test_roi_align(tmp_path):
    x = noise(2, 19, 9, 12)
    calls = (x, boxes(11) - 6, np.float32([4, 7])), (x, boxes(0), np.float32([0, 0]))
    compared(tmp_path, aligned, ALIGNED_SHAPES, *calls)


@pytest.mark.parametrize(
    ("corner", "counts", "text"),
    [(np.nan, [1], "cannot reach"), (1e30, [1], "cannot reach"), (5, [2], "cannot have 2 more")],
)
def test_roi_align_names_a_bad_box(corner, counts, text, tmp_path):
    source = export_function(modes.DEFAULT_IR, aligned, tmp_path / "model", *ALIGNED_SHAPES)
    pe.export(source, tmp_path / "model.pext")
    inputs = {"x0": noise(1, 19, 4, 4), "x1": [[0, 0, 3, corner]], "x2": counts}
    with pytest.raises(ValueError, match=text):
        Session(tmp_path / "model.pext").run(inputs)


def test_yolo_box(tmp_path):
    def network(x, sizes):
        return [
            ops.yolo_box(x, sizes.astype("int32"), [10, 13, 30, 61], 3, 0.4, 8, clips, None, scale)
            for clips, scale in ((True, 1.0), (False, 1.05))
        ]

    call = noise(2, 16, 5, 7), np.float32([[90, 60], [33, 200]])
    compared(tmp_path, network, [[None, 16, None, None], [None, 2]], call)


def test_proposals(tmp_path):
    def network(scores, deltas, sizes, anchors):
        options = {"pre_nms_top_n": 50, "post_nms_top_n": 20, "nms_thresh": 0.4, "min_size": 2.0}
        variances = paddle.ones_like(anchors)
        return ops.generate_proposals(
            scores, deltas, sizes, anchors, variances, **options, return_rois_num=True
        )

    shapes = [[None, 3, None, None], [None, 12, None, None], [None, 2], [None, None, 3, 4]]
    calls = [
        (
            noise(2, 3, n, 5),
            noise(2, 12, n, 5) / 3,
            np.float32([[30, 40], [side] * 2]),
            boxes(n, 5, 3),
        )
        for n, side in ((6, 25), (2, 1))
    ]
    _, (found, _, counts) = compared(tmp_path, network, shapes, *calls)
    assert counts[-1] == 1 and not found[-1].any(), "the last image is too small for any box"


def test_proposals_by_level(tmp_path):
    def network(x, counts):
        return ops.distribute_fpn_proposals(x, 2, 5, 4, 9, rois_num=counts.astype("int32"))

    compared(tmp_path, network, [[None, 4], [None]], (boxes(40) * 1.01, np.float32([15, 25])))
