"""A small depthwise network with an IoU loss, beside its twin made of stock Paddle."""

import copy
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import paddle
from paddle import nn

import paddle_ext as pe
from paddle_ext import _paddle
from tests.support import process
from tests.training import twins

STEPS = 30


def stock_giou(a, b):
    inside = (
        (paddle.minimum(a[:, 2:], b[:, 2:]) - paddle.maximum(a[:, :2], b[:, :2])).clip(0).prod(1)
    )
    hull = (paddle.maximum(a[:, 2:], b[:, 2:]) - paddle.minimum(a[:, :2], b[:, :2])).prod(1)
    union = (a[:, 2:] - a[:, :2]).prod(1) + (b[:, 2:] - b[:, :2]).prod(1) - inside
    return inside / union - (hull - union) / hull


def train(ours, rank=0, ranks=1):
    """The loss at each step of learning to find a bright square."""
    paddle.seed(0)
    model = nn.Sequential(
        nn.Conv2D(2, 8, 3, 2, 1, groups=2),
        nn.Tanh(),
        nn.Conv2D(8, 8, 3, padding=1, groups=8),
        nn.Flatten(),
        nn.Linear(288, 2),
    )
    model.to(dtype="float64")
    model = pe.accelerate(model) if ours else model
    model = paddle.DataParallel(model) if ranks > 1 else model
    optimizer = paddle.optimizer.Momentum(0.1, parameters=model.parameters())

    corners, images = np.random.default_rng(0).integers(0, 8, (16, 2)), np.zeros((16, 2, 12, 12))
    for image, (x, y) in zip(images, corners):
        image[:, y : y + 4, x : x + 4] = 1
    targets = np.hstack([corners, corners + 4.5])
    images, targets = (paddle.to_tensor(array[rank::ranks]) for array in (images, targets))
    losses = []
    for _ in range(STEPS):
        centres = model(images) + 6
        boxes = paddle.concat([centres - 2, centres + 2], 1)
        loss = (
            1
            - (
                pe.bbox_iou(boxes, targets, "giou", aligned=True)
                if ours
                else stock_giou(boxes, targets)
            ).mean()
        )
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(loss.item())
    return losses


def test_learns_like_its_stock_twin():
    losses = train(ours=True)
    assert losses[-1] < losses[0] / 2
    np.testing.assert_allclose(losses, train(ours=False), atol=1e-6)


def check_two_ranks(**environment):
    """Returns what the ranks wrote to stderr."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        endpoints = [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]
    scratch = tempfile.TemporaryDirectory()
    shim, source = f"{scratch.name}/loopback.so", process.ROOT / "tests/support/loopback.c"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", shim, source, "-ldl"], check=True)
    environment.update(
        LD_PRELOAD=f"{os.environ.get('LD_PRELOAD', '')} {shim}",
        PADDLE_DISTRI_BACKEND="gloo",
        GLOO_SOCKET_IFNAME="lo",
        PADDLE_TRAINERS_NUM=2,
        PADDLE_TRAINER_ENDPOINTS=",".join(endpoints),
        PADDLE_MASTER=endpoints[0],
    )
    # Files, since Paddle writes to stdout too.
    results = [Path(scratch.name, f"{rank}.json") for rank in range(2)]
    ranks = [
        process.start(
            "-m",
            __name__,
            rank,
            results[rank],
            env={**environment, "PADDLE_TRAINER_ID": rank, "PADDLE_CURRENT_ENDPOINT": endpoint},
        )
        for rank, endpoint in enumerate(endpoints)
    ]
    try:
        outputs = [process.finish(rank) for rank in ranks]
        losses = [json.loads(file.read_text()) for file in results]
    finally:
        for rank in ranks:
            rank.kill()
        scratch.cleanup()
    np.testing.assert_allclose(np.mean(losses, 0), train(ours=False), atol=1e-6)
    return "".join(err for _, err in outputs)


def test_two_ranks_over_gloo():
    check_two_ranks()


def check_float32_block(rank):
    """The dense convolutions, norms and activations, whose gradients the ranks must average too."""
    stock, x = twins.randomised(twins.Block()), twins.normal(4, 3, 12, 12, seed=rank)
    eager, traced = (pe.accelerate(copy.deepcopy(stock)) for _ in range(2))
    expected = twins.step(paddle.DataParallel(stock), x)
    with twins.ops_in_graphs() as types:
        for model in (eager, paddle.jit.to_static(traced, full_graph=True)):
            twins.assert_close(twins.step(paddle.DataParallel(model), x), expected)
    assert types["region_23_1"] == _paddle.HAS_PIR


if __name__ == "__main__":
    paddle.distributed.init_parallel_env()
    if paddle.get_device() == "cpu":
        check_float32_block(int(sys.argv[1]))
    Path(sys.argv[2]).write_text(json.dumps(train(True, int(sys.argv[1]), 2)))
