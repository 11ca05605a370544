"""What every device must get right. The CPU and npu tests both call these."""

import numpy as np

import paddle_ext as pe

from . import modes, references


def check_conv(layer, mode="dygraph", dtype="float32", data_format="NCHW", bias=True, **run):
    """Values and all gradients, exactly."""
    x, weight, offsets, dy = layer.arrays(dtype)
    y, dx, dweight, dbias = references.depthwise_conv2d(layer, x, weight, offsets * bias, dy)
    if data_format == "NHWC":
        x, y, dx, dy = (np.ascontiguousarray(a.transpose(0, 2, 3, 1)) for a in (x, y, dx, dy))
    stride, padding, dilation = layer.stride, layer.padding, layer.dilation

    def convolve(x, weight, bias=None):
        return pe.depthwise_conv2d(x, weight, bias, stride, padding, dilation, data_format)

    inputs = [x, weight, offsets][: 2 + bias]
    results = modes.run(mode, convolve, *inputs, upstream=dy, **run)
    assert len(results) == 1 + len(inputs)
    for result, expected in zip(results, (y, dx, dweight, dbias)):
        np.testing.assert_array_equal(result, expected.astype(dtype), strict=True)
