"""Pretrained networks: reduced precision on other inputs than the samples, and a whole decoder."""

import pytest

import paddle_ext as pe
from paddle_ext._native.library import library
from paddle_ext.inference.comparison import relative_error
from paddle_ext.runtime import Session
from tests.inference.support import assert_agree, plain_predictor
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


def test_the_pretrained_slanet_reads_a_table_as_stock_does(tmp_path):
    source = pretrained.exported("SLANet+", tmp_path)
    pe.export(source, tmp_path / "table.pext")
    session, x = Session(tmp_path / "table.pext"), pretrained.table_image(6, 4)
    results = session.run({session.inputs[0].name: x})
    assert results[1].shape[1] > 30
    assert_agree(results, modes.predict(plain_predictor(source), x), 1e-3)
