import collections
import copy
import pickle

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F
from sklearn.datasets import load_digits

import paddle_ext as pe
from paddle_ext import _paddle
from tests.support import modes
from tests.training.twins import (
    Block,
    assert_close,
    check_twins,
    normal,
    randomised,
    recording,
    step,
)

X = normal(4, 3, 18, 21)
OPS = {
    "conv2d": 3,
    "conv2d_bias": 1,
    "depthwise_conv2d": 1,
    "batch_norm": 4,
    "activation": 2,
    "clamp": 3,
}


def test_every_layer_is_taken():
    assert collections.Counter(check_twins(randomised(Block()), X)) == OPS


@pytest.mark.parametrize("part", ["stem", "norm.", "expand", "project", ""])
def test_frozen_parameters(part):
    model = randomised(Block())
    for name, parameter in model.named_parameters():
        parameter.stop_gradient |= name.startswith(part)

    def without_dx(model, x):
        y = model(paddle.to_tensor(x))
        y.square().sum().backward()
        return [p.grad for p in model.parameters()]

    check_twins(copy.deepcopy(model), X)
    if part:
        check_twins(model, X, without_dx)


@pytest.mark.parametrize(("frozen", "other"), [("weight", "bias"), ("bias", "weight")])
def test_half_of_a_norm_frozen(frozen, other):
    """Paddle's own kernel then drops the other half's gradient too."""
    stock = randomised(Block())
    fast = pe.accelerate(copy.deepcopy(stock))
    getattr(fast.norm, frozen).stop_gradient = True
    step(stock, X), step(fast, X)
    gradients = [getattr(fast.norm, name).grad for name in (frozen, other)]
    assert_close(gradients, [None, getattr(stock.norm, other).grad])


def test_unfreezing_every_parameter_leaves_the_statistics_without_gradients():
    model = pe.accelerate(Block())
    for parameter in model.parameters():
        parameter.stop_gradient = False
    step(model, X)
    assert model.norm._mean.grad is None and model.norm._mean.numpy().all()


def test_one_layer_in_eval():
    model = randomised(Block())
    model.norm.eval()
    assert collections.Counter(check_twins(model, X)) == OPS


def test_no_grad_still_moves_the_statistics():
    @paddle.no_grad()
    def run(model, x):
        y = model(paddle.to_tensor(x))
        assert y.stop_gradient
        return [y, *model.state_dict().values()]

    check_twins(randomised(Block()), X, run)


def test_under_auto_cast_only_the_depthwise_op_is_ours(monkeypatch):
    """Injected, since on a CPU `auto_cast` switches itself off."""
    monkeypatch.setattr(_paddle, "amp_is_on", lambda: True)
    assert check_twins(randomised(Block()), X) == ["depthwise_conv2d"]


def test_a_second_backward_pass_needs_retain_graph():
    model = pe.accelerate(Block())
    for layer in (model.stem[0], model.stem, nn.Sequential(model.stem[0], model.swish)):
        x = paddle.to_tensor(X, stop_gradient=False)
        y = layer(x)
        y.backward(retain_graph=True)
        once = x.grad.numpy()
        y.backward()
        np.testing.assert_array_equal(x.grad, 2 * once)
        with pytest.raises(RuntimeError, match="retain_graph=True"):
            y.backward()


def test_same_bits_on_any_thread_count():
    model, results = randomised(Block()), set()
    for threads in (1, 2, 5):
        pe.set_num_threads(threads)
        outputs = step(pe.accelerate(copy.deepcopy(model)), normal(4, 3, 100, 90))
        results.add(b"".join(t.numpy().tobytes() for t in outputs if t is not None))
    assert len(results) == 1


def test_copies_are_accelerated_and_restore_undoes_it():
    model = pe.accelerate(Block())
    clone = pickle.loads(pickle.dumps(model)) if modes.PICKLES_LAYERS else copy.deepcopy(model)
    assert [type(layer) for layer in clone.sublayers()] == list(map(type, Block().sublayers()))
    for twin, expected in ((pe.restore(model), {}), (clone, OPS)):
        with recording() as names:
            step(twin, X)
        assert collections.Counter(names) == expected


def test_other_devices_stay_with_paddle(monkeypatch):
    """Injected."""
    monkeypatch.setattr(_paddle, "device_of", lambda x: "gpu")
    monkeypatch.setattr(_paddle, "is_dense_on_cpu", lambda x: False)
    with pytest.warns(UserWarning, match="nothing was taken.*not on the CPU"):
        assert check_twins(Block(), X) == []


def test_learns_digits_as_well_as_stock():
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images = paddle.to_tensor(np.float32(digits.images[order, None] / 16))
    labels = paddle.to_tensor(digits.target[order])

    def accuracy(model):
        rate = paddle.optimizer.lr.CosineAnnealingDecay(0.05, 4 * 26)
        optimizer = paddle.optimizer.Momentum(rate, parameters=model.parameters())
        for at in [*range(0, 1300, 50)] * 4:
            F.cross_entropy(model(images[at : at + 50]), labels[at : at + 50]).backward()
            optimizer.step()
            optimizer.clear_grad()
            rate.step()
        model.eval()
        return np.mean(model(images[1300:]).numpy().argmax(1) == labels[1300:].numpy())

    stock = nn.Sequential(Block(inputs=1), nn.Flatten(), nn.Linear(128, 10))
    ours, theirs = accuracy(pe.accelerate(copy.deepcopy(stock))), accuracy(stock)
    assert ours > 0.95 and abs(ours - theirs) < 0.01
