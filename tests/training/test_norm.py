import gc
import weakref

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F

import paddle_ext as pe
from tests.training.twins import assert_close, check_twins, normal, randomised, recording, step

X = normal(3, 5, 7, 9)
FUNCTIONS = {
    **{name: getattr(F, name) for name in ("relu", "relu6", "hardswish", "swish", "silu")},
    "hardsigmoid": lambda x: F.hardsigmoid(x, 0.2, 0.4),
}
TAKEN = (["batch_norm", "activation"], ["batch_norm", "clamp"])


def in_eval(layer):
    layer.eval()
    return layer


class Norm(nn.Layer):
    """A norm, and then any code."""

    def __init__(self, then):
        super().__init__()
        self.norm, self.then = randomised(nn.BatchNorm2D(5)), then

    def forward(self, x):
        return self.then(self.norm(x))


@pytest.mark.parametrize(
    "shape", [(3, 5, 7, 9), (9, 5, 1, 1), (2, 5, 1, 3), (1, 5, 40, 41)], ids=str
)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_after_a_norm(name, shape, isa):
    assert check_twins(Norm(FUNCTIONS[name]), normal(*shape)) in TAKEN


@pytest.mark.parametrize("kind", [nn.ReLU6, nn.Hardswish, nn.Hardsigmoid, nn.Swish, nn.Silu])
def test_an_activation_alone(kind, isa):
    x = np.append(4 * normal(20_001), np.float32([-80, -3, 0, 3, 6, 80]))
    assert check_twins(kind(), x, tolerance=1e-6) in (["activation"], ["clamp"])
    assert np.isnan(pe.accelerate(kind())(paddle.full([3], np.nan)).numpy()).all()


class ChangesItsInput(nn.Layer):
    def __init__(self, activation):
        super().__init__()
        self.activation = activation

    def forward(self, x):
        u = 4 * x
        return self.activation(u) * u.add_(x)


@pytest.mark.parametrize("kind", [nn.ReLU6, nn.Hardsigmoid])
def test_an_input_that_paddle_would_not_save_may_be_changed(kind):
    assert check_twins(ChangesItsInput(kind()), X) == ["clamp"]


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.BatchNorm2D(5, momentum=0.3, epsilon=0.1),
        lambda: nn.BatchNorm2D(5, use_global_stats=True),
        lambda: nn.BatchNorm(5, use_global_stats=True),
        lambda: nn.BatchNorm(5, act="relu"),
        lambda: nn.BatchNorm(5, act="swish"),
    ],
)
def test_options(layer, training):
    layer = randomised(layer())
    layer.train() if training else layer.eval()
    names = check_twins(layer, X)
    assert names[0] == "batch_norm" and len(names) == 1 + bool(getattr(layer, "_act", None))


@pytest.mark.parametrize("shape", [(4, 5), (3, 5, 7)])
def test_rows_and_signals(shape):
    assert check_twins(randomised(nn.BatchNorm1D(5)), normal(*shape)) == ["batch_norm"]


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda: nn.BatchNorm2D(5), (1, 5, 1, 1)),
        (lambda: nn.BatchNorm2D(9, data_format="NHWC"), X.shape),
        (lambda: in_eval(nn.BatchNorm(5, trainable_statistics=True)), X.shape),
    ],
)
def test_the_rest_stays_with_paddle(layer, shape):
    assert check_twins(randomised(layer()), normal(*shape)) == []


def test_a_step_between_two_backward_passes_leaves_the_corners_where_they_were():
    def run(model, x):
        loss = model(paddle.to_tensor(x)).sum()
        optimizer = paddle.optimizer.SGD(0.25, parameters=model.parameters())
        loss.backward(retain_graph=True)
        optimizer.step()
        optimizer.clear_grad()
        loss.backward()
        assert model[0].bias.grad.item() == 2
        return [model[0].weight.grad]

    x = np.float32([-3, -1, 1, 3]).reshape(1, 1, 2, 2)
    assert check_twins(nn.Sequential(nn.BatchNorm2D(1), nn.ReLU()), x, run) in TAKEN


def test_running_variance_is_the_biased_one():
    layer = pe.accelerate(nn.BatchNorm2D(1))
    layer(paddle.to_tensor([1.0, 3, 5, 7]).reshape([1, 1, 2, 2]))
    assert_close([layer._mean, layer._variance], [[0.4], [1.4]])


@pytest.mark.parametrize(("mean", "deviation"), [(1e4, 1), (-3e6, 10), (123.456, 0), (1e20, 1e16)])
def test_a_large_mean_keeps_the_variance(mean, deviation):
    x = np.float32(mean + deviation * normal(4, 1, 50, 50))
    layer = pe.accelerate(nn.BatchNorm2D(1, momentum=0.0))
    layer(paddle.to_tensor(x))
    np.testing.assert_allclose(layer._variance, np.float64(x).var(), rtol=1e-5)


def test_a_nan_keeps_to_its_channel():
    x = X.copy()
    x[1, 2, 3, 4] = np.nan
    y = pe.accelerate(Norm(F.relu6))(paddle.to_tensor(x)).numpy()
    assert np.isnan(y[:, 2]).all() and np.isfinite(np.delete(y, 2, 1)).all()


@pytest.mark.parametrize(
    "then",
    [
        lambda u: F.hardswish(u) + u,
        lambda u: u * u + F.relu6(u) + F.swish(u),
        lambda u: F.relu6(u.scale_(2)),
        lambda u: F.relu6(u.detach()) * u,
        lambda u: (u.register_hook(lambda du: 3 * du), F.relu6(u))[1],
        lambda u: (F.relu6(u), u.register_hook(lambda du: 3 * du))[0],
        lambda u: F.relu6(u)[:, :, 1:, 1:],
    ],
)
def test_other_uses_of_a_norms_output(then):
    check_twins(Norm(then), X)


def test_a_norms_output_that_is_kept_has_its_gradient():
    def run(model, x):
        kept = []
        model.norm.register_forward_post_hook(lambda layer, x, u: kept.append(u))
        y = model(paddle.to_tensor(x)).square().sum()
        kept[0].retain_grads()
        (by_grad,) = paddle.grad(y, kept, retain_graph=True)
        y.backward()
        return [by_grad, kept[0].grad, model.norm.weight.grad]

    assert check_twins(Norm(F.hardswish), X, run) in TAKEN


def test_a_norms_output_that_is_dropped_is_freed():
    seen = []
    model = pe.accelerate(Norm(lambda u: seen.append(weakref.ref(u)) or F.relu6(u)))
    gc.disable()
    try:
        y = model(paddle.to_tensor(X))
        assert not y.stop_gradient and seen[0]() is None
    finally:
        gc.enable()


def test_another_models_functions_stay_with_paddle():
    step(pe.accelerate(Norm(F.relu6)), X)
    with recording() as names:
        step(Norm(F.relu6), X)
    assert not names


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", ["identity", "relu", "silu"])
def test_second_derivatives(name, training, keep):
    function, kept = FUNCTIONS.get(name, lambda u: u), []
    norm = Norm(lambda u: (keep and kept.append(u)) or function(u))
    model = nn.Sequential(
        nn.Conv2D(3, 5, 3, 2, bias_attr=False), norm, nn.Conv2D(5, 4, 1), nn.Silu()
    )
    model.train() if training else model.eval()

    def penalty(model, x):
        x = paddle.to_tensor(x, stop_gradient=False)
        inputs = [x, *(p for p in model.parameters() if not p.stop_gradient)]
        gradients = paddle.grad(model(x).square().sum(), inputs, create_graph=True)
        return sum(g.square().sum() for g in gradients), inputs

    x = normal(2, 3, 7, 8)
    value, inputs = penalty(pe.accelerate(model), x)
    ours = paddle.grad(value, inputs)

    # Against differences of Paddle's own first derivatives in float64, along a direction an input.
    pe.restore(model).to(dtype="float64")
    start = [np.float64(x), *(p.numpy() for p in model.parameters() if not p.stop_gradient)]

    def at(index, shift):
        values = [v + shift if i == index else v for i, v in enumerate(start)]
        for p, v in zip((p for p in model.parameters() if not p.stop_gradient), values[1:]):
            p.set_value(v)
        return penalty(model, values[0])[0].item()

    for i, gradient in enumerate(ours):
        direction = np.float64(normal(*gradient.shape, seed=i))
        terms = gradient.numpy() * direction
        expected = (at(i, 1e-7 * direction) - at(i, -1e-7 * direction)) / 2e-7
        np.testing.assert_allclose(terms.sum(), expected, atol=1e-4 * np.abs(terms).sum())
