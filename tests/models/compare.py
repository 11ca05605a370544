import copy
from unittest import mock

import numpy as np
import paddle
from paddle.nn import functional as F

import paddle_ext as pe
from tests.training.twins import normal, recording


def _step(model, x):
    y = model(paddle.to_tensor(x))
    (y * paddle.to_tensor(normal(*y.shape).astype(x.dtype))).sum().backward()
    states = [tensor for name, tensor in model.state_dict().items() if name.endswith("_variance")]
    gradients = [p.grad for p in model.parameters() if p.grad is not None]
    return [[np.float64(t.numpy()) for t in tensors] for tensors in ([y, *states], gradients)]


def check_accelerated(stock, input_shape):
    """In float32, we are as near to a float64 run as Paddle is, with no depthwise call left to it.

    A tensor may be off by four times Paddle's own error, plus a share of its norm. For gradients
    that is 2%: rounding flips a ReLU here and there, each run its own, and on maps this small one
    flip moves every earlier gradient by up to about 1%. A wrong kernel is off by its whole size.
    A bias before a norm has a gradient of 0, and so gets a few roundings of the largest tensor.
    """
    stock.eval()
    for layer in stock.sublayers():
        if "BatchNorm" in type(layer).__name__:
            layer.train()  # random weights overflow without batch statistics
    x, fast, exact = normal(*input_shape), pe.accelerate(copy.deepcopy(stock)), copy.deepcopy(stock)
    exact.to(dtype="float64")
    with (
        mock.patch.object(F.conv, "_conv_nd", wraps=F.conv._conv_nd) as left,
        recording() as names,
    ):
        results = _step(fast, x)
    assert not any(call.args[1].shape[1] == 1 for call in left.call_args_list)
    assert sum("depthwise" in name for name in names) > 10 and "conv2d" in names
    assert len(results[1]) > 30
    groups = zip(results, _step(stock, x), _step(exact, np.float64(x)), (1e-4, 2e-2))
    for ours, theirs, truths, share in groups:
        assert len(ours) == len(theirs) == len(truths)
        noise = 1e-6 * max(map(np.linalg.norm, truths))
        for result, peer, truth in zip(ours, theirs, truths):
            allowed = 4 * np.linalg.norm(peer - truth) + share * np.linalg.norm(truth)
            assert np.linalg.norm(result - truth) <= allowed + noise < np.inf
