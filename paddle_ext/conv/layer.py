"""The depthwise convolution layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import paddle

from .. import _paddle
from .._native import checks
from .._paddle import Tensor
from .._paddle.layers import conv_settings, pad_edges, padding_as_given
from .functional import convolve
from .options import parse

_LAYER = "DepthwiseConv2D"
_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class DepthwiseConv2D(paddle.nn.Conv2D):
    """A ``Conv2D`` with one group a channel, computed by :func:`depthwise_conv2d`.

    It has ``in_channels * depth_multiplier`` output channels. Its parameters have the shapes, names
    and initial distribution of ``Conv2D``'s, so either loads the other's checkpoint.
    """

    def __init__(
        self,
        in_channels: int,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] = 1,
        padding: str | int | Sequence[Any] = 0,
        dilation: int | Sequence[int] = 1,
        depth_multiplier: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        channels = checks.integer(_LAYER, "in_channels", in_channels, 1)
        multiplier = checks.integer(_LAYER, "depth_multiplier", depth_multiplier, 1)
        options = parse(stride, padding, dilation, data_format)
        zeros = checks.choice(_LAYER, "padding_mode", padding_mode, _PADDING_MODES) == "zeros"
        if weight_attr is False:
            raise ValueError(f"{_LAYER}: weight_attr must describe a parameter, got False.")
        if zeros:
            padding = "SAME" if options["same_padding"] else tuple(options["paddings"])
        else:
            padding = checks.integer(_LAYER, f"padding, with {padding_mode=},", padding, 0)
        super().__init__(
            channels,
            channels * multiplier,
            checks.pair(_LAYER, "kernel_size", kernel_size, 1),
            stride=options["strides"],
            padding=padding,
            dilation=options["dilations"],
            groups=channels,
            padding_mode=padding_mode,
            weight_attr=weight_attr,
            bias_attr=bias_attr,
            data_format=data_format,
        )

    def forward(self, x: Tensor) -> Tensor:
        stride, _, _, dilation, channels, data_format = conv_settings(self)
        return _convolve(
            pad_edges(self, x),
            self.weight,
            self.bias,
            tuple(stride),
            padding_as_given(self),
            tuple(dilation),
            data_format,
            channels,
        )


@_paddle.runs_in_every_mode
def _convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    data_format: str,
    channels: int,
) -> Tensor:
    return convolve(x, weight, bias, parse(stride, padding, dilation, data_format, None, channels))
