"""How far each engine lies from stock Paddle's float32, on pretrained networks."""

from __future__ import annotations

import tempfile
from pathlib import Path

from . import harness, network_engines, network_models

_NETWORKS = {
    "ResNet-18": 100,
    "ResNet-50": 40,
    "MobileNetV2": 200,
    "PP-OCRv4 detection": 6,
    "PP-OCRv4 recognition": 120,
    "PP-OCR direction": 120,
}
_SAMPLES = 8

# For each engine, its error and its agreement.
Accuracy = dict[str, tuple[float, float]]


def _measure(name: str) -> tuple[Accuracy, str]:
    """int8 is what a processor with VNNI gives, on any processor."""
    import paddle_ext
    from paddle_ext._native.library import library
    from paddle_ext.inference.comparison import relative_error
    from tests.inference.support import plain_predictor
    from tests.models import pretrained
    from tests.support import modes

    inputs, outputs = pretrained.inputs(name, _NETWORKS[name], seed=1), {}
    library().paddle_ext_insist_on_int8(True)
    with tempfile.TemporaryDirectory() as folder:
        source = pretrained.exported(name, Path(folder, "stock"))
        for precision in ("float32", "int16", "int8"):
            samples = pretrained.inputs(name, _SAMPLES, seed=2) if precision == "int8" else None
            target = Path(folder, precision)
            report = paddle_ext.optimize_saved(source, target, precision=precision, samples=samples)
            predictor = modes.open_predictor(target / "inference")
            outputs[precision] = [modes.predict(predictor, x)[0] for x in inputs]
        network_models.write_onnx(name, source, onnx := Path(folder, "model.onnx"))
        peers = {
            "onnxruntime": network_engines.open_onnxruntime(onnx),
            "OpenVINO float32": network_engines.open_openvino(
                onnx, inputs[0].shape, INFERENCE_PRECISION_HINT="f32"
            ),
            "OpenVINO default": network_engines.open_openvino(onnx, inputs[0].shape),
        }
        outputs.update({engine: [run(x).copy() for x in inputs] for engine, run in peers.items()})
        stock = plain_predictor(source)
        exact = [modes.predict(stock, x)[0] for x in inputs]
    kinds = [layer.precision for layer in report.layers]
    return {
        engine: (relative_error([exact], [results]), pretrained.agreement(name, exact, results))
        for engine, results in outputs.items()
    }, f"{kinds.count('int8')} of {len(kinds) - kinds.count('float32')}"


def table() -> dict[str, Accuracy]:
    found = {}
    for name in _NETWORKS:
        with harness.process() as pool:
            found[name] = pool.submit(_measure, name).result()
    harness.table(
        "Error against stock Paddle's float32, and in brackets the share of equal answers",
        ["network", *found[name][0], "rounded layers in int8"],
        [
            [name, *(f"{error:.2g} ({share:.3f})" for error, share in row.values()), count]
            for name, (row, count) in found.items()
        ],
    )
    return {name: row for name, (row, _) in found.items()}
