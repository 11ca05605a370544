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


def _ratio(numerator, denominator):
    return np.where(denominator == 0, 0, numerator / np.where(denominator == 0, 1, denominator))


def _edges(boxes, box_format, pixel_offset):
    low, size = boxes[..., :2], boxes[..., 2:]
    if box_format == "xyxy":
        size = size - low
    if box_format == "cxcywh":
        low = low - size / 2
    return low, low + np.maximum(size + pixel_offset, 0)


def bbox_iou(a, b, mode="iou", aligned=False, pixel_offset=False, box_format="xyxy", weight=None):
    """Mode "weight" returns ciou's trade-off weight, and `weight` holds it fixed."""
    if not aligned:
        a, b = a[..., :, None, :], b[..., None, :, :]
    (a_low, a_high), (b_low, b_high) = (
        _edges(s.astype("float64"), box_format, pixel_offset) for s in (a, b)
    )
    a_size, b_size = a_high - a_low, b_high - b_low
    inside = (np.minimum(a_high, b_high) - np.maximum(a_low, b_low)).clip(0).prod(-1)
    union = a_size.prod(-1) + b_size.prod(-1) - inside
    hull = np.maximum(a_high, b_high) - np.minimum(a_low, b_low)
    iou = _ratio(inside, union)
    diou = iou - _ratio((((a_low + a_high - b_low - b_high) / 2) ** 2).sum(-1), (hull**2).sum(-1))
    a_angle, b_angle = (np.arctan(_ratio(size[..., 0], size[..., 1])) for size in (a_size, b_size))
    aspect = 4 / np.pi**2 * (a_angle - b_angle) ** 2
    weight = _ratio(aspect, 1 - iou + aspect) if weight is None else weight
    return {
        "iou": iou,
        "iof": _ratio(inside, a_size.prod(-1)),
        "giou": iou - _ratio(hull.prod(-1) - union, hull.prod(-1)),
        "diou": diou,
        "ciou": diou - weight * aspect,
        "weight": weight,
    }[mode]


def bbox_iou_gradients(a, b, dy, mode="iou", aligned=False, **options):
    options.update(aligned=aligned, weight=bbox_iou(a, b, "weight", aligned, **options))
    return pair_gradients(lambda a, b: bbox_iou(a, b, mode, **options), a, b, dy, aligned)


def pair_gradients(compare, a, b, dy, aligned):
    """By central differences. A pair holds one box of each set, so a whole column moves at once."""
    a, b, step = a.astype("float64"), b.astype("float64"), 1e-6
    gradients = []
    for moved, (boxes, partners) in enumerate([(a, -1), (b, -2)]):
        columns = []
        for nudge in np.eye(a.shape[-1]) * step:
            ahead, behind = (compare(a + n * (moved == 0), b + n * moved) for n in (nudge, -nudge))
            pairs = dy * (ahead - behind) / (2 * step)
            columns.append(pairs if aligned else pairs.sum(partners))
        total = np.stack(columns, -1)
        total = total.sum(tuple(range(total.ndim - boxes.ndim)))
        repeated = tuple(axis for axis, size in enumerate(boxes.shape) if size == 1)
        gradients.append(total.sum(repeated, keepdims=True))
    return gradients


def finite_difference(function, array, step=1e-6):
    """The gradient of a scalar function of one float64 array."""
    gradient = np.zeros_like(array)
    for index in np.ndindex(*array.shape):
        nudge = np.zeros_like(array)
        nudge[index] = step
        gradient[index] = (function(array + nudge) - function(array - nudge)) / (2 * step)
    return gradient
