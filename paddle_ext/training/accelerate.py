"""Puts a Layer, an optimiser or a Program on our kernels."""

from __future__ import annotations

import functools
import logging
import warnings
from typing import Any, TypeVar

import paddle
from paddle import nn

from .. import _paddle
from .._native.build import BuildError
from .._native.library import library
from .._native.settings import set_num_threads
from .._paddle import diverting, static_functions
from .._paddle.exporting import before_each_save
from .._paddle.layers import conv_settings, norm_format
from .._paddle.optimizers import after_each_step, intercept_steps, obstacle_in, parameters_of
from .._paddle.snapshots import own_parameters, sublayers_of
from ..conv import suitability
from . import dygraph, marks, optimizers
from .profiling import StepReporter
from .programs import Outcomes, swap_in_program
from .to_static import calls

Model = TypeVar("Model")

_log = logging.getLogger("paddle_ext")
_DONE = "already on our kernels"
_WITHOUT_KERNEL = (nn.Embedding, nn.Conv3D, nn.Conv3DTranspose, nn.LSTM, nn.GRU, nn.SimpleRNN)


def accelerate(model_or_program: Model) -> Model:
    """Runs a Layer, an optimiser or a static Program on our kernels, in place. It still trains.

    A Layer's convolutions, products, norms, activations and other large ops are taken however its
    ``forward`` calls them. Under ``paddle.jit.to_static`` whole regions of it run in our runtime,
    which is faster still, and each new graph is checked against dygraph. An optimiser steps all
    its parameters in one pass. Parameters, state dicts, hooks and results stay as they are, up to
    rounding. The ``paddle_ext`` logger gets a count at INFO level, and what was left and why at
    DEBUG.

    Returns:
        Its argument.
    """
    if isinstance(model_or_program, nn.Layer):
        outcomes = _mark_layers(model_or_program)
    elif isinstance(model_or_program, paddle.optimizer.Optimizer):
        outcomes = _mark_optimizer(model_or_program)
    elif _paddle.is_program(model_or_program):
        outcomes = _swap_in_program(model_or_program)
    else:
        raise TypeError(
            "accelerate: model_or_program must be a paddle.nn.Layer, an optimiser or a static "
            f"Program, got {type(model_or_program).__name__}."
        )
    for name, reason in outcomes:
        _log.debug("accelerate: %s: %s", name, f"left ({reason})" if reason else "swapped")
    swapped = sum(reason is None for _, reason in outcomes)
    _log.info("accelerate: swapped %d and left %d", swapped, len(outcomes) - swapped)
    if all(reason and reason != _DONE for _, reason in outcomes):
        reasons = "; ".join(dict.fromkeys(str(reason) for _, reason in outcomes))
        warnings.warn(
            "accelerate: nothing was taken, so it runs as before: "
            f"{reasons or 'it has no convolution, Linear or batch norm that could be'}.",
            stacklevel=2,
        )
    return model_or_program


def accelerate_everything(threads: int | None, verbose: bool) -> None:
    """For ``run --accelerate``: each layer and optimiser of the process, with no mark on them."""
    try:
        library()
    except BuildError as error:
        warnings.warn(f"run: nothing is accelerated. {error}", stacklevel=2)
        return
    marks.cover_everything = True
    patch_paddle()
    if threads:
        set_num_threads(threads)
    if verbose:
        after_each_step(StepReporter())


@functools.cache
def patch_paddle() -> None:
    diverting.divert_in_layers(_takes_call, dygraph.HANDLERS)
    static_functions.intercept_calls(calls.run)
    intercept_steps(marks.is_marked, optimizers.takes, optimizers.run)
    before_each_save(_warn_of_our_op)


def _takes_call(layer: nn.Layer, arguments: Any) -> bool:
    return (
        not _may_need_third_derivatives(layer, arguments)
        if marks.cover_everything
        else marks.is_marked(layer)
    )


def _may_need_third_derivatives(layer: nn.Layer, arguments: Any) -> bool:
    """A physics-informed network does. It is a perceptron whose input has a gradient.

    Our ops have none, and neither have Paddle's convolutions and norms.
    """
    tensors = filter(paddle.is_tensor, paddle.utils.flatten(arguments))
    if not paddle.is_grad_enabled() or all(x.stop_gradient for x in tensors):
        return False
    names = (type(each).__name__ for each in sublayers_of([layer]))
    return not any(
        name.startswith("Conv") or name.rstrip("123D").endswith("Norm") for name in names
    )


def _mark_layers(model: nn.Layer) -> Outcomes:
    """Only the layers that have parameters are counted, if there are any."""
    outcomes = Outcomes()
    for path, layer in model.named_sublayers(include_self=True):
        marks.mark(layer)
        name = path or type(layer).__name__
        if _paddle.is_loaded_layer(layer):
            _log.warning(
                "accelerate: left %s: paddle.jit.load gives a fixed graph; accelerate the model "
                "before saving it, or the Program from paddle.static.load_inference_model",
                name,
            )
            outcomes.append((name, "it is a fixed graph"))
        elif own_parameters(layer):
            outcomes.append((name, _reason_to_leave(layer)))
    is_on_cpu = paddle.get_device() == "cpu"
    return outcomes or [(type(model).__name__, None if is_on_cpu else "not on the CPU")]


def _reason_to_leave(layer: nn.Layer) -> str | None:
    weight = own_parameters(layer)[0]
    if _is_depthwise(layer):
        strides, *_, groups, _ = conv_settings(layer)
        device = _paddle.device_of(weight)
        return suitability.obstacle_on(device) or suitability.reason_to_leave(
            layer.weight.shape, groups, strides
        )
    if isinstance(layer, _WITHOUT_KERNEL):
        return f"there is no kernel for {type(layer).__name__}"
    return _obstacle_to(weight) or ("channels last" if norm_format(layer).endswith("C") else None)


def _obstacle_to(parameter: _paddle.Tensor) -> str | None:
    if _paddle.device_of(parameter) != "cpu":
        return "not on the CPU"
    return None if _paddle.dtype_name(parameter.dtype) == "float32" else "not float32"


def _is_depthwise(layer: nn.Layer) -> bool:
    return isinstance(layer, nn.Conv2D) and suitability.is_depthwise(
        layer.weight.shape, conv_settings(layer)[-2]
    )


def _mark_optimizer(optimizer: paddle.optimizer.Optimizer) -> Outcomes:
    marks.mark(optimizer)
    parameters = parameters_of(optimizer)
    reasons = [obstacle_in(optimizer), *map(_obstacle_to, parameters)]
    reasons.append(None if parameters else "it has no parameters, as in a static graph")
    return [(type(optimizer).__name__, next(filter(None, reasons), None))]


def _swap_in_program(program: Any) -> Outcomes:
    if obstacle := suitability.obstacle_on(paddle.get_device().partition(":")[0]):
        return [("the whole program", obstacle)]
    nodes = _paddle.read_graph(program).blocks[0]
    is_done = any("paddle_ext_" in node.type for node in nodes)
    return swap_in_program(program) or [("the whole program", _DONE)] * is_done


def _warn_of_our_op(saved: Any) -> None:
    layers = saved.sublayers(include_self=True) if isinstance(saved, nn.Layer) else []
    swapped = (x for x in layers if marks.is_marked(x) and _is_depthwise(x))
    if not marks.cover_everything and any(not _reason_to_leave(layer) for layer in swapped):
        warnings.warn(
            "accelerate: the exported model holds an op of paddle_ext, so it opens only in Python, "
            "after paddle_ext.load_ops(); for a stock model, call paddle_ext.restore(model) first.",
            stacklevel=4,
        )
