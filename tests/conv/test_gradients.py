import itertools

import numpy as np
import paddle
import pytest

import paddle_ext as pe
from tests.support import modes, references
from tests.support.shapes import Conv

LAYER = Conv(1, 2, (4, 5), (3, 2), (2, 1), (1, 1, 0, 1), multiplier=2)


@pytest.mark.parametrize("wanted", list(itertools.product([False, True], repeat=3))[1:], ids=str)
def test_only_wanted_gradients(wanted):
    *arrays, dy = LAYER.arrays()
    inputs = [paddle.to_tensor(a, stop_gradient=not want) for a, want in zip(arrays, wanted)]
    pe.depthwise_conv2d(*inputs, **LAYER.options).backward(paddle.to_tensor(dy))
    for tensor, want, expected in zip(
        inputs, wanted, references.depthwise_conv2d(LAYER, *arrays, dy)[1:]
    ):
        np.testing.assert_array_equal(tensor.grad, expected if want else None)


def test_a_graph_can_be_differentiated_after_its_flags_change(static_mode):
    x, weight, bias, dy = LAYER.arrays()
    with modes.program(static_mode) as (main, _):
        inputs = [paddle.static.data(name, a.shape) for name, a in (("x", x), ("w", weight))]
        y = pe.depthwise_conv2d(*inputs, **LAYER.options)
        y.stop_gradient = inputs[0].stop_gradient = inputs[1].stop_gradient = False
        fetch = paddle.static.gradients([y], inputs[:1])
        (dx,) = paddle.static.Executor().run(main, {"x": x, "w": weight}, fetch)
    np.testing.assert_array_equal(
        dx, references.depthwise_conv2d(LAYER, x, weight, bias, dy * 0 + 1)[1]
    )


@pytest.mark.parametrize("penalised", [[0], [1], [0, 1], [0, 1, 2], [2]], ids=str)
@pytest.mark.parametrize("bias", [False, True])
def test_gradient_penalty_matches_finite_differences(penalised, bias):
    arrays = [a / 4 for a in LAYER.arrays("float64")[: 2 + bias]]
    penalised = [i % len(arrays) for i in penalised[: len(arrays)]]

    def penalty(arrays):
        inputs = [paddle.to_tensor(array, stop_gradient=False) for array in arrays]
        loss = paddle.tanh(pe.depthwise_conv2d(*inputs, **LAYER.options)).sum()
        gradients = paddle.grad(loss, [inputs[i] for i in penalised], create_graph=True)
        return inputs, sum((gradient * gradient).sum() for gradient in gradients)

    inputs, value = penalty(arrays)
    value.backward()
    for i, tensor in enumerate(inputs):
        expected = references.finite_difference(
            lambda array, i=i: penalty([*arrays[:i], array, *arrays[i + 1 :]])[1].item(), arrays[i]
        )
        np.testing.assert_allclose(tensor.grad, expected, rtol=1e-5, atol=1e-7)


def test_second_derivatives_in_a_graph_are_right_or_raise(static_mode):
    x, weight, _, _ = LAYER.arrays("float64")

    def penalty(x, weight):
        y = paddle.pow(pe.depthwise_conv2d(x, weight, **LAYER.options), 3)
        dygraph = paddle.in_dynamic_mode()
        (dx,) = paddle.grad(y, x, create_graph=True) if dygraph else paddle.static.gradients(y, x)
        return dx * dx

    if static_mode == "pir":
        with pytest.raises(NotImplementedError, match="compute them in dygraph"):
            modes.run("pir", penalty, x, weight, upstream=np.ones_like(x))
        return
    expected = modes.run("dygraph", penalty, x, weight, upstream=np.ones_like(x))
    results = modes.run(static_mode, penalty, x, weight, upstream=np.ones_like(x))
    for result, value in zip(results, expected):
        np.testing.assert_allclose(result, value)


@pytest.mark.parametrize("trained", [0, 1])
def test_a_graph_with_one_frozen_input(static_mode, trained):
    x, weight, bias, dy = LAYER.arrays()
    with modes.program(static_mode) as (main, _):
        inputs = [paddle.static.data(name, a.shape) for name, a in (("x", x), ("w", weight))]
        inputs[trained].stop_gradient = False
        y = pe.depthwise_conv2d(*inputs, **LAYER.options)
        fetch = paddle.static.gradients([y], [inputs[trained]])
        (result,) = paddle.static.Executor().run(main, {"x": x, "w": weight}, fetch)
    expected = references.depthwise_conv2d(LAYER, x, weight, bias, np.ones_like(dy))
    np.testing.assert_array_equal(result, expected[1 + trained])
