"""Swaps our convolution into a Layer or a Program."""

from __future__ import annotations

import logging
from typing import Any, TypeVar

import paddle
from paddle.nn import functional as F

from .. import _paddle
from .._native.library import has_cann
from .._paddle import Tensor, overrides
from .functional import convolve
from .layer import DepthwiseConv2D, pad_edges
from .options import as_stock_computes
from .programs import Outcomes, swap_in_program
from .suitability import reason_to_leave

Model = TypeVar("Model")

_log = logging.getLogger("paddle_ext")


def accelerate(model_or_program: Model) -> Model:
    """Runs the depthwise convolutions of a Layer or static Program on our kernels, in place.

    Parameters, state_dict keys, hooks and results stay as they are, up to rounding. The
    ``paddle_ext`` logger gets a count at INFO level, and what was left and why at DEBUG.

    Returns:
        Its argument.
    """
    if isinstance(model_or_program, paddle.nn.Layer):
        outcomes = _swap_in_layer(model_or_program)
    elif _paddle.is_program(model_or_program):
        outcomes = _swap_in_program(model_or_program)
    else:
        raise TypeError(
            "accelerate: model_or_program must be a paddle.nn.Layer or a static Program, "
            f"got {type(model_or_program).__name__}."
        )
    for name, reason in outcomes:
        _log.debug("accelerate: %s: %s", name, f"left ({reason})" if reason else "swapped")
    swapped = sum(reason is None for _, reason in outcomes)
    _log.info("accelerate: swapped %d and left %d", swapped, len(outcomes) - swapped)
    return model_or_program


class AcceleratedConv2D(paddle.nn.Conv2D):
    def forward(self, x: Tensor = None, **aliases: Any) -> Tensor:
        return _convolve_like_stock(
            pad_edges(self, _paddle.layer_input(self, x, aliases)),
            self.weight,
            self.bias,
            self._stride,
            self._updated_padding,
            self._padding_algorithm,
            self._dilation,
            self._groups,
            self._data_format,
        )


@_paddle.runs_in_every_mode
def _convolve_like_stock(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    algorithm: str,
    dilation: Any,
    groups: int,
    data_format: str,
) -> Tensor:
    if not _has_our_kernel(x):
        padding = padding if algorithm == "EXPLICIT" else algorithm
        return F.conv2d(x, weight, bias, stride, padding, dilation, groups, data_format)
    options = as_stock_computes(stride, padding, algorithm, dilation, groups, data_format)
    return convolve(x, weight, bias, options)


def _has_our_kernel(x: Tensor) -> bool:
    if not _paddle.is_tensor(x):
        return False
    device = _paddle.device_of(x)
    return device == "cpu" or (device == "npu" and not _npu_obstacle())


def _npu_obstacle() -> str | None:
    """Why our op would fail on npu where Paddle's runs."""
    if _paddle.npu_uses_private_formats():
        return "FLAGS_npu_storage_format is on"
    return None if has_cann() else "CANN's aclnn libraries were not found"


def _swap_in_layer(model: paddle.nn.Layer) -> Outcomes:
    outcomes = []
    for path, layer in model.named_sublayers(include_self=True):
        name = path or type(layer).__name__
        if isinstance(layer, paddle.jit.TranslatedLayer):
            _log.warning(
                "accelerate: left %s: paddle.jit.load gives a fixed graph; accelerate the model "
                "before saving it, or the Program from paddle.static.load_inference_model",
                name,
            )
        elif hasattr(vars(layer).get("forward"), "program_cache") and layer.sublayers():
            _log.warning(
                "accelerate: %s has been through to_static, and any graph that it has already "
                "traced keeps Paddle's convolution; accelerate first",
                name,
            )
        elif isinstance(layer, paddle.nn.Conv2D):
            reason = _reason_to_leave(layer)
            if reason is None:
                overrides.apply(layer, AcceleratedConv2D)
            outcomes.append((name, reason))
    return outcomes


def _swap_in_program(program: Any) -> Outcomes:
    if paddle.get_device().startswith("npu") and (obstacle := _npu_obstacle()):
        return [("the whole program", obstacle)]
    return swap_in_program(program)


def _reason_to_leave(layer: paddle.nn.Conv2D) -> str | None:
    if isinstance(layer, DepthwiseConv2D) or overrides.override_of(layer):
        return "already on our kernels"
    if reason := reason_to_leave(layer.weight.shape, layer._groups):
        return reason
    if "forward" in vars(layer):
        return "forward was replaced on the instance; accelerate before to_static"
    return None
