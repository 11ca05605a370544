import shutil
from unittest import mock

import paddle
import pytest
import skimage.data
from paddlex.inference.models.text_detection.modeling import pp_ocrv5_mobile_det as detection
from paddlex.inference.models.text_recognition.modeling import pp_ocrv5_mobile_rec as recognition

import paddle_ext as pe
from demos import rapidocr_page as demo
from tests.inference.support import assert_agree, export, noise, optimised, with_statistics
from tests.models.compare import check_accelerated
from tests.support import modes, process


def test_pp_ocrv5_detection():
    model = detection.PPOCRV5MobileDet(detection.PPOCRV5MobileDetConfig())
    check_accelerated(paddle.nn.Sequential(model.model, model.head), [2, 3, 64, 96])


def test_pp_ocrv5_recognition():
    model = recognition.PPOCRV5MobileRec(recognition.PPOCRV5MobileRecConfig(head_out_channels=50))
    check_accelerated(paddle.nn.Sequential(model.model, model.head), [2, 3, 48, 96])


@pytest.mark.parametrize(
    "shape", [(2, 3, 64, 96), (2, 3, 48, 96)], ids=["detection", "recognition"]
)
def test_pp_ocrv5_optimised(shape, tmp_path):
    if shape[2] == 48:
        model = recognition.PPOCRV5MobileRec(
            recognition.PPOCRV5MobileRecConfig(head_out_channels=50)
        )
    else:
        model = detection.PPOCRV5MobileDet(detection.PPOCRV5MobileDetConfig())
    model = with_statistics(paddle.nn.Sequential(model.model, model.head), noise(*shape))
    height = 48 if shape[2] == 48 else None
    target, report = optimised(export(model, tmp_path / "stock" / "model", [None, 3, height, None]))
    assert (report.regions, report.left) == (1, [])
    x = noise(1, *shape[1:3], 160)
    assert_agree(modes.predict(target, x), paddle.utils.flatten(model(paddle.to_tensor(x))), 1e-3)


def test_pretrained_pp_ocrv4_reads_the_same_text_accelerated(tmp_path):
    for name in demo.FOLDERS.values():
        with modes.program("legacy"):
            executor = paddle.static.Executor()
            program, _, _ = paddle.static.load_inference_model(
                str(demo.MODELS / name / "inference"), executor
            )
            types = [op.type for op in pe.accelerate(program).global_block().ops]
            assert (
                "depthwise_conv2d" not in types and types.count("paddle_ext_depthwise_conv2d") > 10
            )
        shutil.copytree(demo.MODELS / name, tmp_path / name)
        (tmp_path / name / "inference.pdmodel").write_bytes(program.desc.serialize_to_string())

    def read(models):
        """RapidOCR sets the predictor up in its own way, so each is replaced by a default one."""
        with mock.patch("paddle.inference.create_predictor") as create:
            create.side_effect = lambda config: real(
                modes.predictor_config(config.prog_file().removesuffix(".pdmodel"))
            )
            return demo.read(skimage.data.page(), models)[0]

    real = paddle.inference.create_predictor
    expected = read(demo.MODELS)
    assert "markers of the coins" in expected[1] and read(tmp_path) == expected


def test_rapidocr_reads_the_same_text_from_optimised_folders():
    out, _ = process.finish(process.start("demos/rapidocr_page.py"))
    assert "markers of the coins" in out and "the same" in out
