import cProfile
import functools
import gc
import pstats
import weakref

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

import paddle_ext as pe
from tests.support import modes, process

X = np.float32([1, -2, 3, 4])
LIKE_X = InputSpec([None], "float32")


@pytest.fixture(params=["dygraph", *modes.STATIC])
def plain_mode(request):
    return request.param


def call(mode, func, out=LIKE_X, *arrays, **options):
    def apply(*inputs):
        return pe.py_func(func, inputs, out, **options)

    return modes.run(mode, apply, *(arrays or [X]))


def annotated(x: "NoSuchType") -> np.ndarray:  # noqa: F821
    return x * 2


def with_defaults(x, factor=2, *, offset=0):
    return x * factor + offset


class Doubler:
    __hash__ = None

    def __call__(self, x):
        return x * 2

    def method(self, x):
        return x * 2


@pytest.mark.parametrize(
    "func",
    [
        annotated,
        with_defaults,
        lambda *xs: xs[0] * 2,
        functools.partial(np.multiply, 2),
        Doubler(),
        Doubler().method,
    ],
)
def test_any_callable(mode, func):
    def apply(x):
        return pe.py_func(func, x, LIKE_X)

    np.testing.assert_array_equal(modes.run(mode, apply, X)[0], X * 2, strict=True)


def test_a_ufunc(plain_mode):
    assert call(plain_mode, np.add, LIKE_X, X, X)[0].tolist() == [2, -4, 6, 8]


@pytest.mark.parametrize(
    ("func", "out", "expected"),
    [
        (lambda x: x[x > 0], LIKE_X, np.float32([1, 3, 4])),
        (lambda x: x[x > 9], LIKE_X, np.float32([])),
        (lambda x: float(x.sum()), InputSpec([], "float32"), np.array(6, "float32")),
        (lambda x: x.astype("float64")[::-2], LIKE_X, np.float32([4, -2])),
        (lambda x: (np.argsort(x),), InputSpec([4], "int32"), np.int32([1, 0, 2, 3])),
        (lambda x: np.array([]), InputSpec([None, 2], "int32"), np.empty((0, 2), "int32")),
        (lambda x: np.empty((3, 0)), InputSpec([None, None], "bool"), np.empty((3, 0), "bool")),
        (lambda x: x > 0, InputSpec([4], "bool"), np.array([True, False, True, True])),
        (lambda x: x * 1j, InputSpec([4], "complex64"), np.complex64(X * 1j)),
    ],
)
def test_kinds_of_output(plain_mode, func, out, expected):
    np.testing.assert_array_equal(call(plain_mode, func, out)[0], expected, strict=True)


def test_bfloat16_is_seen_as_float32(plain_mode):
    def apply(x):
        half = paddle.cast(x, "bfloat16")
        return paddle.cast(
            pe.py_func(lambda a: a * a.itemsize, half, InputSpec([4], "bfloat16")), "float32"
        )

    assert modes.run(plain_mode, apply, X)[0].tolist() == (X * 4).tolist()


def test_a_returned_bfloat16_tensor_gives_its_values(plain_mode):
    half = paddle.to_tensor(X).astype("bfloat16")
    returned = half, half[1], [half, half]
    results = call(plain_mode, lambda x: returned, [LIKE_X, InputSpec([]), InputSpec([2, 4])])
    assert [result.tolist() for result in results] == [X.tolist(), -2, [X.tolist()] * 2]


def test_no_inputs(plain_mode):
    (result,) = modes.run(plain_mode, lambda x: pe.py_func(lambda: X, None, LIKE_X), X)
    assert result.tolist() == X.tolist()


def test_inputs_may_be_kept_and_overwritten(plain_mode):
    kept = []

    def scribble(x):
        assert type(x) is np.ndarray
        x += 1
        kept.append(x)
        return x

    def apply(x):
        first = pe.py_func(scribble, x, LIKE_X)
        return pe.py_func(scribble, first, LIKE_X), first, paddle.assign(x)

    results = modes.run(plain_mode, apply, X)
    assert [(array - X).tolist() for array in results + kept] == [[n] * 4 for n in (2, 1, 0, 1, 2)]


@pytest.mark.parametrize(
    ("func", "out", "text"),
    [
        (
            lambda x: np.ones([2, 3]),
            InputSpec([5, 5]),
            r"output 0 of .*<lambda> must have shape \[5, 5\], got \[2, 3\]",
        ),
        (lambda x: (x, x[None]), [LIKE_X, LIKE_X], r"output 1 of .* shape \[None\], got \[1, 4\]"),
        (lambda x: x, [LIKE_X, LIKE_X], r"<lambda> must return 2 output\(s\), got 1"),
        (lambda x: x, InputSpec([4], "int64"), "must have dtype int64, got float32"),
        (lambda x: ([[1], [1, 2]],), LIKE_X, "output 0 of .* must be rectangular"),
        (lambda x: np.array([]), InputSpec([1, 2]), r"shape \[1, 2\], got \[0\]"),
        (lambda x: None, LIKE_X, "must have dtype float32, got NoneType"),
        (lambda x: np.array([2**40]), InputSpec([1], "int32"), "must fit in int32"),
    ],
)
def test_mismatches_are_named(plain_mode, func, out, text):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=text):
        call(plain_mode, func, out)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (lambda x: (3, x, LIKE_X), "func must be callable"),
        (lambda x: (abs, [x, X], LIKE_X), r"x\[1\] must be a dense Paddle tensor"),
        (lambda x: (abs, x, [4]), r"out\[0\] must be a paddle.static.InputSpec"),
        (lambda x: (abs, x, LIKE_X, "grad"), "backward_func must be callable"),
        (lambda x: (abs, x, LIKE_X, abs, InputSpec([1])), "must hold members of x or out"),
    ],
)
def test_bad_arguments(plain_mode, arguments, text):
    with pytest.raises((TypeError, ValueError), match=text):
        modes.run(plain_mode, lambda x: pe.py_func(*arguments(x)), X)


def test_the_largest_arity_and_one_more(static_mode):
    results = call(static_mode, lambda *xs: xs[::2], [LIKE_X] * 8, *(X + i for i in range(16)))
    assert [result[0] for result in results] == list(range(1, 17, 2))
    with pytest.raises(ValueError, match="x may hold at most 16 tensors in a graph, got 17"):
        call(static_mode, max, LIKE_X, *[X] * 17)


def test_an_existing_variable_receives_the_result(static_mode):
    with modes.program(static_mode) as (main, _):
        x = paddle.static.data("x", [4])
        if static_mode == "legacy":
            out = main.current_block().create_var(name="out", dtype="float32", shape=[4])
        else:
            out = paddle.static.data("out", [4])
        assert pe.py_func(np.negative, x, out) is out
        (result,) = paddle.static.Executor().run(main, {"x": X}, [out])
    assert result.tolist() == (-X).tolist()


def test_side_effects_run_each_time(mode):
    seen = []

    def record(x):
        seen.append(x)

    def apply(x):
        assert [pe.py_func(record, x, None) for _ in range(3)] == [None] * 3
        return paddle.assign(x)

    modes.run(mode, apply, X)
    assert [array.tolist() for array in seen] == [X.tolist()] * 3


SEEN = []


def test_a_function_made_under_sot_changes_the_real_list():
    seen = []

    def apply(x):
        pe.py_func(lambda a: seen.append(a[0]), x * 2, None)
        return x + 1

    def apply_with_a_global(x):
        pe.py_func(lambda a: SEEN.append(a[0]), x * 3, None)
        return x + 1

    def apply_with_a_method(x):
        pe.py_func(seen.append, x[0] * 4, None)
        return x + 1

    for function in (apply, apply_with_a_global, apply_with_a_method):
        modes.run("sot", function, X)
    assert (seen, SEEN) == ([2, 4], [3])


def test_an_exception_reaches_the_caller_and_the_executor_survives(static_mode):
    def fussy(x):
        if x[0] < 0:
            raise KeyError("100%s 负数")
        return x

    with modes.program(static_mode) as (main, _):
        y, executor = (
            pe.py_func(fussy, paddle.static.data("x", [4]), LIKE_X),
            paddle.static.Executor(),
        )
        for _ in range(2):
            with pytest.raises(RuntimeError, match=r"(?s)in fussy.*KeyError: '100%s 负数'"):
                executor.run(main, {"x": -X}, [y])
            assert executor.run(main, {"x": X}, [y])[0].tolist() == X.tolist()


def test_two_closures_stay_distinct(mode):
    def times(factor):
        return lambda x: x * factor

    double, triple = times(2), times(3)

    def apply(x):
        return pe.py_func(double, x, LIKE_X), pe.py_func(triple, x, LIKE_X)

    assert [result[0] for result in modes.run(mode, apply, X)] == [2, 3]


def test_a_dygraph_loop_leaks_nothing():
    x, functions = paddle.to_tensor(X, stop_gradient=False), weakref.WeakSet()
    for step in range(20):
        function = functools.partial(np.multiply, step)
        functions.add(function)
        y = pe.py_func(function, x, LIKE_X, lambda x, y, dy: dy)
        if step % 2:
            y.backward()
    del function, y
    gc.collect()
    assert not functions


def test_numpy_op_with_outputs_that_follow_the_inputs(mode):
    @pe.numpy_op(
        lambda a, b: InputSpec([*a.shape, *b.shape], a.dtype), lambda a, b, y, dy: (dy @ b, a @ dy)
    )
    def outer(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """All products."""
        return np.outer(a, b)

    y, da, db = modes.run(mode, outer, X, X[:2], upstream=np.ones((4, 2), "float32"))
    assert (y.tolist(), da.tolist(), db.tolist()) == (
        np.outer(X, X[:2]).tolist(),
        [-1] * 4,
        [6] * 2,
    )
    assert (outer.__name__, outer.__doc__) == ("outer", "All products.")


def test_a_tensor_as_out_is_written_in_every_mode(mode):
    def apply(x):
        out = paddle.zeros([4])
        pe.py_func(np.negative, x, out)
        return out

    assert modes.run(mode, apply, X)[0].tolist() == (-X).tolist()


@pytest.mark.parametrize("mode", ["dygraph", "to_static", "sot"])
def test_an_argument_as_out_is_written(mode):
    def apply(x, out):
        pe.py_func(np.negative, x, out)
        return out * 2

    assert modes.run(mode, apply, X, X)[0].tolist() == (-2 * X).tolist()


@pytest.mark.parametrize("mode", ["dygraph", modes.DEFAULT_IR, "to_static"])
def test_an_input_as_out(mode):
    def apply(x):
        return pe.py_func(np.negative, x, x)

    assert modes.run(mode, apply, X)[0].tolist() == (-X).tolist()


def test_a_parameter_as_out_keeps_its_state(static_mode):
    with modes.program(static_mode) as (main, startup):
        one = paddle.nn.initializer.Constant(1)
        state = paddle.static.create_parameter([1], "float32", default_initializer=one)
        y, executor = pe.py_func(annotated, state, state), paddle.static.Executor()
        executor.run(startup)
        assert [executor.run(main, fetch_list=[y])[0].item() for _ in range(3)] == [2, 4, 8]


def test_the_graph_ops_stay_out_of_dygraphs_table():
    """Every dygraph call of any custom op copies that table."""
    code = """
        import paddle, paddle_ext as pe
        pe.load_ops()
        try:
            paddle.base.core.eager._run_custom_op("paddle_ext_py_func_1_1", paddle.ones([1]), "", [])
        except RuntimeError as error:
            print(error)
    """
    assert "Can't find paddle_ext_py_func_1_1" in process.python(code)


def test_fetching_by_the_name_of_an_input_spec(static_mode):
    with modes.program(static_mode) as (main, _):
        x = paddle.static.data("x", [4])
        x.stop_gradient = False
        out = [InputSpec([4], name="x"), InputSpec([4], name="twice")]
        for _ in range(2):
            _, y = pe.py_func(lambda a: (-a, 2 * a), x, out, lambda a, y, z, dy, dz: 2 * dz)
            (dx,) = paddle.static.gradients([y], [x])
            x = y
        run = functools.partial(paddle.static.Executor().run, feed={"x": X})
        assert [r[0] for r in run(main, fetch_list=[y, "twice", dx])] == [4, 2, 2]
        assert [r[0] for r in run(main.clone(), fetch_list="twice")] == [2]
        assert [r[0] for r in run(fetch_list=[y])] == [4]


def test_a_call_site_costs_the_same_however_many_came_before():
    def python_calls():
        with cProfile.Profile() as profile:
            pe.py_func(lambda a: a, x, LIKE_X)
        return pstats.Stats(profile).total_calls

    with modes.program(modes.DEFAULT_IR):
        x = paddle.static.data("x", [4])
        counts = [python_calls() for _ in range(30)]
    assert counts[-1] <= counts[2]
