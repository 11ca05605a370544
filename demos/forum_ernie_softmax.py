"""The forum's ERNIE failure: one long row pads a large batch past 2^31 attention scores.

It needs paddlenlp. There is no GPU here, so cuDNN's error is injected at cuDNN's real limit.
"""

from __future__ import annotations

import argparse
import ctypes
import math
from typing import Any
from unittest import mock

import numpy as np
import paddle
from paddlenlp.transformers import ErnieConfig, ErnieForTokenClassification

import paddle_ext as pe

BATCH, HEADS, LONGEST = 200, 12, 946
MATMUL = paddle.matmul


def matmul_with_cudnns_limit(x: Any, y: Any, **options: Any) -> Any:
    """Fails as the softmax of these scores would, but before 8 GiB are spent on them."""
    if (
        len(x.shape) == 4
        and options.get("transpose_y")
        and math.prod(x.shape[:3]) * y.shape[2] >= 2**31
    ):
        raise OSError("(External) Cudnn error, CUDNN_STATUS_NOT_SUPPORTED [injected]")
    return MATMUL(x, y, **options)


def cudnn_verdict(library: str, rows: int, length: int) -> str:
    """Describes the scores to a real cuDNN as Paddle 2.1 did. This needs no GPU."""
    cudnn, descriptor = ctypes.CDLL(library), ctypes.c_void_p()
    cudnn.cudnnGetErrorString.restype = ctypes.c_char_p
    four, float32 = ctypes.c_int * 4, 0
    status = cudnn.cudnnCreateTensorDescriptor(ctypes.byref(descriptor))
    if status == 0:
        status = cudnn.cudnnSetTensorNdDescriptor(
            descriptor, float32, 4, four(rows, length, 1, 1), four(length, 1, 1, 1)
        )
        cudnn.cudnnDestroyTensorDescriptor(descriptor)
    return f"cuDNN {cudnn.cudnnGetVersion()} says {cudnn.cudnnGetErrorString(status).decode()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cudnn", help="a libcudnn.so to ask for its real verdict on the shape")
    parser.add_argument(
        "--keep-padding", action="store_true", help="compute the padding too, which is far slower"
    )
    arguments = parser.parse_args()
    for length in (LONGEST - 1, LONGEST) if arguments.cudnn else ():
        try:
            verdict = cudnn_verdict(arguments.cudnn, BATCH * HEADS * length, length)
            print(f"scores [{BATCH}, {HEADS}, {length}, {length}]: {verdict}")
        except (OSError, AttributeError) as error:
            parser.error(f"--cudnn: {error}")

    config = ErnieConfig(
        vocab_size=1000,
        hidden_size=48,
        num_hidden_layers=2,
        num_attention_heads=HEADS,
        intermediate_size=96,
        max_position_embeddings=1024,
        num_labels=7,
    )
    model = ErnieForTokenClassification(config)
    model.eval()
    rng = np.random.default_rng(0)
    lengths = np.append(rng.integers(8, 64, BATCH - 1), LONGEST)
    ids = paddle.to_tensor(
        rng.integers(1, 1000, (BATCH, LONGEST)) * (np.arange(LONGEST) < lengths[:, None])
    )

    print("cuDNN's error below is injected: this demo runs on the CPU.")
    with mock.patch.object(paddle, "matmul", matmul_with_cudnns_limit), paddle.no_grad():
        try:
            print(f"stock: logits of shape {list(model(ids).shape)}")
        except OSError as error:
            print(f"stock: fails with {error}")
        # This head tags each token by itself, so nothing reads the padding.
        pe.guard_ernie(model, drop_padding=not arguments.keep_padding)
        print(f"guarded: logits of shape {list(model(ids).shape)}")

    print("A real mistake, which the stock model does not explain:")
    try:
        model(paddle.to_tensor([[1, 5, 1000, 2]]))
    except ValueError as error:
        print(error)


if __name__ == "__main__":
    main()
