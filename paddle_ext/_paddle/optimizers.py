"""Reads what one of Paddle's optimisers would do in a step, so that a feature can do it instead."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from unittest import mock

import paddle
from paddle import nn, optimizer, regularizer

from .modes import in_dygraph
from .tensors import Tensor

KINDS = (optimizer.SGD, optimizer.Momentum, optimizer.Adam, optimizer.AdamW)
CLIPS = (type(None), nn.ClipGradByValue, nn.ClipGradByNorm, nn.ClipGradByGlobalNorm)
# Whether a clip by the global norm leaves the gradients clipped.
CLIPS_IN_PLACE = hasattr(nn.clip, "_can_inplace_clip_grad")

_REGULARIZERS = (type(None), regularizer.L1Decay, regularizer.L2Decay)
# A subclass that changes one of these has an update of its own.
_STEPS = (
    "_append_optimize_op",
    "_create_optimization_pass",
    "_create_regularization_of_grad",
    "_finish_update",
    "append_regularization_ops",
)


class Update(NamedTuple):
    """Of one parameter."""

    rule: str  # "sgd", "momentum", "nesterov" or "adam"
    weights: Tensor
    gradients: Tensor
    state: Sequence[Tensor]  # the velocity; or the two moments, and the powers of the two betas
    rate: float
    l1: float
    l2: float
    beta1: float = 0
    beta2: float = 0
    epsilon: float = 0
    decoupled_decay: float = 0


def obstacle_in(stepper: Any) -> str | None:
    """Why its steps cannot be described as Updates."""
    kind = next((kind for kind in KINDS if isinstance(stepper, kind)), None)
    if not kind or any(getattr(type(stepper), s) is not getattr(kind, s) for s in _STEPS):
        return f"{type(stepper).__name__} is not a plain SGD, Momentum, Adam or AdamW"
    usual = {"_amsgrad": False, "_lr_ratio": None, "_rescale_grad": 1}
    if unusual := [
        name for name, value in usual.items() if vars(stepper).get(name) not in (None, value)
    ]:
        return f"it has {unusual[0].lstrip('_')}"
    numbers = ("_beta1", "_beta2", "_epsilon", "_weight_decay", "_momentum")
    if any(isinstance(vars(stepper).get(name), paddle.Tensor) for name in numbers):
        return "a coefficient is a tensor"
    if type(stepper._grad_clip) not in CLIPS or type(stepper.regularization) not in _REGULARIZERS:
        return "it has a clip or a regularizer of its own"
    return None


def parameters_of(stepper: Any) -> list[Tensor]:
    groups = stepper._param_groups or []
    return [p for each in groups for p in (each["params"] if isinstance(each, dict) else [each])]


def intercept_steps(
    is_chosen: Callable[[Any], bool],
    takes: Callable[[Tensor], bool],
    run: Callable[[Sequence[Update], Any], None],
) -> None:
    """``run`` gets each parameter group's updates and clip, if it ``takes`` all their tensors."""
    apply = optimizer.Optimizer._apply_optimize

    @functools.wraps(apply)
    def apply_at_once(
        self: Any, loss: Any, startup_program: Any, params_grads: Any, param_group_idx: int = 0
    ) -> Any:
        is_group = isinstance(params_grads, dict)
        pairs = params_grads["params"] if is_group else params_grads
        clip = params_grads["grad_clip"] if is_group else self._grad_clip
        if not (
            is_chosen(self)
            and in_dygraph()
            and not obstacle_in(self)
            and type(clip) in CLIPS
            and not (is_group and params_grads.get("rescale_grad", 1) != 1)
            and len({id(p) for p, _ in pairs}) == len(pairs)  # Paddle clips a repeated one twice
            and all(
                takes(p) and takes(g) and type(_own_regularizer(p)) in _REGULARIZERS
                for p, g in pairs
            )
        ):
            return apply(self, loss, startup_program, params_grads, param_group_idx)
        # Paddle still makes the state, applies each group's settings, and skips a step that a loss
        # scaler has refused. Only its call for each parameter is ours.
        updates: list[Update] = []
        ours: dict[str, Any] = {
            "_append_optimize_op": lambda _, pair: updates.append(_describe(self, pair)),
            "_use_multi_tensor": False,
        }
        with mock.patch.multiple(self, **ours):
            result = self._create_optimization_pass(params_grads, param_group_idx)
        run(updates, clip)
        return result

    optimizer.Optimizer._apply_optimize = apply_at_once


def after_each_step(listener: Callable[[Any], None]) -> None:
    """It gets the optimiser."""

    def telling(step: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(step)
        def step_then_tell(self: Any, *arguments: Any, **options: Any) -> Any:
            result = step(self, *arguments, **options)
            listener(self)
            return result

        return step_then_tell

    for kind in (optimizer.Optimizer, *KINDS):
        if "step" in vars(kind):
            kind.step = telling(kind.step)


def _own_regularizer(parameter: Tensor) -> Any:
    return getattr(parameter, "regularizer", None)


def _describe(stepper: Any, pair: Any) -> Update:
    weights, gradients = pair = (
        stepper._update_param_group(pair) if isinstance(pair, dict) else pair
    )
    decay = _own_regularizer(weights) or stepper.regularization
    l1, l2 = (decay._coeff if isinstance(decay, kind) else 0 for kind in _REGULARIZERS[1:])
    rate = stepper._create_param_lr(pair).item()

    def state(*names: str) -> list[Tensor]:
        return [stepper._get_accumulator(name, weights) for name in names]

    if isinstance(stepper, optimizer.SGD):
        return Update("sgd", weights, gradients, [], rate, l1, l2)
    if isinstance(stepper, optimizer.Momentum):
        if _own_regularizer(weights) is None and stepper._regularization_method == "l2_decay":
            l2 += stepper._regularization_coeff
        rule = "nesterov" if stepper._use_nesterov else "momentum"
        return Update(rule, weights, gradients, state("velocity"), rate, l1, l2, stepper._momentum)
    decoupled = 0.0
    if isinstance(stepper, optimizer.AdamW):
        decays = stepper._apply_decay_param_fun
        decoupled = stepper._weight_decay if decays is None or decays(weights.name) else 0
    moments = state("moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc")
    settings = stepper._beta1, stepper._beta2, stepper._epsilon, decoupled
    return Update("adam", weights, gradients, moments, rate, l1, l2, *settings)
