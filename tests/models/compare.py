import collections
import copy

import numpy as np
import paddle

import paddle_ext as pe
from tests.training.twins import normal, recording


def _step(model, x):
    y = model(paddle.to_tensor(x))
    (y * paddle.to_tensor(normal(*y.shape).astype(x.dtype))).sum().backward()
    states = [tensor for name, tensor in model.state_dict().items() if name.endswith("_variance")]
    gradients = [p.grad for p in model.parameters() if p.grad is not None]
    return [[np.float64(t.numpy()) for t in tensors] for tensors in ([y, *states], gradients)]


def _follow(leader, follower):
    """Gives the outputs of the follower's layers the leader's values, and keeps their gradients.

    Otherwise rounding flips a ReLU here and there, which on maps this small moves every earlier
    gradient by up to 1%. Returns a list that gets how far each output had to move.
    """
    moves = []
    for ahead, behind in zip(leader.sublayers(), follower.sublayers()):
        if not any(kind in type(ahead).__name__ for kind in ("Conv2D", "Norm", "Linear")):
            continue
        seen = collections.deque()

        def move(_layer, _x, y, seen=seen):
            step = paddle.to_tensor(np.float64(seen.popleft())) - y.detach()
            moves.append((step.abs().max() / y.abs().max().clip(1e-6)).item())
            return y + step

        ahead.register_forward_post_hook(lambda _layer, _x, y, seen=seen: seen.append(y.numpy()))
        behind.register_forward_post_hook(move)
    return moves


def check_accelerated(stock, input_shape):
    """Each layer's output and every gradient agree with float64's, with no convolution left.

    A bias before a norm has a gradient of 0, and so gets a few roundings of the largest tensor.
    """
    stock.eval()
    for layer in stock.sublayers():
        if "BatchNorm" in type(layer).__name__:
            layer.train()  # random weights overflow without batch statistics
    x, fast = normal(*input_shape), pe.accelerate(copy.deepcopy(stock))
    stock.to(dtype="float64")
    moves, results = _follow(fast, stock), []
    with recording() as names:
        left = pe.profile(lambda: results.extend(_step(fast, x))).left
    assert not any("conv" in each.op for each in left)
    assert sum("depthwise" in name for name in names) > 10
    assert any(name.startswith("conv2d") for name in names) and len(results[1]) > 30
    for ours, truths in zip(results, _step(stock, np.float64(x))):
        assert len(ours) == len(truths)
        noise = 1e-6 * max(map(np.linalg.norm, truths))
        for result, truth in zip(ours, truths):
            assert np.linalg.norm(result - truth) <= 1e-3 * np.linalg.norm(truth) + noise < np.inf
    assert max(moves) < 1e-4
