import pickle
from pathlib import Path

import paddle
import pytest

import paddle_ext as pe
from tests.conv.test_accelerate import our_calls
from tests.stored.layers import Doubled, X
from tests.support import modes


def load(name):
    return pickle.loads(Path(__file__).with_name(f"{name}.pickle").read_bytes())


@pytest.mark.skipif(not modes.PICKLES_LAYERS, reason="this Paddle cannot pickle a parameter")
def test_accelerated_layers():
    model = load("accelerated")
    assert [type(layer) for layer in model] == [paddle.nn.Conv2D, Doubled, pe.DepthwiseConv2D]
    assert model(paddle.to_tensor(X)).flatten().tolist() == [196.75, 195.25]
    assert (our_calls(model, X), our_calls(pe.restore(model), X)) == (3, 1)


def test_lod_array():
    rows = load("lod_array")
    assert (type(rows), rows.tolist(), rows.lod) == (pe.LoDArray, [0, 1, 2, 3, 4], [[0, 2, 5]])
