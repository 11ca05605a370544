"""Accelerates paddle.vision's MobileNetV2, and compares its outputs and speed with the original."""

from __future__ import annotations

import argparse
import copy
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
    fast = pe.accelerate(copy.deepcopy(stock))

    with paddle.no_grad():
        expected, result = stock(x).numpy(), fast(x).numpy()
        before, after = (
            min(timeit.repeat(lambda m=m: m(x), number=1, repeat=10)) for m in (stock, fast)
        )
    difference = np.abs(result - expected).max() / np.abs(expected).max()
    print(f"top class        {expected.argmax()} before, {result.argmax()} after")
    print(f"largest change   {difference:.1e} of the largest output")
    print(
        f"time             {before * 1e3:.1f} ms before, {after * 1e3:.1f} ms after "
        f"({before / after:.1f}x)"
    )
    if not difference < 1e-4:
        sys.exit("the outputs disagree")
    print("the outputs agree")


if __name__ == "__main__":
    main()
