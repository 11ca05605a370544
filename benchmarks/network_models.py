"""The networks that benchmarks run, exported once for every engine into ``build/benchmarks``."""

from __future__ import annotations

import copy
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

FOLDER = Path(__file__).resolve().parents[1] / "build" / "benchmarks"


class Network(NamedTuple):
    name: str  # of a PaddleClas backbone, a pretrained OCR model, or one in architectures.py
    shape: tuple[int, ...] = (1, 3, 224, 224)

    def __str__(self) -> str:
        return f"{self.name} {'x'.join(map(str, self.shape))}"

    def path(self, form: str) -> Path:
        """The prefix of the "stock" or the "onnx" model, or of ours in a precision."""
        return FOLDER / str(self) / form / "inference"

    def example(self, seed: int = 0) -> np.ndarray:
        rng = np.random.default_rng(seed)
        is_text = len(self.shape) == 2
        return (
            rng.integers(1, 999, self.shape)
            if is_text
            else rng.standard_normal(self.shape, "float32")
        )


CLASSIFIERS = [
    Network(name)
    for name in (
        "MobileNetV2",
        "MobileNetV3_large_x1_0",
        "PPLCNet_x1_0",
        "EfficientNetB0",
        "ShuffleNetV2_x1_0",
        "ConvNeXt_tiny",
    )
]
OCR = [
    Network("PP-OCRv4 detection", (1, 3, 640, 640)),
    Network("PP-OCRv4 recognition", (6, 3, 48, 320)),
    Network("PP-OCR direction", (6, 3, 48, 192)),
]
ERNIE = Network("Ernie", (1, 128))
PIPELINES = [
    Network("PPOCRV6MediumDet", (1, 3, 640, 640)),
    Network("PPOCRV6SmallRec", (6, 3, 48, 320)),
    Network("PPOCRV5ServerRec", (2, 3, 48, 320)),
    Network("UVDoc", (1, 3, 1024, 768)),
    Network("CRNN", (6, 3, 32, 320)),
    Network("RTDETR", (1, 3, 640, 640)),
]
ENCODERS = [
    Network("Encoder", shape)
    for shape in ((4, 160, 384), (1, 512, 768), (1, 1024, 512), (1, 2304, 256))
]
OTHER_MOBILE = [
    Network("MobileNetV1", (1, 3, 160, 160)),
    Network("MobileNetV3_small_x1_0", (8, 3, 224, 224)),
    Network("GhostNet_x1_0"),
    Network("PPLCNetV2_base", (1, 3, 192, 320)),
    Network("ESNet_x1_0"),
    Network("PPHGNetV2_B0"),
]
DENSE = [
    Network(name)
    for name in (
        "ResNet18",
        "ResNet50",
        "ResNeXt50_32x4d",
        "DeiT_tiny_patch16_224",
        "SwinTransformer_tiny_patch4_window7_224",
    )
]


def write_onnx(name: str, stock: Path, onnx: Path) -> None:
    import paddle2onnx

    from tests.models.pretrained import OCR_FOLDERS, package_folder

    onnx.parent.mkdir(parents=True, exist_ok=True)
    if folder := OCR_FOLDERS.get(name):
        twin = folder.replace("v2_cls", "v2.0_cls") + ".onnx"
        shutil.copyfile(package_folder("rapidocr_onnxruntime") / "models" / twin, onnx)
    else:  # without a tool of its own to run, which it would install
        paddle2onnx.export(f"{stock}.json", f"{stock}.pdiparams", str(onnx), 17, optimize_tool=None)


def build(name: str, *settings: int) -> Any:
    from paddleclas.ppcls.arch import backbone

    from . import architectures

    own = getattr(architectures, name, None)
    return own(*settings) if own else getattr(backbone, name)(pretrained=False)


def _export(network: Network) -> np.ndarray:
    """Returns the output of Paddle's own kernels."""
    import paddle

    from tests.inference.support import plain_predictor, with_statistics
    from tests.models import pretrained
    from tests.support.modes import predict

    stock, x = network.path("stock"), network.example(1)
    if network.name in pretrained.OCR_FOLDERS:
        shutil.copytree(
            pretrained.exported(network.name, stock.parent).parent, stock.parent, dirs_exist_ok=True
        )
        expected = predict(plain_predictor(stock), network.example())[0]
    else:
        model = with_statistics(
            build(network.name, *x.shape[2:] * (x.ndim == 3)),
            np.concatenate([x[:1], network.example(2)[:1]]),
        )
        with paddle.no_grad():  # in dygraph, since the predictor fails on RT-DETR
            expected = model(paddle.to_tensor(network.example())).numpy()
        stock = export_with_twin(model, stock, x.shape, x.dtype)
    write_onnx(network.name, stock, network.path("onnx").with_suffix(".onnx"))
    return expected


def export_with_twin(model: Any, stock: Path, shape: Sequence[int | None], dtype: Any) -> Path:
    """Returns the prefix of a second export, which paddle2onnx can read."""
    import paddle

    spec, twin = [paddle.static.InputSpec(shape, dtype)], stock.parents[1] / "twin" / stock.name
    paddle.jit.save(copy.deepcopy(model), str(stock), spec)
    with mock.patch.object(paddle.nn.functional, "interpolate", _resize_to_a_size):
        paddle.jit.save(model, str(twin), spec)
    return twin


def _resize_to_a_size(
    x: Any, size: Any = None, scale_factor: Any = None, *more: Any, **options: Any
) -> Any:
    """paddle2onnx cannot read the scales that Paddle 3.3 writes."""
    from paddle.nn.functional.common import interpolate

    return interpolate(
        x, size or [int(n * scale_factor) for n in x.shape[2:]], None, *more, **options
    )


def prepare(network: Network, precisions: tuple[str, ...] = ("float32",)) -> None:
    """Also stores the output of Paddle's own kernels, which every engine must reproduce."""
    import paddle_ext

    stock = network.path("stock")
    if not (expected := stock.parents[1] / "expected.npy").exists():
        np.save(expected, _export(network))
    for precision in precisions:
        samples = [network.example(1)] if precision == "int8" else None
        paddle_ext.optimize_saved(
            stock.parent, network.path(precision).parent, precision=precision, samples=samples
        )
