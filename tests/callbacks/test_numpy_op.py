"""Constants and keywords, and SOT's habits."""

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

import paddle_ext as pe
from tests.support import modes

X, DY = np.float32([1, -2, 3]), np.float32([10, 20, 30])


def affine_gradient(factor, x, y, dy, offset=0):
    return None, factor * dy + offset


@pe.numpy_op(lambda factor, x, offset=0: x, affine_gradient)
def affine(factor, x, offset=0):
    return factor * x + offset


@pytest.mark.parametrize(
    "apply",
    [
        lambda x: affine(2.0, x, 1),
        lambda x: affine(2.0, x, offset=1),
        lambda x: affine(offset=1, x=x, factor=2.0),
    ],
)
def test_constants_reach_every_function_however_the_call_is_spelt(mode, apply):
    y, dx = modes.run(mode, apply, X, upstream=DY)
    assert (y.tolist(), dx.tolist()) == ([3, -3, 7], [21, 41, 61])


def test_a_keyword_only_tensor_and_gradients_for_tensors_only(mode):
    @pe.numpy_op(InputSpec([3]), lambda x, power, weight, y, dy: (dy * weight, dy * x))
    def weigh(x, power, *, weight):
        return x**power * weight

    results = modes.run(mode, lambda x, w: weigh(x, 1, weight=w), X, X + 1, upstream=DY)
    assert [result[0] for result in results] == [2, 20, 10]


@pytest.mark.parametrize("mode", ["dygraph", *modes.STATIC])
def test_constants_arrive_unchanged(mode):
    constants, seen = (None, True, 2**70, -np.inf, 0.1, 1j, '"负"\0', (0, [1, (2,)])), []
    record = pe.numpy_op(InputSpec([3]))(lambda x, *rest: seen.extend(rest) or x)
    modes.run(mode, lambda x: record(x, *constants, np.int64(4)), X)
    assert repr(seen) == repr([*constants, 4])


def test_a_ufunc_with_constants(mode):
    multiply = pe.numpy_op(InputSpec([3]))(np.multiply)
    assert modes.run(mode, lambda x: multiply(x, 2, dtype="float32"), X)[0].tolist() == [2, -4, 6]


@pytest.mark.parametrize(
    ("apply", "text"),
    [
        (lambda x: affine(X, x), r"argument factor of .*affine must be .* got ndarray"),
        (lambda x: affine([x], x), r"argument factor of .*affine must be .* got Tensor"),
        (lambda x: affine(1, x, ofset=1), "unexpected keyword argument 'ofset'"),
    ],
)
def test_bad_arguments(apply, text):
    with pytest.raises(TypeError, match=text):
        apply(paddle.to_tensor(X))


def test_a_constant_that_changes_under_sot():
    converted = paddle.jit.to_static(lambda x, n: affine(n, x, offset=n), full_graph=False)
    assert [converted(paddle.to_tensor(X), n).tolist()[0] for n in range(2, 7)] == [4, 6, 8, 10, 12]


def test_held_by_a_closure_in_a_tensor_loop_under_sot():
    halve = pe.numpy_op(lambda x: x)(lambda x: x / 2)

    def shrink(x):
        while x.sum() > 1:
            x = halve(x)
        return x

    assert paddle.jit.to_static(shrink, full_graph=False)(paddle.ones([4])).tolist() == [0.25] * 4
