"""The depthwise convolution function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _paddle
from .._native import checks
from .._native.op import Op
from .._paddle import Tensor
from .options import OP, ConvOptions, parse

WITHOUT_BIAS, WITH_BIAS = Op("paddle_ext_depthwise_conv2d"), Op("paddle_ext_depthwise_conv2d_bias")


@_paddle.runs_in_every_mode
def depthwise_conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: str | int | Sequence[Any] = 0,
    dilation: int | Sequence[int] = 1,
    data_format: str = "NCHW",
    name: str | None = None,
    *,
    cube_math_type: int | None = None,
) -> Tensor:
    """Convolves each channel with its own filters, like ``F.conv2d(..., groups=C)``.

    Args:
        x: [N, C, H, W], or [N, H, W, C] for NHWC. float16 and bfloat16 accumulate in float32.
        weight: [C * multiplier, 1, kH, kW] in either layout, of x's dtype. Output channel c reads
            input channel c // multiplier.
        bias: [C * multiplier], or None.
        stride: An integer, or (height, width).
        padding: "SAME", "VALID", an integer, (height, width), (top, bottom, left, right), or a
            (before, after) pair for each axis of x. Unlike Paddle's, "SAME" honours dilation.
        dilation: An integer, or (height, width).
        data_format: "NCHW" or "NHWC".
        name: A prefix for the output's name under the legacy IR.
        cube_math_type: CANN's precision setting, 0 to 3, used on npu only. None keeps the
            precision of the dtype where the chip can.

    Returns:
        [N, C * multiplier, outH, outW], in the layout and dtype of x.
    """
    options = parse(stride, padding, dilation, data_format, cube_math_type)
    return convolve(x, weight, bias, options, name)


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, options: ConvOptions, name: str | None = None
) -> Tensor:
    op, inputs = (WITHOUT_BIAS, [x, weight]) if bias is None else (WITH_BIAS, [x, weight, bias])
    if results := op.run_directly(inputs, options):
        return results[0]
    dtype = checks.tensor(OP, "x", x, checks.FLOAT_TYPES)
    if checks.tensor(OP, "weight", weight) != dtype or (
        bias is not None and checks.tensor(OP, "bias", bias) != dtype
    ):
        inputs = _cast_for_amp(inputs)
    return op.run(inputs, options, name)[0]


def _cast_for_amp(inputs: list[Tensor]) -> list[Tensor]:
    """Paddle's autocast passes custom ops by, so it hands them half and single precision mixed."""
    dtypes = [_paddle.dtype_name(tensor.dtype) for tensor in inputs]
    half = set(dtypes) - {"float32"}
    if not _paddle.amp_is_on() or half not in ({"float16"}, {"bfloat16"}):
        name, got = next(
            item for item in zip(("x", "weight", "bias"), dtypes) if item[1] != dtypes[0]
        )
        raise TypeError(
            f"{OP}: {name} must have x's dtype {dtypes[0]}, got {got}; cast one of them."
        )
    return [tensor.astype(*half) for tensor in inputs]
