"""Reduced precision on pretrained networks, on other inputs than the samples."""

import pytest

import paddle_ext as pe
from paddle_ext._native.library import library
from paddle_ext.inference.comparison import relative_error
from tests.models import pretrained
from tests.support import modes


@pytest.mark.parametrize(
    ("name", "count"),
    [("ResNet-18", 4), ("MobileNetV2", 8), ("PP-OCRv4 detection", 1), ("PP-OCRv4 recognition", 24)],
)
def test_the_error_against_float32(name, count, tmp_path):
    source, outputs = pretrained.exported(name, tmp_path / "stock"), {}
    library().paddle_ext_insist_on_int8(True)
    for precision in ("float32", "int16", "int8"):
        samples = pretrained.inputs(name, min(count, 8), 2) if precision == "int8" else None
        report = pe.optimize_saved(
            source, tmp_path / precision, precision=precision, samples=samples
        )
        assert (report.regions, report.left) == (1, []) and "magnify" not in str(report)
        predictor = modes.open_predictor(tmp_path / precision / "inference")
        outputs[precision] = [
            modes.predict(predictor, x) for x in pretrained.inputs(name, count, 1)
        ]
    library().paddle_ext_insist_on_int8(False)
    int16, int8 = (relative_error(outputs["float32"], outputs[kind]) for kind in ("int16", "int8"))
    assert 0 < int16 < 0.003 < int8 < 0.05
