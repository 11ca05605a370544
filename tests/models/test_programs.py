"""Unmodified OCR programs under ``python -m paddle_ext run``, on the pretrained PP-OCRv4 models."""

import sys

import pytest
import skimage.data
import skimage.io

from tests.models.pipeline import options_in
from tests.support import process

LINE = "markers of the coins"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("ocr")
    skimage.io.imsave(root / "page.png", skimage.data.page())
    options_in(root)
    return root


def run(folder, *words):
    env = {
        "PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK": True,
        "PADDLE_PDX_CACHE_HOME": folder / "paddlex",
    }
    out, err = process.finish(process.start("-m", "paddle_ext", "run", *words, cwd=folder, env=env))
    assert "runs as stock" not in err
    return out + err


def run_code(folder, code):
    counted = f"{code}\nimport paddle_ext._native.library as l; print('ours:', l.library().paddle_ext_count_packed_models())"
    printed = run(folder, sys.executable, "-c", counted)
    assert "ours: 0" not in printed
    return printed


def test_paddleocrs_command(folder):
    options = options_in(folder)
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    assert LINE in run(folder, "paddleocr", "ocr", "-i", "page.png", *words)


def test_paddlex(folder):
    code = "import paddlex; model = paddlex.create_model('PP-OCRv4_mobile_det', 'det'); print('boxes:', len(next(iter(model.predict('page.png')))['dt_polys']) > 3)"
    assert "boxes: True" in run_code(folder, code)


def test_rapidocr(folder):
    code = "from rapidocr_paddle import RapidOCR; engine = RapidOCR(); print(engine('page.png')[0])"
    assert LINE in run_code(folder, code)
