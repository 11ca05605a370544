"""PicoDet and PP-YOLOE, built from PaddleDetection's parts, since its wheel has no configs."""

import importlib

import paddle
from ppdet.modeling import architectures, assigners, backbones, heads, necks

losses = importlib.import_module("ppdet.modeling.losses")  # another module hides the name
importlib.import_module("ppdet.modeling.losses.varifocal_loss")


def _nms(boxes, scores):
    """Paddle's own. PaddleDetection 2.6 can add it to graphs of the legacy IR only."""
    found, index, counts = paddle._C_ops.multiclass_nms3(
        boxes, scores, None, 0.01, 1000, 100, 0.6, False, 1.0, -1
    )
    return found, counts, index


def picodet(classes=80):
    backbone = backbones.LCNet(scale=0.75, feature_maps=[3, 4, 5])
    neck = necks.LCPAN(
        [shape.channels for shape in backbone.out_shape],
        96,
        use_depthwise=True,
        num_features=4,
        spatial_scales=[1 / 8, 1 / 16, 1 / 32],  # it would append to its own default
    )
    head = heads.PicoHeadV2(
        heads.pico_head.PicoFeat(96, 96, 4, 2, "bn", share_cls_reg=True, use_se=True),
        dgqp_module=None,
        num_classes=classes,
        fpn_stride=[8, 16, 32, 64],
        loss_class=losses.varifocal_loss.VarifocalLoss(use_sigmoid=False, iou_weighted=True),
        loss_dfl=losses.DistributionFocalLoss(loss_weight=0.5),
        loss_bbox=losses.GIoULoss(loss_weight=2.5),
        static_assigner=assigners.ATSSAssigner(9, classes),
        assigner=assigners.TaskAlignedAssigner(13),
        reg_max=7,
        feat_in_chan=96,
        nms=_nms,
        cell_offset=0.5,
    )
    return architectures.PicoDet(backbone, neck, head)


def labelled_batch(size, side, classes=80):
    """Random images, with six boxes in each."""
    corners = paddle.uniform([size, 6, 2], min=0, max=side * 0.6)
    return {
        "image": paddle.randn([size, 3, side, side]),
        "gt_bbox": paddle.concat([corners, corners + side * 0.3], -1),
        "gt_class": paddle.randint(0, classes, [size, 6, 1]),
        "pad_gt_mask": paddle.ones([size, 6, 1]),
        "im_id": paddle.arange(size),
        "epoch_id": 0,
    }


def with_traced_parts(model):
    """Paddle's to_static gets the box loss of a whole PicoDet wrong, with or without us."""
    for part in (model.backbone, model.neck, model.head.conv_feat):
        paddle.jit.to_static(part)
    return model


def pp_yoloe(classes=80):
    size = {"width_mult": 0.5, "depth_mult": 0.33}
    backbone = backbones.CSPResNet(return_idx=[1, 2, 3], use_large_stem=True, **size)
    neck = necks.CustomCSPPAN(
        [s.channels for s in backbone.out_shape], [768, 384, 192], act="swish", spp=True, **size
    )
    head = heads.PPYOLOEHead([s.channels for s in neck.out_shape], classes, nms=_nms)
    return architectures.YOLOv3(backbone, neck, head, post_process=None)
