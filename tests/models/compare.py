import copy
from unittest import mock

import numpy as np
import paddle
from paddle.nn import functional as F

import paddle_ext as pe


def check_accelerated(stock, input_shape):
    """The same output and gradients, with no depthwise call left to Paddle."""
    stock.to(dtype="float64")  # so that rounding cannot flip a ReLU and blur the comparison
    stock.eval()
    for layer in stock.sublayers():
        if "BatchNorm" in type(layer).__name__:
            layer.train()  # random weights overflow without batch statistics
    x, results, depthwise_calls = paddle.randn(input_shape, "float64"), [], []
    for model in (stock, pe.accelerate(copy.deepcopy(stock))):
        with mock.patch.object(F.conv, "_conv_nd", wraps=F.conv._conv_nd) as convolutions:
            y = model(x)
        depthwise_calls.append(
            sum(call.args[1].shape[1] == 1 for call in convolutions.call_args_list)
        )
        y.square().sum().backward()
        results.append([y, *(p.grad for p in model.parameters() if p.grad is not None)])
    assert depthwise_calls[0] > 10 and depthwise_calls[1] == 0
    assert len(results[0]) == len(results[1]) > 30
    for expected, result in zip(*results):
        scale = max(np.abs(expected.numpy()).max(), 1)
        assert np.isfinite(scale)
        np.testing.assert_allclose(result.numpy(), expected.numpy(), atol=1e-8 * scale)
