"""A saved model makes each call at each run, under the predictor's default settings."""

import itertools

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

import paddle_ext as pe
from tests.support import modes

X, SPEC = np.float32([[1, -2]]), InputSpec([1, 2])


def export(static_mode, function, prefix):
    with modes.program(static_mode) as (_, startup):
        x = paddle.static.data("x", [1, 2])
        one = paddle.nn.initializer.Constant(1)
        weight = paddle.static.create_parameter([1, 2], "float32", default_initializer=one)
        y, executor = function(x, weight), paddle.static.Executor()
        executor.run(startup)
        paddle.static.save_inference_model(str(prefix), [x], [y], executor)
    return modes.open_predictor(prefix)


class Logged(paddle.nn.Layer):
    def __init__(self, log):
        super().__init__()
        self.log, self.linear = log, paddle.nn.Linear(2, 2)

    def forward(self, x):
        pe.py_func(self.log, x * 3, None)
        if x.sum() > 0:
            pe.py_func(self.log, x * 5, None)
            x = x * 2
        return self.linear(x)


@pytest.mark.filterwarnings("error:optimize")
@pytest.mark.parametrize(
    "runner", ["predictor", "jit.load", "to_static", "optimize", "optimize_saved"]
)
def test_a_layer_makes_its_calls_without_outputs(runner, tmp_path):
    seen, prefix = [], str(tmp_path / "model")
    layer = Logged(lambda x: seen.append(x[0, 0]))
    layer.eval()
    paddle.jit.save(layer, prefix, [SPEC])
    if runner == "optimize_saved":
        pe.optimize_saved(prefix, tmp_path / "fast")
        prefix = tmp_path / "fast" / "model"
    if runner == "jit.load":
        layer = paddle.jit.load(prefix)
    elif runner == "to_static":
        layer = paddle.jit.to_static(layer, full_graph=True)
    elif runner == "optimize":
        layer = pe.optimize(layer, [SPEC])
    else:
        predictor = modes.open_predictor(prefix)
        layer = lambda x: modes.predict(predictor, x.numpy())  # noqa: E731
    layer(paddle.to_tensor(X))
    seen.clear()
    for x in (X, -X):
        layer(paddle.to_tensor(x))
    assert sorted(seen) == [-5, -3, 3]


@pytest.mark.parametrize("static_mode", [modes.DEFAULT_IR])
def test_a_call_in_a_branch_without_results_is_made_or_refused(static_mode, tmp_path):
    seen = []

    def model(x, weight):
        paddle.static.nn.cond(x[0, 0] > 0, lambda: pe.py_func(seen.append, x, None))
        return x * weight

    if static_mode == "pir":
        with pytest.raises(ValueError, match="in a branch or loop whose results are unused"):
            export(static_mode, model, tmp_path / "model")
    else:
        predictor = export(static_mode, model, tmp_path / "model")
        for x in (X, -X):
            modes.predict(predictor, x)
        assert [array.tolist() for array in seen] == [X.tolist()]


def test_a_call_on_an_input_that_is_not_exported_is_left_out(static_mode, tmp_path):
    seen = []

    def model(x, weight):
        y = x * weight
        pe.py_func(seen.append, y - paddle.static.data("label", [1, 2]), None)
        pe.py_func(seen.append, y * 2, None)
        return y

    predictor = export(static_mode, model, tmp_path / "model")
    assert predictor.get_input_names() == ["x"]
    modes.predict(predictor, X)
    assert [array.tolist() for array in seen] == [[[2, -4]]]


@pytest.mark.parametrize(
    "inputs",
    [lambda w: None, lambda w: w, lambda w: [w * 2, paddle.ones([3])], lambda w: [w] * 16],
    ids=["none", "parameter", "constants", "most"],
)
def test_a_call_on_constants_is_not_folded(static_mode, inputs, tmp_path):
    counter, seen = itertools.count(), []

    def model(x, weight):
        pe.py_func(lambda *xs: seen.append(len(xs)), inputs(weight), None)
        return x + pe.py_func(lambda *_: np.full([1, 2], next(counter)), inputs(weight), SPEC)

    predictor = export(static_mode, model, tmp_path / "model")
    assert [modes.predict(predictor, X)[0][0, 0] for _ in range(3)] == [1, 2, 3]
    assert len(seen) == 3


def test_a_call_on_constants_in_a_branch_is_not_folded(tmp_path):
    counter = itertools.count()

    def count():
        return pe.py_func(lambda: np.full([1, 2], next(counter)), None, SPEC)

    def model(x, weight):
        return paddle.static.nn.cond(x[0, 0] > 0, count, lambda: x * 2) + x * weight

    predictor = export(modes.DEFAULT_IR, model, tmp_path / "model")
    assert [modes.predict(predictor, X)[0][0, 0] for _ in range(3)] == [1, 2, 3]


def test_a_call_on_constants_draws_none_of_the_users_random_numbers(static_mode):
    def draw(x, calls):
        for _ in range(calls):
            x = x + pe.py_func(lambda: np.zeros([1, 2]), None, SPEC)
        return x

    numbers = []
    for calls in (0, 2):
        paddle.seed(1)
        modes.run(static_mode, lambda x: draw(x + 0, calls), X)  # noqa: B023
        numbers.append(paddle.rand([4]).tolist())
    assert numbers[0] == numbers[1]


def test_a_variable_as_out_is_written_in_a_saved_model(static_mode, tmp_path):
    def model(x, weight):
        out = paddle.zeros([1, 2])
        pe.py_func(np.negative, x, out)
        return out * weight + x * 2

    predictor = export(static_mode, model, tmp_path / "model")
    assert [modes.predict(predictor, x)[0].tolist() for x in (X, -X)] == [[[1, -2]], [[-1, 2]]]


def test_a_parameter_as_out_is_written_or_refused(static_mode, tmp_path):
    def model(x, weight):
        pe.py_func(np.negative, x, weight)
        return weight * 2 + x

    if static_mode == "pir":
        with pytest.raises(ValueError, match="a saved model would lose the write"):
            export(static_mode, model, tmp_path / "model")
    else:
        predictor = export(static_mode, model, tmp_path / "model")
        assert [modes.predict(predictor, x)[0].tolist() for x in (X, -X)] == [[[-1, 2]], [[1, -2]]]
