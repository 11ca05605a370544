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


def _paddle_step(model: Any, loss: Callable[[], Any], mode: str) -> Step:
    import paddle

    optimizer = paddle.optimizer.SGD(1e-3, parameters=model.parameters())
    _prepared(optimizer, "stock" if mode == "stock" else "dygraph")

    def step() -> None:
        loss().backward()
        optimizer.step()
        optimizer.clear_grad()

    return step


def classifier(network: Network, mode: str) -> Step:
    import paddle

    model, x = _prepared(build(network.name), mode), paddle.to_tensor(network.example())
    labels = paddle.randint(0, 2, [len(x)])
    return _paddle_step(model, lambda: paddle.nn.functional.cross_entropy(model(x), labels), mode)


def validation(network: Network, mode: str) -> Step:
    import paddle

    model, x = _prepared(build(network.name), mode), paddle.to_tensor(network.example())
    model.eval()
    return paddle.no_grad()(lambda: model(x))


def update(network: Network, kind: str, mode: str) -> Step:
    """An optimiser's step alone, with decay and a clip by the global norm."""
    import paddle

    with paddle.utils.unique_name.guard():  # or fixed parameter names would clash
        model = build(network.name)
    sum(p.square().sum() for p in model.parameters() if not p.stop_gradient).backward()
    clip = paddle.nn.ClipGradByGlobalNorm(1.0)
    optimizer = getattr(paddle.optimizer, kind)(
        1e-6, parameters=model.parameters(), weight_decay=0.01, grad_clip=clip
    )
    step: Step = _prepared(optimizer, mode).step
    return step


def picodet(mode: str) -> Step:
    """PicoDet-S at 8x3x320x320, with its assigner and losses."""
    from tests.models import detectors

    model, inputs = detectors.picodet(), detectors.labelled_batch(8, 320)
    _prepared(model, "stock" if mode == "stock" else "dygraph")
    if mode == "to_static":
        detectors.with_traced_parts(model)
    return _paddle_step(model, lambda: model(inputs)["loss"], mode)


def pytorch(network: Network, form: str) -> Step:
    """``form`` is "plain", "channels-last", or "bfloat16": channels-last under autocast."""
    import torch

    from .torch_networks import NETWORKS

    model, x = NETWORKS[network.name](), torch.from_numpy(network.example())
    if form != "plain" and x.ndim == 4:
        model, x = (each.to(memory_format=torch.channels_last) for each in (model, x))
    labels, optimizer = torch.randint(2, [len(x)]), torch.optim.SGD(model.parameters(), 1e-3)

    def step() -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=form == "bfloat16"):
            loss = torch.nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step
