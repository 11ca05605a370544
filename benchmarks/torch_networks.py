"""The torch twins of the networks that train, layer for layer. Activations work in place."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn


class Residual(nn.Sequential):
    def forward(self, x: Any) -> Any:
        return x + super().forward(x)


class Gated(nn.Sequential):
    def forward(self, x: Any) -> Any:
        return x * super().forward(x)


def conv(
    inputs: int, outputs: int, act: Any, size: int = 1, stride: int = 1, groups: int = 1
) -> Any:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), *([act(inplace=True)] if act else []))


def depthwise(width: int, act: Any, size: int, stride: int, excites: bool) -> list[Any]:
    squeeze, expand = nn.Conv2d(width, width // 4, 1), nn.Conv2d(width // 4, width, 1)
    gate = Gated(nn.AdaptiveAvgPool2d(1), squeeze, nn.ReLU(), expand, nn.Hardsigmoid())
    return [conv(width, width, act, size, stride, width), *[gate] * excites]


def inverted(
    inputs: int, width: int, outputs: int, act: Any, size: int, stride: int, excites: bool = False
) -> Any:
    kind = Residual if stride == 1 and inputs == outputs else nn.Sequential
    middle = depthwise(width, act, size, stride, excites)
    return kind(conv(inputs, width, act), *middle, conv(width, outputs, None))


def wide_head(inputs: int) -> list[Any]:
    layers = [nn.AdaptiveAvgPool2d(1), nn.Conv2d(inputs, 1280, 1, bias=False), nn.Hardswish()]
    return [*layers, nn.Dropout(0.2), nn.Flatten(), nn.Linear(1280, 1000)]


def mobilenet_v2() -> Any:
    layers, inputs = [conv(3, 32, nn.ReLU6, 3, 2)], 32
    stages = zip([16, 24, 32, 64, 96, 160, 320], [1, 2, 3, 4, 3, 3, 1], [1, 2, 2, 2, 1, 2, 1])
    for outputs, repeats, first_stride in stages:
        for stride in [first_stride] + [1] * (repeats - 1):
            width = inputs * (1 if outputs == 16 else 6)
            layers.append(inverted(inputs, width, outputs, nn.ReLU6, 3, stride))
            inputs = outputs
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000)]
    return nn.Sequential(*layers, conv(320, 1280, nn.ReLU6), *head)


def mobilenet_v3_large() -> Any:
    widths = [16, 64, 72, 72, 120, 120, 240, 200, 184, 184, 480, 672, 672, 960, 960]
    channels = [16, 16, 24, 24, 40, 40, 40, 80, 80, 80, 80, 112, 112, 160, 160, 160]
    blocks = [
        inverted(
            channels[i],
            width,
            channels[i + 1],
            act=nn.ReLU if i < 6 else nn.Hardswish,
            size=5 if 3 <= i < 6 or i >= 12 else 3,
            stride=2 if i in (1, 3, 6, 12) else 1,
            excites=3 <= i < 6 or i >= 10,
        )
        for i, width in enumerate(widths)
    ]
    stem, last = conv(3, 16, nn.Hardswish, 3, 2), conv(160, 960, nn.Hardswish)
    return nn.Sequential(stem, *blocks, last, *wide_head(960))


def pp_lcnet() -> Any:
    layers = [conv(3, 16, nn.Hardswish, 3, 2)]
    channels = [16, 32, 64, 64, 128, 128, *[256] * 6, 512, 512]
    for i, (inputs, outputs) in enumerate(zip(channels, channels[1:])):
        stride = 2 if i in (1, 3, 5, 11) else 1
        layers += depthwise(inputs, nn.Hardswish, 3 if i < 6 else 5, stride, i >= 11)
        layers.append(conv(inputs, outputs, nn.Hardswish))
    return nn.Sequential(*layers, *wide_head(512))


class Shortcut(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, *body: Any) -> None:
        super().__init__()
        is_plain = stride == 1 and inputs == outputs
        self.short = nn.Identity() if is_plain else conv(inputs, outputs, None, 1, stride)
        self.body = nn.Sequential(*body)

    def forward(self, x: Any) -> Any:
        return self.body(x).add_(self.short(x)).relu_()


def resnet(depths: list[int], widening: int) -> Any:
    layers, inputs = [conv(3, 64, nn.ReLU, 7, 2), nn.MaxPool2d(3, 2, 1)], 64
    for width, depth in zip([64, 128, 256, 512], depths):
        for stride in [1 if width == 64 else 2] + [1] * (depth - 1):
            outputs = width * widening
            if widening == 1:
                body = [conv(inputs, width, nn.ReLU, 3, stride), conv(width, width, None, 3)]
            else:
                middle = conv(width, width, nn.ReLU, 3, stride)
                body = [conv(inputs, width, nn.ReLU), middle, conv(width, outputs, None)]
            layers.append(Shortcut(inputs, outputs, stride, *body))
            inputs = outputs
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))


class ByPixel(nn.Sequential):
    def forward(self, x: Any) -> Any:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Scale(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.full([width], 1e-6))

    def forward(self, x: Any) -> Any:
        return self.gain * x


def perceptron(width: int) -> list[Any]:
    return [
        nn.LayerNorm(width),
        nn.Linear(width, 4 * width),
        nn.GELU(),
        nn.Linear(4 * width, width),
    ]


def convnext_tiny() -> Any:
    layers = [nn.Conv2d(3, 96, 4, 4), ByPixel(nn.LayerNorm(96))]
    for width, depth in zip([96, 192, 384, 768], [3, 3, 9, 3]):
        if width > 96:
            layers += [ByPixel(nn.LayerNorm(width // 2)), nn.Conv2d(width // 2, width, 2, 2)]
        for _ in range(depth):
            spread = nn.Conv2d(width, width, 7, 1, 3, groups=width)
            layers.append(Residual(spread, ByPixel(*perceptron(width), Scale(width))))
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.LayerNorm(768), nn.Linear(768, 1000)]
    return nn.Sequential(*layers, *head)


def encoder(width: int, heads: int, depth: int, dropout: float, norm_first: bool) -> Any:
    """Torch's own layers, with its fused attention."""
    layer = nn.TransformerEncoderLayer(
        width, heads, 4 * width, dropout, "gelu", batch_first=True, norm_first=norm_first
    )
    layer.dropout.p = 0  # neither network has one after its activation
    return nn.TransformerEncoder(layer, depth, enable_nested_tensor=False)


class DeiTTiny(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches, self.blocks = nn.Conv2d(3, 192, 16, 16), encoder(192, 3, 12, 0, True)
        self.token, self.places = (nn.Parameter(torch.zeros(1, n, 192)) for n in (1, 197))
        self.norm, self.head = nn.LayerNorm(192), nn.Linear(192, 1000)

    def forward(self, x: Any) -> Any:
        rows = [self.token.expand(len(x), -1, -1), self.patches(x).flatten(2).transpose(1, 2)]
        return self.head(self.norm(self.blocks(torch.cat(rows, 1) + self.places))[:, 0])


class Ernie(nn.Module):
    def __init__(self, width: int = 384) -> None:
        super().__init__()
        self.words, self.positions, self.types = (nn.Embedding(n, width) for n in (40000, 2048, 4))
        self.start = nn.Sequential(nn.LayerNorm(width), nn.Dropout(0.1))
        self.encoder = encoder(width, 12, 6, 0.1, False)
        self.head = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 2))

    def forward(self, ids: Any) -> Any:
        ones = torch.ones_like(ids)
        x = self.words(ids) + self.positions(ones.cumsum(1) - ones) + self.types(ones - 1)
        return self.head(self.encoder(self.start(x), src_key_padding_mask=ids == 0)[:, 0])


NETWORKS = {
    "MobileNetV2": mobilenet_v2,
    "MobileNetV3_large_x1_0": mobilenet_v3_large,
    "PPLCNet_x1_0": pp_lcnet,
    "ResNet18": lambda: resnet([2, 2, 2, 2], 1),
    "ResNet50": lambda: resnet([3, 4, 6, 3], 4),
    "ConvNeXt_tiny": convnext_tiny,
    "DeiT_tiny_patch16_224": DeiTTiny,
    "Ernie": Ernie,
}
