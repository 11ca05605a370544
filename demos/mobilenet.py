"""Runs paddle.vision's MobileNetV2 as it comes, accelerated and optimised, side by side."""

from __future__ import annotations

import argparse
import copy
import logging
import sys
import timeit

import numpy as np
import paddle
from PIL import Image, ImageOps

import paddle_ext as pe


def read_image(path: str) -> np.ndarray:
    """The usual ImageNet preprocessing, as a batch of one."""
    with Image.open(path) as image:
        square = ImageOps.fit(ImageOps.exif_transpose(image).convert("RGB"), (224, 224))
    pixels = (np.asarray(square) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return pixels.transpose(2, 0, 1)[None].astype("float32")


def load_model(path: str) -> paddle.nn.Layer:
    state = paddle.load(path)
    if "classifier.1.bias" not in state:
        raise ValueError("it is not a checkpoint of paddle.vision's MobileNetV2")
    model = paddle.vision.models.mobilenet_v2(num_classes=len(state["classifier.1.bias"]))
    for name, parameter in model.state_dict().items():
        if name not in state or list(state[name].shape) != list(parameter.shape):
            raise ValueError(f"it has no {name} of shape {list(parameter.shape)}")
    model.set_state_dict(state)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", help="a picture to classify (default: noise)")
    parser.add_argument("--params", help="MobileNetV2 weights, .pdparams (default: random)")
    arguments = parser.parse_args()

    paddle.seed(0)
    try:
        x = (
            paddle.to_tensor(read_image(arguments.image))
            if arguments.image
            else paddle.randn([1, 3, 224, 224])
        )
    except OSError as error:
        parser.error(f"--image: {error}")
    try:
        stock = (
            load_model(arguments.params)
            if arguments.params
            else paddle.vision.models.mobilenet_v2()
        )
    except Exception as error:  # paddle.load has no error type of its own
        parser.error(f"--params {arguments.params}: {error}")
    stock.eval()
    logging.getLogger("paddle_ext").setLevel(logging.WARNING)
    models = {
        "stock": stock,
        "accelerate": pe.accelerate(copy.deepcopy(stock)),
        "optimize": pe.optimize(stock),
    }

    paddle.set_grad_enabled(False)
    outputs = {name: model(x).numpy() for name, model in models.items()}
    times = {
        name: min(timeit.repeat(lambda m=model: m(x), number=1, repeat=10))
        for name, model in models.items()
    }
    changes = {
        name: np.abs(y - outputs["stock"]).max() / np.abs(y).max() for name, y in outputs.items()
    }
    print(f"{'MobileNetV2':12}{'time':>10}{'speed':>8}{'top class':>11}{'largest change':>16}")
    for name, seconds in times.items():
        speed, top = times["stock"] / seconds, outputs[name].argmax()
        print(f"{name:12}{seconds * 1e3:7.1f} ms{speed:7.1f}x{top:11}{changes[name]:16.1e}")
    if not all(change < 1e-4 for change in changes.values()):
        sys.exit("the outputs disagree")
    print("the outputs agree")


if __name__ == "__main__":
    main()
