"""The layers pickled in this folder, by release 55b95da on Paddle 3.3.1."""

import numpy as np
import paddle
from paddle import nn

import paddle_ext as pe

X = np.float32(np.arange(32).reshape(1, 2, 4, 4) % 7)


class Doubled(nn.Conv2D):
    def forward(self, x):
        return 2 * super(Doubled, self).forward(x)  # noqa: UP008  Paddle 2.6 cannot convert super()


def network():
    half = paddle.nn.initializer.Constant(0.5)
    return nn.Sequential(
        nn.Conv2D(2, 2, 3, padding=1, groups=2, weight_attr=half, bias_attr=half),
        Doubled(2, 2, 2, groups=2, weight_attr=half, bias_attr=False),
        pe.DepthwiseConv2D(2, 3, weight_attr=half, bias_attr=False),
    )
