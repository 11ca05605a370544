import pickle
from pathlib import Path

import numpy as np
import paddle
import pytest

import paddle_ext as pe
from tests.conv.test_accelerate import our_calls
from tests.stored.layers import Doubled, X
from tests.stored.rounded import assert_is_rounded_to
from tests.stored.spelt_out_layers import Attention, PixelNorm
from tests.support import modes, process
from tests.training.twins import assert_close, normal, step


def load(name):
    return pickle.loads(Path(__file__).with_name(f"{name}.pickle").read_bytes())


@pytest.mark.skipif(not modes.PICKLES_LAYERS, reason="this Paddle cannot pickle a parameter")
def test_accelerated_layers():
    model = load("accelerated")
    assert [type(layer) for layer in model] == [paddle.nn.Conv2D, Doubled, pe.DepthwiseConv2D]
    assert model(paddle.to_tensor(X)).flatten().tolist() == [196.75, 195.25]
    assert (our_calls(model, X), our_calls(pe.restore(model), X)) == (3, 1)


@pytest.mark.skipif(not modes.PICKLES_LAYERS, reason="this Paddle cannot pickle a parameter")
def test_spelt_out_layers_compute_what_their_classes_do():
    for stored, stock, shape in zip(
        load("spelt_out"), (Attention(), PixelNorm()), ((2, 20, 4), (2, 4, 3, 3))
    ):
        assert type(stored) is type(stock)
        assert stock.set_state_dict(stored.state_dict()) == ([], [])
        x = normal(*shape)
        expected = step(stock, x)
        assert_close(step(pickle.loads(pickle.dumps(stored)), x), expected)
        assert_close(step(stored, x), expected)
        np.testing.assert_array_equal(pe.restore(stored)(paddle.to_tensor(x)), expected[0])


def test_an_optimised_layer_that_had_a_spec():
    fast = load("optimised_with_spec")
    assert_is_rounded_to("int8", lambda x: fast(paddle.to_tensor(x)).numpy())


@pytest.mark.skipif(not modes.PICKLES_LAYERS, reason="this Paddle cannot pickle a parameter")
def test_an_optimised_layer_that_still_holds_its_model():
    fast = load("optimised")
    assert_is_rounded_to("float32", lambda x: fast(paddle.to_tensor(x)).numpy())
    # A new batch size needs a new trace, of the stored model.
    assert_is_rounded_to("float32", lambda x: fast(paddle.to_tensor(x.repeat(2, 0))).numpy()[1:])


def test_old_module_names_need_no_earlier_import():
    code = """
        import pickle
        print(pickle.loads(b"cpaddle_ext.training.spelt_out\\nPixelNorm\\n.").__name__)
        print(pickle.loads(b"cpaddle_ext._overrides\\n_blank_layer\\n.").__name__)
    """
    assert process.python(code).split() == ["Accelerated", "_blank_layer"]


def test_lod_array():
    rows = load("lod_array")
    assert (type(rows), rows.tolist(), rows.lod) == (pe.LoDArray, [0, 1, 2, 3, 4], [[0, 2, 5]])
