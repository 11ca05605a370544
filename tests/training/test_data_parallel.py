"""Two processes on loopback. Run as a program, this is one of them."""

import copy
import os
import socket
import subprocess
from pathlib import Path

import paddle

import paddle_ext as pe
from tests.support import modes, process
from tests.training.twins import Block, assert_close, normal, ops_in_graphs, randomised


def train_a_share():
    paddle.distributed.init_parallel_env()
    paddle.seed(0)
    stock, shares = (
        randomised(Block()),
        [paddle.to_tensor(normal(3, 3, 9, 12, seed=i)) for i in (0, 1)],
    )
    twins = [pe.accelerate(copy.deepcopy(stock)) for _ in range(2)]
    for x in shares:
        (stock(x).square().mean() / 2).backward()
    for model in (twins[0], paddle.jit.to_static(twins[1], full_graph=True)):
        with ops_in_graphs() as types:
            parallel = paddle.DataParallel(model)
            parallel(shares[paddle.distributed.get_rank()]).square().mean().backward()
        assert_close(*([p.grad for p in each.parameters()] for each in (model, stock)))
    assert types["region_23_1"] == modes.HAS_PIR


def test_gradients_are_the_mean_over_both_processes(tmp_path):
    shim = tmp_path / "loopback.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", shim, Path(__file__).with_name("loopback.c"), "-ldl"],
        check=True,
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        endpoints = [f"127.0.0.1:{probe.getsockname()[1] + rank}" for rank in (0, 1)]
    shared = {
        "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {shim}",
        "GLOO_SOCKET_IFNAME": "lo",
        "PADDLE_DISTRI_BACKEND": "gloo",
        "PADDLE_TRAINERS_NUM": 2,
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
    }
    workers = [
        process.start(
            "-m",
            __name__,
            env={**shared, "PADDLE_TRAINER_ID": rank, "PADDLE_CURRENT_ENDPOINT": own},
        )
        for rank, own in enumerate(endpoints)
    ]
    try:
        for worker in workers:
            process.finish(worker)
    finally:
        for worker in workers:
            worker.kill()


if __name__ == "__main__":
    train_a_share()
