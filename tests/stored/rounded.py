"""The network that release 7d1daec optimised for this folder. It is wide enough to be rounded.

Paddle 2.6.2 wrote int16.*, int8.* and optimised_with_spec.pickle, which is int8. Paddle 3.3.1 wrote
optimised.pickle, which has no input_spec and so still holds the network. 7d1daec.npz has an input,
and what Paddle itself made of it.
"""

import platform
from pathlib import Path

import numpy as np
import paddle
from paddle import nn

from paddle_ext._native.library import library
from paddle_ext.inference.comparison import difference


def network():
    paddle.seed(0)
    return nn.Sequential(nn.Conv2D(2, 32, 1), nn.ReLU(), nn.Conv2D(32, 32, 1), nn.MaxPool2D(2))


# A model that ran in a wider type than it was stored in would err less than its lower bound.
ERRORS = {"float32": (0, 2e-6), "int16": (2e-6, 1e-3), "int8": (1e-3, 0.04)}


def assert_is_rounded_to(precision, run):
    stored = np.load(Path(__file__).with_name("7d1daec.npz"))
    library().paddle_ext_insist_on_int8(True)
    try:
        error = difference(stored["y"], run(stored["x"]))
    finally:
        library().paddle_ext_insist_on_int8(False)
    least, most = ERRORS[precision]
    assert least * (platform.machine() == "x86_64") <= error <= most  # NEON never rounds
