"""Builds the ops if needed, checks each against a reference, and describes the installation."""

from __future__ import annotations

import copy
import importlib.metadata
import platform
import sys
import warnings
from collections.abc import Callable

import numpy as np
import paddle

from . import __version__
from . import _api as pe
from ._native.build import BuildError, cache_dir
from ._native.settings import INSTRUCTION_SETS, active_isa, cap_isa
from .inference.comparison import difference


def _convolution_error() -> float:
    rng = np.random.default_rng(0)
    x, weight = rng.random((2, 9, 12, 20), "float32"), rng.random((9, 1, 3, 3), "float32")
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(2, 3))
    expected = np.einsum("nchwij,cij->nchw", windows, weight[:, 0])
    result = pe.depthwise_conv2d(paddle.to_tensor(x), paddle.to_tensor(weight))
    return float(np.abs(result.numpy() / expected - 1).max())


def _iou_error() -> float:
    boxes = paddle.to_tensor([[0.0, 0, 4, 4], [2, 2, 4, 4]])
    return float(np.abs(pe.bbox_iou(boxes, boxes).numpy() - [[1, 0.25], [0.25, 1]]).max())


def _match_error() -> float:
    boxes = paddle.to_tensor([[0.0, 0, 4, 4], [5, 5, 6, 6], [2, 2, 4, 4]])
    value, index = pe.bbox_match(boxes[:1], boxes[1:])
    return float(abs(value.item() - 0.25) + abs(index.item() - 1))


def _negate(x: paddle.Tensor) -> paddle.Tensor:
    return pe.py_func(np.negative, x, paddle.static.InputSpec([2]))


def _py_func_error() -> float:
    in_graph = paddle.jit.to_static(_negate, full_graph=True)
    return float(np.abs(in_graph(paddle.to_tensor([1.0, -2])).numpy() - [-1, 2]).max())


def _rotated_error() -> float:
    """Two squares at 45 degrees share an octagon, and their IoU is the root of a half."""
    boxes = paddle.to_tensor([[3.0, 3, 2, 2, 0], [3, 3, 2, 2, np.pi / 4]])
    return float(abs(pe.bbox_iou(boxes, boxes, box_format="cxcywha")[0, 1].item() - 0.5**0.5))


def _nms_error() -> float:
    boxes = paddle.to_tensor([[0.0, 0, 4, 4], [0, 0, 4, 3], [5, 5, 6, 6]])
    return float(pe.nms(boxes, paddle.to_tensor([0.5, 0.9, 0.7])).tolist() != [1, 2])


def _network() -> paddle.nn.Layer:
    """A layer for each family of kernels."""
    nn = paddle.nn
    paddle.seed(0)
    return nn.Sequential(
        *(nn.Conv2D(3, 40, 3), nn.BatchNorm2D(40), nn.Swish()),
        *(nn.Conv2D(40, 40, 3, groups=40), nn.Swish(), nn.Conv2D(40, 48, 1), nn.Swish()),
        *(nn.Conv2D(48, 48, 3), nn.AvgPool2D(2), nn.Upsample(scale_factor=2, mode="bilinear")),
        *(nn.LayerNorm(28), nn.Linear(28, 30), nn.Softmax()),
    )


def _optimize_error() -> float:
    model, x = _network(), paddle.randn([1, 3, 30, 34])
    model.eval()
    return difference(model(x).numpy(), pe.optimize(model)(x).numpy())


def _integer_error(precision: str) -> float:
    """The worst of every kernel that this processor runs."""
    paddle.seed(0)
    model, x = paddle.nn.Linear(70, 56), paddle.randn([23, 70])
    fast = pe.optimize(
        model, [x], precision=precision, samples=[x] if precision == "int8" else None
    )
    best, errors = active_isa(), []
    for name in INSTRUCTION_SETS[INSTRUCTION_SETS.index(best) :]:
        cap_isa(name)
        errors.append(difference(model(x).numpy(), copy.deepcopy(fast)(x).numpy()))
    cap_isa(best)
    return max(errors)


def _gradients(model: paddle.nn.Layer) -> paddle.Tensor:
    model(paddle.randn([2, 3, 30, 34])).square().sum().backward()
    return paddle.concat([p.grad.flatten() for p in model.parameters() if not p.stop_gradient])


def _accelerate_error(prepare: Callable[[paddle.nn.Layer], paddle.nn.Layer]) -> float:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Paddle's batch norm warns whenever it trains
        expected, result = _gradients(_network()), _gradients(prepare(pe.accelerate(_network())))
    return difference(expected.numpy(), result.numpy())


_CHECKS: dict[str, Callable[[], float]] = {
    "depthwise_conv2d": _convolution_error,
    "bbox_iou": _iou_error,
    "bbox_match": _match_error,
    "py_func": _py_func_error,
}
_CPU_CHECKS: dict[str, Callable[[], float]] = {
    "rotated boxes": _rotated_error,
    "nms": _nms_error,
    "optimize": _optimize_error,
    "int16": lambda: _integer_error("int16"),
    "int8": lambda: _integer_error("int8"),
    "accelerate": lambda: _accelerate_error(lambda model: model),
    "with to_static": lambda: _accelerate_error(
        lambda model: paddle.jit.to_static(model, full_graph=True)
    ),
}
_TOLERANCES = {"int16": 5e-4, "int8": 3e-2}


def _paddle_distributions() -> list[str]:
    names = {str(package.metadata["Name"]) for package in importlib.metadata.distributions()}
    return sorted(name for name in names if name.lower().startswith("paddlepaddle"))


def main() -> int:
    if len(builds := _paddle_distributions()) > 1:
        print(
            f"paddle_ext: {' and '.join(builds)} are both installed, and overwrite each other's "
            "files; uninstall both, then install the one that you want.",
            file=sys.stderr,
        )
        return 1
    try:
        pe.load_ops()
    except (BuildError, ValueError) as error:
        print(error, file=sys.stderr)
        return 1
    others = [*paddle.device.get_available_device(), *paddle.device.get_available_custom_device()]
    facts = {
        "paddle_ext": __version__,
        "paddle": paddle.__version__,
        "numpy": np.__version__,
        "python": platform.python_version(),
        "isa": active_isa(),
        "threads": pe.get_num_threads(),
        "devices": ", ".join(dict.fromkeys(["cpu", *others])),
        "cache": cache_dir(),
    }
    for name, value in facts.items():
        print(f"{name:18}{value}")

    # Some npu chips compute float32 in float16.
    tolerance = 1e-5 if paddle.get_device() == "cpu" else 1e-2
    failures = 0
    for name, check in {**_CHECKS, **_CPU_CHECKS}.items():
        if name in _CPU_CHECKS:
            paddle.set_device("cpu")
        with warnings.catch_warnings():
            # A model that runs as it is would agree with itself.
            warnings.filterwarnings("error", "optimize: ")
            deviation = check()
        passed = deviation < _TOLERANCES.get(name, tolerance)
        failures += not passed
        print(f"{name:18}{'ok' if passed else 'FAILED'} (largest error {deviation:.1e})")
    return 1 if failures else 0
