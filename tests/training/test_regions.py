"""Accelerated models under to_static.

Paddle 2.6 has no regions, and its own to_static gets frozen layers wrong, so it runs them eagerly.
"""

import copy

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F

import paddle_ext as pe
from tests.support import modes
from tests.support.seeds import seeds
from tests.training.graphs import RandomModel
from tests.training.twins import (
    Block,
    assert_close,
    normal,
    ops_in_graphs,
    randomised,
    recording,
    step,
)

X = normal(4, 3, 18, 21)
BOTH_MODES = pytest.mark.parametrize("full_graph", [True, False])


def converted(model, full_graph=True):
    return paddle.jit.to_static(model, full_graph=full_graph) if modes.HAS_PIR else model


def traced(model, full_graph=True):
    return converted(pe.accelerate(model), full_graph)


def check(stock, run, full_graph=True, tolerance=2e-5):
    """Returns the ops of the graphs that trained."""
    with ops_in_graphs() as types:
        results = run(traced(copy.deepcopy(stock), full_graph))
    assert_close(results, run(stock), tolerance)
    assert any("region" in name for name in types) == modes.HAS_PIR
    return types


def state(model):
    return [*(p.grad for p in model.parameters()), *model.state_dict().values()]


def check_random_model(seed):
    def run(prepare, dtype):
        paddle.seed(seed)
        model = prepare(randomised(RandomModel(seed)))
        x = paddle.to_tensor(normal(*model.shape), dtype, stop_gradient=seed % 3 == 0)
        leaves = [x, *model.parameters()]
        frozen = [leaf.stop_gradient for leaf in leaves]
        thaws = prepare is not traced or not modes.HAS_PIR
        for leaf in leaves if thaws else ():
            leaf.stop_gradient &= leaf.ndim == 1  # older Paddles fail on some frozen layers
        outputs = model(x)
        loss = sum((y * paddle.to_tensor(normal(*y.shape, seed=1), dtype)).sum() for y in outputs)
        if not loss.stop_gradient:
            loss.backward()
        gradients = [
            np.zeros(leaf.shape) if leaf.grad is None or (is_frozen and thaws) else leaf.grad
            for leaf, is_frozen in zip(leaves, frozen)
        ]
        return [
            [np.float64(t) for t in group]
            for group in ([*outputs, *model.state_dict().values()], gradients)
        ]

    with ops_in_graphs() as types:
        results = run(traced, "float32")
    exact = run(lambda model: model.to(dtype="float64") or model, "float64")
    for ours, stock, truths in zip(results, run(lambda model: model, "float32"), exact):
        noise = 2e-6 * max(map(np.linalg.norm, truths))  # some gradients cancel to 0
        for result, paddles, truth in zip(ours, stock, truths):
            allowed = 1e-4 * np.linalg.norm(truth) + 4 * np.linalg.norm(paddles - truth) + noise
            assert np.linalg.norm(result - truth) <= allowed < np.inf
    return types


@pytest.mark.parametrize("seed", seeds(30, 10))
def test_random_models_against_float64(seed):
    types = check_random_model(seed)
    assert not modes.HAS_PIR or sum(n for name, n in types.items() if "region" in name) == 1, types


@pytest.mark.parametrize(
    ("channels", "shape"), [(17, (5, 30, 27)), (40, (9, 7, 7)), (128, (3, 16, 12))]
)
def test_layers_wide_enough_for_every_kernel(channels, shape, isa):
    def part(taps, stride, groups):
        conv = nn.Conv2D(
            channels, channels, taps, stride, taps // 2, groups=groups, bias_attr=False
        )
        return conv, nn.BatchNorm2D(channels), nn.Swish()

    model = nn.Sequential(*part(3, 1, 1), *part(1, 1, 1), *part(5, 1, channels), *part(3, 2, 1))
    x = normal(shape[0], channels, *shape[1:])
    check(randomised(model), lambda each: step(each, x), tolerance=2e-4)


@BOTH_MODES
def test_several_passes_of_any_size_before_one_backward(full_graph):
    def run(model):
        outputs = [
            model(paddle.to_tensor(normal(n, 3, 18, side, seed=n)))
            for n, side in [(4, 21), (4, 21), (3, 21), (1, 30), (2, 9)]
        ]
        sum(y.square().mean() for y in outputs).backward()
        return [*outputs, *state(model)]

    check(randomised(Block()), run, full_graph)


@BOTH_MODES
def test_accelerating_after_to_static_has_run(full_graph):
    spec = [paddle.static.InputSpec([None, *X.shape[1:]])]
    model = paddle.jit.to_static(Block(), spec, full_graph=full_graph)
    model(paddle.to_tensor(X))
    with ops_in_graphs() as types:
        pe.accelerate(model)(paddle.to_tensor(X)).sum().backward()
    assert types["region_23_1"] == modes.HAS_PIR


def test_an_open_batch_size():
    stock, spec = randomised(Block()), [paddle.static.InputSpec([None, 3, None, None])]
    fast = paddle.jit.to_static(pe.accelerate(copy.deepcopy(stock)), spec, full_graph=True)
    for x in (X, X[:1, :, :11]):
        assert_close(step(fast, x)[2:], step(stock, x)[2:], 1e-4)


@BOTH_MODES
def test_accumulation(full_graph):
    def run(model):
        for x in (X, -X):
            model(paddle.to_tensor(x)).square().mean().backward()
        return state(model)

    check(randomised(Block()), run, full_graph)


def test_a_second_backward_pass_works_or_fails_as_paddles_does():
    def twice(model):
        loss = model(paddle.to_tensor(X)).square().mean()
        loss.backward(retain_graph=True), loss.backward()
        return state(model)

    stock = randomised(Block())
    fast = traced(copy.deepcopy(stock))
    try:
        expected = twice(converted(stock))
    except RuntimeError:
        with pytest.raises(ValueError, match="even under retain_graph=True"):
            twice(fast)
    else:
        assert_close(twice(fast), expected)


@BOTH_MODES
def test_weights_are_read_afresh_at_each_step(full_graph):
    """By an optimiser, and by an average of the weights that is swapped in."""

    def run(model):
        optimizer, losses = paddle.optimizer.Momentum(0.05, parameters=model.parameters()), []
        average = {name: value.numpy() for name, value in model.state_dict().items()}
        for turn in range(4):
            losses.append(model(paddle.to_tensor(X)).square().mean())
            losses[-1].backward(), optimizer.step(), optimizer.clear_grad()
            average = {
                name: (average[name] + value.numpy()) / 2
                for name, value in model.state_dict().items()
            }
            if turn == 2:
                model.set_state_dict(average)
        return [*losses, *model.state_dict().values()]

    check(randomised(Block()), run, full_graph, 1e-4)


@pytest.mark.parametrize("part", ["stem", "norm.", "expand", "project", "gate"])
def test_frozen_layers_and_norms(part):
    model = randomised(Block())
    model.norm_and_act.eval()
    for name, parameter in model.named_parameters():
        parameter.stop_gradient |= name.startswith(part)

    def run(model):
        model(paddle.to_tensor(X)).square().mean().backward()
        return state(model)

    check(model, run)


class Awkward(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv2D(3, 4, 1)
        self.teacher, self.second, self.judge = (nn.Conv2D(4, 4, 1) for _ in range(3))
        self.unread, self.head = (
            nn.BatchNorm2D(4),
            nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1D(5)),
        )

    def forward(self, x):
        x = self.first(x)
        F.relu(self.unread(x))
        with paddle.no_grad():
            target = self.teacher(x)
        cut = F.leaky_relu(x - x.detach()) + x.detach()  # also meets the corner exactly
        changed = self.second(x.cumsum(3) / 9) * (self.judge(x) > 0).astype("float32")
        return self.head((x * cut + target * changed).mean([2, 3]))


def test_stopped_gradients_unread_norms_and_ops_without_a_rule():
    stock = randomised(Awkward())
    stock(paddle.to_tensor(X))  # BatchNorm1D sets an attribute in its first call
    with ops_in_graphs() as types:
        results = step(traced(copy.deepcopy(stock)), X)
    assert_close(results, step(stock, X), 2e-4)
    assert not modes.HAS_PIR or (types["cumsum"], types["batch_norm_"], types["conv2d"]) == (
        1,
        0,
        0,
    )


class Around(nn.Layer):
    """Any code around a layer, with a learnt number."""

    def __init__(self, function):
        super().__init__()
        self.function, self.conv = function, nn.Conv2D(3, 3, 3, padding=1)
        self.number = self.create_parameter([], default_initializer=nn.initializer.Constant(2))

    def forward(self, x):
        return self.function(self, x)


def thawed_after_detach(model, x):
    y = model.conv(x).detach()
    y.stop_gradient = False
    return model.conv(y) * x


@pytest.mark.parametrize(
    "function",
    [
        lambda model, x: model.conv(x) * model.number,
        lambda model, x: model.conv(x / x.abs().max()),
        lambda model, x: paddle.clip(model.conv(x * 0), 0, 1) + x,
        thawed_after_detach,
    ],
    ids=["a learnt number", "a computed number", "clip at its bound", "thawed after detach"],
)
def test_corners_of_autograd(function):
    stock = Around(function)
    assert_close(step(traced(copy.deepcopy(stock)), X), step(stock, X))


@pytest.mark.skipif(not paddle.__version__ >= "3.3", reason="earlier Paddles refuse an empty batch")
@pytest.mark.parametrize("kind", [nn.Conv2D, nn.Conv2DTranspose])
def test_an_empty_batch(kind):
    model = traced(nn.Sequential(kind(3, 2, 3), nn.Tanh()))
    model(paddle.ones([0, 3, 5, 5])).sum().backward()
    assert not model[0].weight.grad.numpy().any()


class Encoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(24, 3, 40, 0.3, "gelu"), 2)

    def forward(self, x):
        return self.layers(x, (x[:, None, None, :, 0] > 1).astype("float32") * -1e4)


def seeded_step(model):
    paddle.seed(7)
    return [*step(model, normal(3, 11, 24)), paddle.rand([4])]


def test_dropout_draws_paddles_masks():
    assert not check(Encoder(), seeded_step)["dropout"]


def test_a_transformer_in_dygraph():
    stock = Encoder()
    fast = pe.accelerate(copy.deepcopy(stock))
    with recording() as names:
        assert_close(seeded_step(fast), seeded_step(stock))
    assert names.count("linear_bias") == 12
    fast.eval(), stock.eval()
    assert_close(seeded_step(fast), seeded_step(stock))


def check_same_bits_on_any_thread_count(model, x):
    results = set()
    for threads in (1, 2, 5):
        pe.set_num_threads(threads)
        outputs = step(traced(copy.deepcopy(model)), x)
        results.add(b"".join(t.numpy().tobytes() for t in outputs if t is not None))
    assert len(results) == 1


def test_same_bits_on_any_thread_count():
    check_same_bits_on_any_thread_count(randomised(Block()), normal(6, 3, 100, 90))


def test_a_checkpoint_needs_no_paddle_ext(tmp_path):
    model = traced(Block())
    step(model, X)
    paddle.save(model.state_dict(), str(tmp_path / "weights"))
    assert b"paddle_ext" not in (tmp_path / "weights").read_bytes()
    assert Block().set_state_dict(paddle.load(str(tmp_path / "weights"))) == ([], [])
