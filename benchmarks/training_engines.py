"""One SGD step in each engine. Each is imported only in its process."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

from .network_models import Network, build

Step = Callable[[], object]


def _prepared(model: Any, mode: str) -> Any:
    """``mode`` is "stock", "dygraph" or "to_static"."""
    import paddle

    import paddle_ext

    logging.getLogger("paddle_ext").setLevel(logging.WARNING)
    if mode != "stock":
        paddle_ext.accelerate(model)
    # By default, to_static gives up on ConvNeXt's blocks.
    return paddle.jit.to_static(model, full_graph=True) if mode == "to_static" else model


def _paddle_step(model: Any, loss: Callable[[], Any]) -> Step:
    import paddle

    optimizer = paddle.optimizer.SGD(1e-3, parameters=model.parameters())

    def step() -> None:
        loss().backward()
        optimizer.step()
        optimizer.clear_grad()

    return step


def classifier(network: Network, mode: str) -> Step:
    import paddle

    model, x = _prepared(build(network.name), mode), paddle.to_tensor(network.example())
    labels = paddle.randint(0, 2, [len(x)])
    return _paddle_step(model, lambda: paddle.nn.functional.cross_entropy(model(x), labels))


def picodet(mode: str, batch: int = 8) -> Step:
    """PicoDet-S at 320x320, with its assigner and losses."""
    import paddle
    from ppdet.modeling import architectures, assigners, backbones, heads, necks
    from ppdet.modeling.losses import DistributionFocalLoss, GIoULoss
    from ppdet.modeling.losses.varifocal_loss import VarifocalLoss

    backbone = backbones.LCNet(scale=0.75, feature_maps=[3, 4, 5])
    neck = necks.LCPAN([shape.channels for shape in backbone.out_shape], 96, num_features=4)
    head = heads.PicoHeadV2(
        heads.pico_head.PicoFeat(96, 96, 4, 2, share_cls_reg=True, use_se=True),
        fpn_stride=[8, 16, 32, 64],
        loss_class=VarifocalLoss(use_sigmoid=False),
        loss_dfl=DistributionFocalLoss(loss_weight=0.5),
        loss_bbox=GIoULoss(loss_weight=2.5),
        static_assigner=assigners.ATSSAssigner(topk=9),
        assigner=assigners.TaskAlignedAssigner(),
        reg_max=7,
        cell_offset=0.5,
    )
    model = _prepared(architectures.PicoDet(backbone, neck, head), mode)
    corners = paddle.uniform([batch, 6, 2], min=0, max=200)
    inputs = {
        "image": paddle.randn([batch, 3, 320, 320]),
        "gt_bbox": paddle.concat([corners, corners + 100], -1),
        "gt_class": paddle.randint(0, 80, [batch, 6, 1]),
        "pad_gt_mask": paddle.ones([batch, 6, 1]),
        "im_id": paddle.arange(batch),
        "epoch_id": 0,
    }
    return _paddle_step(model, lambda: model(inputs)["loss"])


def pytorch(network: Network, channels_last: bool) -> Step:
    import torch

    from .torch_networks import NETWORKS

    model, x = NETWORKS[network.name](), torch.from_numpy(network.example())
    if channels_last and x.ndim == 4:
        model, x = (each.to(memory_format=torch.channels_last) for each in (model, x))
    labels, optimizer = torch.randint(2, [len(x)]), torch.optim.SGD(model.parameters(), 1e-3)

    def step() -> None:
        torch.nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step
