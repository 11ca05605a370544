"""Swaps our kernels into a Layer or a Program."""

from __future__ import annotations

import logging
import warnings
from typing import Any, TypeVar

import paddle

from .. import _paddle
from .._paddle import overrides
from .._paddle.layers import conv_settings, norm_settings
from .._paddle.tracing import has_been_traced
from ..conv import suitability
from ..conv.accelerate import AcceleratedConv2D, npu_obstacle
from ..conv.layer import DepthwiseConv2D
from . import layers, transformers
from .programs import Outcomes, swap_in_program

Model = TypeVar("Model")

_log = logging.getLogger("paddle_ext")
_DONE = "already on our kernels"


def accelerate(model_or_program: Model) -> Model:
    """Runs a Layer or static Program on our kernels, in place. It still trains.

    These take convolutions, linear layers, norms and activations. Under ``paddle.jit.to_static``
    whole regions of the model then run in our runtime, which is faster still. Parameters,
    state_dict keys, hooks and results stay as they are, up to rounding. The ``paddle_ext`` logger
    gets a count at INFO level, and what was left and why at DEBUG.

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
    if all(reason and reason != _DONE for _, reason in outcomes):
        reasons = "; ".join(dict.fromkeys(str(reason) for _, reason in outcomes))
        warnings.warn(
            "accelerate: nothing was taken, so the model runs as before: "
            f"{reasons or 'it has no convolution, Linear or batch norm that could be'}.",
            stacklevel=2,
        )
    return model_or_program


def _swap_in_layer(model: paddle.nn.Layer) -> Outcomes:
    outcomes = []
    for path, layer in model.named_sublayers(include_self=True):
        name = path or type(layer).__name__
        if _paddle.is_loaded_layer(layer):
            _log.warning(
                "accelerate: left %s: paddle.jit.load gives a fixed graph; accelerate the model "
                "before saving it, or the Program from paddle.static.load_inference_model",
                name,
            )
        elif has_been_traced(layer) and layer.sublayers():
            _log.warning(
                "accelerate: %s has already run under to_static, and the graphs that it made keep "
                "Paddle's ops; accelerate first",
                name,
            )
        elif override := _override_for(layer):
            reason = _reason_to_leave(layer)
            if reason is None:
                overrides.apply(layer, override)
            outcomes.append((name, reason))
    return outcomes


def _swap_in_program(program: Any) -> Outcomes:
    if paddle.get_device().startswith("npu") and (obstacle := npu_obstacle()):
        return [("the whole program", obstacle)]
    nodes = _paddle.read_graph(program).blocks[0]
    is_done = any("paddle_ext_" in node.type for node in nodes)
    return swap_in_program(program) or [("the whole program", _DONE)] * is_done


def _override_for(layer: paddle.nn.Layer) -> type | None:
    if isinstance(layer, paddle.nn.Conv2D):
        *_, groups, _ = conv_settings(layer)
        is_depthwise = suitability.is_depthwise(layer.weight.shape, groups)
        return AcceleratedConv2D if is_depthwise else layers.DenseConv2D
    if type(layer) is paddle.nn.MultiHeadAttention:  # a subclass may change any of its steps
        return transformers.MultiHeadAttention
    others = (
        layers.Linear,
        *layers.NORMS,
        *layers.ACTIVATIONS,
        transformers.LayerNorm,
    )
    return next((other for other in others if isinstance(layer, other.__bases__)), None)


def _reason_to_leave(layer: Any) -> str | None:
    if isinstance(layer, DepthwiseConv2D) or overrides.override_of(layer):
        return _DONE
    if "forward" in vars(layer):
        return "forward was replaced on the instance; accelerate before to_static"
    if isinstance(layer, paddle.nn.Conv2D):
        strides, *_, groups, data_format = conv_settings(layer)
        return suitability.reason_to_leave(layer.weight.shape, groups, strides, data_format)
    is_norm = isinstance(layer, (paddle.nn.BatchNorm, paddle.nn.BatchNorm2D))
    return "channels last" if is_norm and norm_settings(layer).data_format == "NHWC" else None
