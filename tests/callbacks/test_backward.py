import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

import paddle_ext as pe
from tests.support import modes

X, DY = np.float32([1, -2, 3]), np.float32([10, 20, 30])
LIKE_X = InputSpec([3], "float32")


def square(x):
    return pe.py_func(np.square, x, LIKE_X, square_gradient)


def square_gradient(x, y, dy):
    return 2 * x * dy


def test_arguments_come_in_stocks_order(mode):
    seen = []
    out = [LIKE_X, InputSpec([3], "float32"), InputSpec([], "int64")]

    def forward(a, b):
        return a * b, a + b, 7

    def backward(*arrays):
        seen.extend(array.tolist() for array in arrays)
        return arrays[1] * arrays[5], None

    def apply(a, b):
        return pe.py_func(forward, [a, b], out, backward)[0]

    _, da, db = modes.run(mode, apply, X, X + 1, upstream=DY)
    assert seen == [[1, -2, 3], [2, -1, 4], [2, 2, 12], [3, -3, 7], 7, [10, 20, 30], [0, 0, 0], 0]
    assert (da.tolist(), db.tolist()) == ([20, -20, 120], [0, 0, 0])


@pytest.mark.parametrize("skip_input", [True, False])
def test_skipped_variables(mode, skip_input):
    def backward(kept, dy):
        return kept * dy

    def apply(x):
        return pe.py_func(np.negative, x, LIKE_X, backward, x if skip_input else [LIKE_X])

    assert (
        modes.run(mode, apply, X, upstream=DY)[1].tolist()
        == ((-X if skip_input else X) * DY).tolist()
    )


def test_an_integer_input_beside_a_trained_one(mode):
    order = np.int64([2, 0, 1])

    def backward(x, index, y, dy):
        return dy[np.argsort(index)], None

    def apply(x):
        return pe.py_func(np.take, [x, paddle.assign(order)], LIKE_X, backward)

    assert modes.run(mode, apply, X, upstream=DY)[1].tolist() == [20, 30, 10]


def test_without_backward_func_outputs_stop_gradients(mode):
    def apply(x):
        return paddle.add(x, pe.py_func(np.square, x, LIKE_X))

    assert modes.run(mode, apply, X, upstream=DY)[1].tolist() == DY.tolist()


@pytest.mark.parametrize("mode", ["dygraph", *modes.STATIC])
def test_a_wrong_gradient_is_named(mode):
    def apply(x):
        return pe.py_func(np.square, x, LIKE_X, lambda x, y, dy: dy[:2])

    text = r"gradient 0 of the backward_func of numpy.square must have shape \[3\], got \[2\]"
    with pytest.raises(Exception, match=text):
        modes.run(mode, apply, X, upstream=DY)


@pytest.mark.parametrize("taken", [True, False])
def test_in_cond(taken):
    def apply(x):
        return paddle.static.nn.cond(
            paddle.full([1], taken, "bool"), lambda: square(x), lambda: x * 3
        )

    y, dx = modes.run(modes.DEFAULT_IR, apply, X, upstream=DY)
    assert (y.tolist(), dx.tolist()) == (
        ([1, 4, 9], [20, -80, 180]) if taken else ([3, -6, 9], [30, 60, 90])
    )


def test_in_while_loop():
    def run(step):
        def apply(x):
            start = [paddle.zeros([1], "int64"), x * 1]
            return paddle.static.nn.while_loop(
                lambda i, x: i < 2, lambda i, x: [i + 1, step(x)], start
            )[1]

        return np.array(modes.run(modes.DEFAULT_IR, apply, X, upstream=DY)).tolist()

    y, dx = run(square)
    assert y == (X**4).tolist()
    # Paddle 2.6 gets this loop's gradient wrong for its own ops too.
    assert dx == ((4 * X**3 * DY).tolist() if modes.HAS_PIR else run(paddle.square)[1])


def test_second_derivatives_raise():
    x = paddle.to_tensor(X, stop_gradient=False)
    with pytest.raises(Exception, match="has no second derivatives"):
        paddle.grad(square(x), x, create_graph=True)


def test_a_tensor_changed_in_place_is_noticed():
    x = paddle.to_tensor(X, stop_gradient=False) * 1
    y = square(x)
    x.scale_(2)
    with pytest.raises(Exception, match="changed in place"):
        y.backward()


def test_a_second_backward_pass_is_refused():
    x = paddle.to_tensor(X, stop_gradient=False)
    y = square(x).sum()
    for _ in range(2):
        assert paddle.grad(y, x, retain_graph=True)[0].tolist() == (2 * X).tolist()
    y.backward(retain_graph=True)
    with pytest.raises(Exception, match=r"frees a call of numpy\.square.*retain_graph"):
        y.backward()


@pytest.mark.parametrize("retain_graph", [False, True])
def test_paddle_grad_is_refused_only_through_a_freed_call(retain_graph):
    x = paddle.to_tensor(X, stop_gradient=False)
    y = square(x)
    y.sum().backward(retain_graph=retain_graph)
    for output in (y, (square(x) + y.exp()).sum()):
        with pytest.raises(RuntimeError, match=r"frees a call of numpy\.square.*retain_graph"):
            paddle.grad(output, x)
    assert paddle.grad(square(x) + y.detach(), x)[0].tolist() == (2 * X).tolist()


def test_a_sparse_gradient_is_refused():
    table = paddle.to_tensor(X[:, None], stop_gradient=False)
    table = pe.py_func(np.negative, table, InputSpec([3, 1]), lambda x, y, dy: -dy)
    rows = paddle.nn.functional.embedding(paddle.to_tensor([0, 2]), table, sparse=True)
    with pytest.raises(Exception, match="cannot take a sparse gradient"):
        rows.sum().backward()


def test_the_gradient_passes_through_a_variable_given_as_out(mode):
    def apply(x):
        out = paddle.zeros([3])
        pe.py_func(np.square, x, out, square_gradient)
        return out + x

    y, dx = modes.run(mode, apply, X, upstream=DY)
    assert (y.tolist(), dx.tolist()) == ((X * X + X).tolist(), ((2 * X + 1) * DY).tolist())


@pytest.mark.parametrize("backward", [square_gradient, None])
def test_the_earlier_values_of_out_get_only_their_own_gradient(mode, backward):
    def apply(x):
        out = x * 5
        before = out + x
        pe.py_func(np.square, x, out, backward)
        return before + out

    y, dx = modes.run(mode, apply, X, upstream=DY)
    assert y.tolist() == (X * X + 6 * X).tolist()
    assert dx.tolist() == ((6 + (2 * X if backward else 0)) * DY).tolist()


def test_one_tensor_may_be_out_at_every_step():
    x, out = paddle.to_tensor(X, stop_gradient=False), paddle.zeros([3])
    for step in (1, 2):
        pe.py_func(np.square, x, out, square_gradient)
        out.sum().backward()
        assert x.grad.tolist() == (2 * X * step).tolist()


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("dygraph", "parameter"), ("legacy", "input")]
    + modes.HAS_PIR * [("pir", "parameter"), ("pir", "outer"), ("to_static", "argument")],
)
def test_a_variable_that_no_gradient_can_pass_is_refused(mode, kind):
    def apply(x, argument):
        if kind == "outer":
            out = paddle.zeros([3])
            paddle.static.nn.cond(
                x[0] > 0, lambda: pe.py_func(np.square, x, out, square_gradient), lambda: x
            )
        out = paddle.create_parameter([3], "float32") if kind == "parameter" else argument
        return pe.py_func(np.square, x, x if kind == "input" else out, square_gradient)

    with pytest.raises(ValueError, match="no gradient can pass through a variable given as out"):
        modes.run(mode, apply, X, X, upstream=DY)


def test_the_gradient_of_a_call_on_a_parameter(static_mode):
    with modes.program(static_mode) as (main, startup):
        start = paddle.nn.initializer.Assign(X)
        weight = paddle.static.create_parameter([3], "float32", default_initializer=start)
        y = pe.py_func(np.square, weight, InputSpec([3]), square_gradient)
        executor, gradients = paddle.static.Executor(), paddle.static.gradients([y], [weight])
        executor.run(startup)
        assert executor.run(main, fetch_list=gradients)[0].tolist() == (2 * X).tolist()
