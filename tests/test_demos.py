import re

import numpy as np
import paddle
import pytest
from PIL import Image

from tests.support import modes, process

pytestmark = pytest.mark.slow


def demo(name, *arguments, status=0):
    return "".join(process.finish(process.start(f"demos/{name}.py", *arguments), status))


def test_mobilenet_with_a_users_image_and_weights(tmp_path):
    image, params = tmp_path / "my photo.png", tmp_path / "tuned.pdparams"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (50, 80), "uint8")).save(image)
    paddle.save(paddle.vision.models.mobilenet_v2(num_classes=3).state_dict(), str(params))
    assert "the outputs agree" in demo("mobilenet", "--image", image, "--params", params)


@pytest.mark.any_paddle
def test_mobilenet_refuses_another_models_weights(tmp_path):
    paddle.save(paddle.nn.Linear(2, 2).state_dict(), str(tmp_path / "other.pdparams"))
    output = demo("mobilenet", "--params", tmp_path / "other.pdparams", status=2)
    assert "not a checkpoint of paddle.vision's MobileNetV2" in output


def test_static_training():
    assert "[[1.0, 0.0, -1.0], [2.0, 0.0, -2.0], [1.0, 0.0, -1.0]]" in demo("train_static")


@pytest.mark.any_paddle
def test_box_fitting_saves_a_picture(tmp_path):
    output = demo("fit_boxes", "--picture", tmp_path / "boxes.png")
    first, *_, last = map(float, re.findall(r"anchors: (\S+)", output))
    assert first < 0.5 and last > 0.95
    assert Image.open(tmp_path / "boxes.png").size == (800, 400)


@pytest.mark.any_paddle
def test_rotated_nms_saves_a_picture(tmp_path):
    output = demo("rotated_nms", "--picture", tmp_path / "ships.png")
    rotated, upright = map(int, re.findall(r"keeps (\d+)", output))
    assert upright < rotated == 6
    assert Image.open(tmp_path / "ships.png").size == (1200, 400)


def test_forum_py_func():
    _, annotated, arithmetic, *rest = process.finish(process.start("demos/forum_py_func.py"))[
        0
    ].split("\n\n")
    assert "no longer occurs" in annotated
    assert "fails" in arithmetic and "unsupported operand" in arithmetic
    assert ["fails" in part for part in rest] == [True] * modes.HAS_PIR + [False] * 3
    assert all("[[1.0, 1.0], [1.0, 1.0], [1.0, 1.0]]" in part for part in rest[-3:])
