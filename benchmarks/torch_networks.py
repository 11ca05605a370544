"""The torch twins of three PaddleClas networks, layer for layer. Activations work in place."""

from __future__ import annotations

from typing import Any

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


NETWORKS = {
    "MobileNetV2": mobilenet_v2,
    "MobileNetV3_large_x1_0": mobilenet_v3_large,
    "PPLCNet_x1_0": pp_lcnet,
}
