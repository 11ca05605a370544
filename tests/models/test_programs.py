"""Unmodified OCR programs under ``python -m paddle_ext run``, on the pretrained PP-OCRv4 models."""

import http.client
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import paddle
import pytest
import safetensors.numpy
import skimage.data
import skimage.io
import yaml
from paddlex.inference.models.text_detection.modeling import pp_ocrv5_mobile_det as detection

from tests.inference.support import noise, with_statistics
from tests.models.pipeline import options_in, settings
from tests.support import process

LINE = "markers of the coins"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("ocr")
    skimage.io.imsave(root / "page.png", skimage.data.page())
    options_in(root)
    return root


def start(folder, *words, **options):
    env = {
        "PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK": True,
        "PADDLE_PDX_CACHE_HOME": folder / "paddlex",
    }
    return process.start(
        "-m", "paddle_ext", "run", "--verbose", *words, cwd=folder, env=env, **options
    )


def finish(program):
    out, err = process.finish(program)
    assert "whole, on a session" in err and "runs as stock" not in err and "region" not in err
    return out + err


def run(folder, *words):
    return finish(start(folder, *words))


def run_code(folder, code):
    return run(folder, sys.executable, "-c", code)


def test_paddleocrs_command(folder):
    options = options_in(folder)
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    assert LINE in run(folder, "paddleocr", "ocr", "-i", "page.png", *words)


def test_paddlex(folder):
    code = "import paddlex; model = paddlex.create_model('PP-OCRv4_mobile_det', 'det'); print('boxes:', len(next(iter(model.predict('page.png')))['dt_polys']) > 3)"
    assert "boxes: True" in run_code(folder, code)


DYNAMIC = """
import paddlex, paddle_ext
model = paddlex.create_model("PP-OCRv5_mobile_det", "dynamic", engine="paddle_dynamic")
results = []
left = paddle_ext.profile(lambda: results.extend(model.predict("page.png", thresh=1e-9, box_thresh=1e-9))).left
print(any("conv2d" in each.op for each in left), *results[0]["dt_scores"])
"""


def test_paddlex_in_dygraph(folder):
    """With random weights, since the cache has none of PaddleX's own. A score is the map's mean."""
    paddle.seed(0)
    model = detection.PPOCRV5MobileDet(detection.PPOCRV5MobileDetConfig())
    (folder / "dynamic").mkdir()
    (folder / "dynamic/config.json").write_text("{}")
    with_statistics(paddle.nn.Sequential(model.model, model.head), noise(2, 3, 64, 96))
    weights = {name: x.numpy() for name, x in model.get_hf_state_dict().items()}
    safetensors.numpy.save_file(weights, folder / "dynamic/model.safetensors", {"format": "pt"})
    described = {**settings("det"), "Global": {"model_name": "PP-OCRv5_mobile_det"}}
    (folder / "dynamic/inference.yml").write_text(yaml.safe_dump(described))
    runs = [
        start(folder, *flags, sys.executable, "-c", DYNAMIC) for flags in ([], ["--accelerate"])
    ]
    (stock, *scores), (ours, *our_scores) = (process.finish(run)[0].split() for run in runs)
    assert (stock, ours) == ("True", "False") and scores
    assert sorted(map(float, our_scores)) == pytest.approx(sorted(map(float, scores)), 1e-5)


def test_rapidocr(folder):
    code = "from rapidocr_paddle import RapidOCR; engine = RapidOCR(); print(engine('page.png')[0])"
    assert LINE in run_code(folder, code)


SERVER = """
from rapidocr_paddle import RapidOCR

engine = RapidOCR()
engine("page.png")  # so that the workers are forked from a process that has used its threads

def application(environment, start_response):
    start_response("200 OK", [])
    return [str(engine("page.png")[0]).encode()]
"""


def test_a_preforking_server(folder):
    (folder / "server.py").write_text(SERVER)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        words = "--preload", "--workers", "2", "--bind", f"fd://{listener.fileno()}"
        server = start(
            folder, "--threads", "2", "gunicorn", *words, "server", pass_fds=[listener.fileno()]
        )

        def ask(_):
            connection = http.client.HTTPConnection(*listener.getsockname(), timeout=200)
            connection.request("GET", "/")
            return connection.getresponse().read().decode()

        try:
            with ThreadPoolExecutor(2) as pool:
                answers = list(pool.map(ask, range(4)))
        finally:
            server.terminate()
    finish(server)
    assert len(set(answers)) == 1 and LINE in answers[0]
