"""Plain float64 NumPy statements of what each op computes. They share nothing with the product."""

import numpy as np


def depthwise_conv2d(layer, x, weight, bias, dy):
    """Returns y, dx, dweight and dbias for NCHW arrays."""
    top, bottom, left, right = layer.padding
    image = np.pad(x.astype("float64"), [(0, 0), (0, 0), (top, bottom), (left, right)])
    image = image.repeat(layer.multiplier, axis=1)
    y = np.zeros(dy.shape) + bias[:, None, None]
    dimage, dweight = np.zeros_like(image), np.zeros(weight.shape)
    for tap in np.ndindex(*layer.kernel):
        axes = zip(tap, layer.dilation, layer.stride, dy.shape[2:])
        window = (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in axes))
        factor = weight[(..., *tap)][..., None].astype("float64")
        y += image[window] * factor
        dimage[window] += dy * factor
        dweight[(..., *tap)] = (image[window] * dy).sum((0, 2, 3))[:, None]
    dimage = dimage[:, :, top : top + x.shape[2], left : left + x.shape[3]]
    dx = dimage.reshape(*x.shape[:2], layer.multiplier, *x.shape[2:]).sum(2)
    return y, dx, dweight, dy.sum((0, 2, 3), "float64")


def finite_difference(function, array, step=1e-6):
    """The gradient of a scalar function of one float64 array."""
    gradient = np.zeros_like(array)
    for index in np.ndindex(*array.shape):
        nudge = np.zeros_like(array)
        nudge[index] = step
        gradient[index] = (function(array + nudge) - function(array - nudge)) / (2 * step)
    return gradient
