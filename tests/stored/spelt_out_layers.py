"""The layers of spelt_out.pickle, which release 7d1daec accelerated on Paddle 3.3.1."""

import paddle
from paddle import nn
from paddle.nn import functional as F


class Attention(nn.Layer):
    """Each token sees those within `window` of it."""

    def __init__(self, window=8):
        super().__init__()
        self.num_heads, self.scale, self.window = 2, 0.7, window
        self.qkv, self.attn_drop = nn.Linear(4, 12), nn.Dropout(0.0)
        self.proj, self.proj_drop = nn.Linear(4, 4), nn.Dropout(0.0)

    def forward(self, x):
        split = self.qkv(x).reshape([0, 0, 3, self.num_heads, -1]).transpose([2, 0, 3, 1, 4])
        scores = paddle.matmul(split[0], split[1], transpose_y=True) * self.scale
        places = paddle.arange(x.shape[1])
        is_far = (places[:, None] - places).abs() > self.window
        weights = self.attn_drop(F.softmax(scores - 1e4 * is_far.astype("float32")))
        mixed = paddle.matmul(weights, split[2]).transpose([0, 2, 1, 3]).reshape([0, 0, 4])
        return self.proj_drop(self.proj(mixed))


class PixelNorm(nn.Layer):
    def __init__(self):
        super().__init__()
        self.weight, self.bias = (self.create_parameter([4]) for _ in range(2))
        self.eps = 1e-6

    def forward(self, x):
        centred = x - x.mean(1, keepdim=True)
        deviation = ((centred * centred).mean(1, keepdim=True) + self.eps).sqrt()
        return centred / deviation * self.weight[:, None, None] + self.bias[:, None, None]
