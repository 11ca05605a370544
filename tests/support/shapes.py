"""The named shapes that tests and benchmarks share."""

from typing import NamedTuple

import numpy as np


class Conv(NamedTuple):
    batch: int
    channels: int
    size: tuple
    kernel: tuple
    stride: tuple = (1, 1)
    padding: tuple = (0, 0, 0, 0)
    dilation: tuple = (1, 1)
    multiplier: int = 1

    def __str__(self):
        pairs = ("x".join(map(str, pair)) for pair in (self.size, self.kernel, self.stride))
        name = "{}x{}x{} k{} s{}".format(self.batch, self.channels, *pairs)
        return name + (f" d{self.dilation[0]}" if self.dilation != (1, 1) else "")

    @property
    def options(self):
        return {"stride": self.stride, "padding": self.padding, "dilation": self.dilation}

    @property
    def output_shape(self):
        pads = (sum(self.padding[:2]), sum(self.padding[2:]))
        axes = zip(self.size, pads, self.kernel, self.dilation, self.stride)
        size = [(n + pad - (k - 1) * d - 1) // s + 1 for n, pad, k, d, s in axes]
        return (self.batch, self.channels * self.multiplier, *size)

    def arrays(self, dtype="float32"):
        """NCHW x, weight, bias and dy. They hold small integers, so float32 sums are exact."""
        rng, filters = np.random.default_rng(0), self.channels * self.multiplier
        shapes = [
            (self.batch, self.channels, *self.size),
            (filters, 1, *self.kernel),
            (filters,),
            self.output_shape,
        ]
        return [rng.integers(-3, 4, shape).astype(dtype) for shape in shapes]


def padded(batch, channels, size, kernel, stride=1, dilation=1):
    """A layer padded by half its filter. Single numbers stand for both axes."""
    size, kernel, stride = (v if isinstance(v, tuple) else (v, v) for v in (size, kernel, stride))
    top, left = (k // 2 * dilation for k in kernel)
    return Conv(batch, channels, size, kernel, stride, (top, top, left, left), (dilation, dilation))


BACKBONE_LAYERS = [
    padded(1, 32, 112, 3),
    padded(1, 96, 112, 3, 2),
    padded(1, 144, 56, 3),
    padded(1, 576, 14, 3),
    padded(1, 960, 7, 3),
    padded(1, 256, 14, 5),
    padded(1, 256, 14, 5, 2),
    padded(1, 96, 56, 7),
    padded(1, 384, 14, 7),
    padded(1, 256, 28, 29),
    padded(16, 144, 56, 3),
    padded(16, 256, 14, 5),
]

# Non-square, odd-sized and narrow layers in the style of text recognisers and detectors.
OCR_AND_DETECTION_LAYERS = [
    padded(1, 16, (24, 160), 3),
    padded(1, 64, (24, 160), 3, (2, 1)),
    padded(1, 128, (12, 160), 3, (1, 2)),
    padded(6, 240, (6, 80), 5),
    padded(1, 480, (3, 80), 5),
    padded(1, 16, (184, 320), 3),
    padded(1, 48, (92, 160), 3, 2),
    padded(1, 72, (75, 51), 5, 2),
    padded(1, 88, (19, 19), 3),
    padded(1, 96, (13, 21), 5),
    padded(1, 128, 10, 5),
    padded(1, 12, 81, 3),
    padded(1, 64, 33, 3, dilation=2),
    padded(1, 64, (40, 40), (1, 11)),
]

AWKWARD_LAYERS = {
    "one pixel": padded(2, 3, 1, 3),
    "1x1 filter": padded(2, 17, (5, 9), 1),
    "1x1 filter, stride 3": padded(1, 4, (7, 40), 1, 3),
    "row filter": padded(1, 9, (4, 35), (1, 11)),
    "column filter": padded(1, 33, (21, 3), (9, 1)),
    "stride (2, 1)": padded(2, 16, (12, 40), 3, (2, 1)),
    "stride (1, 2)": padded(2, 5, (6, 71), 5, (1, 2)),
    "dilation 3": padded(1, 8, (19, 23), 3, dilation=3),
    "filter above the image": padded(1, 20, (9, 11), 31),
    "several bands": padded(2, 2, (90, 130), (3, 5)),
    "3x3, several bands": padded(2, 2, (140, 45), 3),
    "several bands, stride 2": padded(1, 3, (101, 131), 5, 2),
    "uneven pads": Conv(2, 6, (8, 9), (4, 2), (2, 2), (1, 2, 0, 1)),
    "pads above half": Conv(1, 18, (5, 6), (3, 3), (1, 2), (4, 4, 7, 7)),
    "multiplier 2": Conv(2, 11, (7, 7), (3, 3), (2, 2), (1, 1, 1, 1), (1, 1), 2),
    "multiplier 3, wide": Conv(1, 2, (20, 50), (3, 3), (1, 1), (2, 2, 2, 2), (2, 2), 3),
    "stride with dilation": Conv(1, 16, (23, 37), (3, 4), (3, 4), (2, 1, 3, 3), (2, 2)),
}

BOX_COUNTS = [(300, 300), (2000, 2000), (100, 8400), (200_000, 20), (50_000, 7)]


def random_boxes(shape, box_format="xyxy", dtype="float32", seed=0):
    """Boxes of which about half the pairs overlap."""
    rng = np.random.default_rng(seed)
    corner, size = rng.uniform(0, 60, (*shape, 2)), rng.uniform(5, 60, (*shape, 2))
    parts = {
        "xyxy": [corner, corner + size],
        "xywh": [corner, size],
        "cxcywh": [corner + size / 2, size],
    }
    return np.concatenate(parts[box_format], -1).astype(dtype)
