import copy
import pickle

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

import paddle_ext as pe
from tests.support import modes

ROWS, LOD = np.arange(6, dtype="float32")[:, None], [[0, 2, 3], [0, 1, 4, 6]]
OUT = InputSpec([None, 1])


def sum_inner_sequences(x):
    assert (type(x), x.lod) == (pe.LoDArray, LOD)
    sums = [inner.sum(0) for outer in x.sequences() for inner in outer.sequences()]
    return pe.LoDArray(sums, x.lod[:1])


def test_lod_in_dygraph():
    x = paddle.to_tensor(ROWS)
    x.get_tensor().set_lod(LOD)
    y = pe.py_func(sum_inner_sequences, x, OUT)
    assert (y.tolist(), y.get_tensor().lod()) == ([[0], [6], [9]], LOD[:1])


def run_graph(mode, function):
    fed = (paddle.base.core.DenseTensor if modes.HAS_PIR else paddle.base.core.LoDTensor)()
    fed.set(ROWS, paddle.CPUPlace())
    fed.set_lod(LOD)
    with modes.program(mode) as (main, _):
        y = pe.py_func(function, paddle.static.data("x", [None, 1], lod_level=2), OUT)
        return paddle.static.Executor().run(main, {"x": fed}, [y], return_numpy=False)[0]


def test_lod_in_a_graph(static_mode):
    if static_mode == "legacy":
        with pytest.warns(UserWarning, match="legacy IR drops the LoD"):
            y = run_graph(static_mode, sum_inner_sequences)
    else:
        y = run_graph(static_mode, sum_inner_sequences)
        assert y.lod() == LOD[:1]
    assert np.array(y).tolist() == [[0], [6], [9]]


@pytest.mark.parametrize("is_eager", [True, False])
def test_a_returned_tensor_keeps_its_lod(is_eager):
    tensor = paddle.to_tensor(ROWS)
    tensor.get_tensor().set_lod(LOD)
    returned = tensor if is_eager else tensor.get_tensor()
    y = pe.py_func(lambda: returned, None, OUT)
    assert (y.tolist(), y.get_tensor().lod()) == (ROWS.tolist(), LOD)
    if modes.HAS_PIR:
        assert run_graph("pir", lambda x: returned).lod() == LOD


@pytest.mark.parametrize("lod", [[], LOD])
@pytest.mark.parametrize(
    ("function", "kind", "spelling"),
    [
        (lambda x: x.shape(), TypeError, r"x\.shape\(\), write x\.shape\."),
        (lambda x: x.lod(), (TypeError, AttributeError), r"x\.lod\(\), write x\.lod,"),
        (lambda x: x.recursive_sequence_lengths(), AttributeError, r"write \[np\.diff"),
        (lambda x: x.set_lod(LOD), AttributeError, r"write paddle_ext\.LoDArray"),
        (lambda x: x.misspelt, AttributeError, r"^'[\w.]+' object has no attribute 'misspelt'$"),
    ],
)
def test_stock_spellings_are_explained(lod, function, kind, spelling):
    x = paddle.to_tensor(ROWS)
    x.get_tensor().set_lod(lod)
    with pytest.raises(kind, match=spelling):
        pe.py_func(function, x, OUT)


def test_which_operations_keep_the_lod():
    x = pe.LoDArray(ROWS.copy(), LOD)
    x += 1
    for kept in (
        x,
        x * 2,
        np.exp(x),
        x.astype("int32"),
        copy.deepcopy(x),
        pickle.loads(pickle.dumps(x)),
    ):
        assert kept.lod == LOD
    for moved in (x[::-1], x.T, x.sum(1), x[:3] + 1, x @ x.T):
        assert not getattr(moved, "lod", [])


@pytest.mark.parametrize(
    "lod", [[[1, 6]], [[0, 5]], [[0, 4, 2, 6]], [[0, 3], [0, 6]], [[]], [0, 6], [[0, 6.0]]], ids=str
)
def test_bad_offsets_are_refused(lod):
    with pytest.raises((TypeError, ValueError), match=r"LoDArray: .*lod must"):
        pe.LoDArray(ROWS, lod)
