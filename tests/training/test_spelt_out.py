"""Layers that a model spells out run their own code, whatever known layer they look like."""

import copy

import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F

import paddle_ext as pe
from tests.training.twins import assert_close, check_twins, normal, step

TOKENS = 20


class Attention(nn.Layer):
    """On a few tokens, or without its optional parts, each twist is plain attention."""

    def __init__(self, twist):
        super().__init__()
        self.num_heads, self.scale, self.twist = 3, 0.4, twist
        self.qkv, self.attn_drop = nn.Linear(12, 36), nn.Dropout(0.0)
        self.proj, self.proj_drop = nn.Linear(12, 12), nn.Dropout(0.0)
        if twist == "mask":
            self.register_buffer("mask", paddle.full([TOKENS, TOKENS], -1e4).triu(1))
        if twist == "bias":
            self.table = self.create_parameter([3, TOKENS, TOKENS])

    def forward(self, x):
        split = self.qkv(x).reshape([0, 0, 3, self.num_heads, -1]).transpose([2, 0, 3, 1, 4])
        scores = paddle.matmul(split[0], split[1], transpose_y=True) * self.scale
        if self.twist == "window":
            places = paddle.arange(x.shape[1])
            scores -= 1e4 * ((places[:, None] - places).abs() > 8).astype("float32")
        if self.twist == "top-k":
            least = scores.detach().topk(min(8, x.shape[1]))[0][..., -1:]
            scores -= 1e4 * (scores < least).astype("float32")
        if hasattr(self, "mask"):
            scores += self.mask
        if hasattr(self, "table"):
            scores += self.table
        mixed = paddle.matmul(self.attn_drop(F.softmax(scores)), split[2])
        return self.proj_drop(self.proj(mixed.transpose([0, 2, 1, 3]).reshape([0, 0, 12])))


@pytest.mark.parametrize("twist", ["window", "top-k", "mask", "bias"])
def test_an_attention_keeps_its_values_and_gradients(twist):
    assert check_twins(Attention(twist), normal(3, TOKENS, 12)) == ["linear_bias"] * 2


class ClippedNorm(nn.Layer):
    """A norm of each pixel's channels, but for large inputs."""

    def __init__(self):
        super().__init__()
        self.weight, self.bias = (self.create_parameter([6]) for _ in range(2))
        self.eps = 1e-6

    def forward(self, x):
        x = x.clip(-10, 10)
        centred = x - x.mean(1, keepdim=True)
        deviation = ((centred * centred).mean(1, keepdim=True) + self.eps).sqrt()
        return centred / deviation * self.weight[:, None, None] + self.bias[:, None, None]


def test_a_norm_keeps_its_values_and_gradients():
    stock, x = nn.Sequential(ClippedNorm(), nn.Conv2D(6, 2, 1)), 9 * normal(2, 6, 4, 5)
    assert_close(step(pe.accelerate(copy.deepcopy(stock)), x), step(stock, x))
