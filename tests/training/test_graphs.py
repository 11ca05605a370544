import collections
import copy

import numpy as np
import paddle
import pytest
from paddle import nn

import paddle_ext as pe
from paddle_ext import _paddle
from tests.support import modes
from tests.training.twins import Block, assert_close, normal, ops_in_graphs, randomised, step

X = normal(4, 3, 18, 21)


def our_ops(program):
    types = (node.type for block in _paddle.read_graph(program).blocks for node in block)
    return collections.Counter(t.partition("paddle_ext_")[2] for t in types if "paddle_ext_" in t)


@pytest.fixture
def swapped():
    with ops_in_graphs() as types:
        yield types


@pytest.mark.parametrize("full_graph", [True, False])
def test_to_static_trains_on_our_ops(full_graph, swapped):
    stock = randomised(Block())
    fast = paddle.jit.to_static(pe.accelerate(copy.deepcopy(stock)), full_graph=full_graph)
    for _ in range(2):
        assert_close(step(fast, X), step(stock, X))
    if modes.HAS_PIR:
        assert set(swapped) - {"data", "parameter", "shadow_output", "share_data_"} == {
            "region_23_1"
        }
    stock.eval(), fast.eval()
    assert_close([fast(paddle.to_tensor(X))], [stock(paddle.to_tensor(X))])


def test_other_models_graphs_are_left(swapped):
    _bystander = pe.accelerate(Block())
    step(paddle.jit.to_static(pe.restore(pe.accelerate(Block())), full_graph=True), X)
    assert not swapped


class Shared(nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv, self.twice, self.once = (
            nn.Conv2D(3, 4, 1, bias_attr=False),
            nn.BatchNorm2D(4),
            nn.BatchNorm2D(4),
        )

    def forward(self, x):
        u = self.once(self.twice(self.twice(self.conv(x)).exp()))
        return paddle.nn.functional.relu6(u) + u


def test_a_norm_used_twice_and_an_output_read_twice():
    stock = randomised(Shared())
    fast = paddle.jit.to_static(pe.accelerate(copy.deepcopy(stock)), full_graph=True)
    stock = paddle.jit.to_static(stock, full_graph=True)
    assert_close(step(fast, X), step(stock, X), 2e-4)


class Penalised(nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2D(3, 4, 1, bias_attr=False)

    def forward(self, x):
        return paddle.grad(self.conv(x).tanh(), x, create_graph=True)[0]


def test_second_derivatives_under_to_static():
    stock = Penalised()
    fast = pe.accelerate(copy.deepcopy(stock))
    assert_close(*(step(paddle.jit.to_static(m, full_graph=True), X) for m in (fast, stock)))


@pytest.mark.parametrize("trained_first", [False, True])
def test_an_exported_model_gets_no_new_op_types(tmp_path, trained_first):
    model, spec = pe.accelerate(randomised(Block())), [paddle.static.InputSpec([None, 3, 18, 21])]
    if trained_first:
        step(paddle.jit.to_static(model, spec, full_graph=True), X)
    with pytest.warns(UserWarning, match="holds an op of paddle_ext") as caught:
        paddle.jit.save(model, str(tmp_path / "model"), spec)
    assert sum("paddle_ext" in str(warning.message) for warning in caught) == 1
    graph = (tmp_path / ("model.json" if modes.HAS_PIR else "model.pdmodel")).read_bytes()
    assert graph.count(b"paddle_ext_") == graph.count(b"paddle_ext_depthwise_conv2d") > 0
    model.eval()
    assert_close(modes.predict(tmp_path / "model", X), [model(paddle.to_tensor(X))], 1e-4)


def train_program(mode, accelerate):
    paddle.seed(0)
    with modes.program(mode) as (main, startup):
        model, kept = Block(), []
        model.norm.register_forward_post_hook(lambda layer, x, u: kept.append(u))
        loss = paddle.mean(paddle.pow(model(paddle.static.data("x", [None, 3, 18, 21])), 2))
        assert set(our_ops(accelerate(main.clone()))) <= {"depthwise_conv2d"}
        _, gradients = paddle.optimizer.SGD(0.1).minimize(loss)
        executor = paddle.static.Executor()
        executor.run(startup)
        fetch = [loss, *kept, model.norm._mean, model.norm._variance, *(g for _, g in gradients)]
        accelerate(accelerate(main))
        results = [executor.run(main, {"x": X}, fetch) for _ in range(2)]
        return [np.array(result) for result in results[-1]], our_ops(main)


@pytest.mark.parametrize("name", ["hardswish", "swish", "silu", "relu6", "hardsigmoid"])
def test_an_activation_of_an_activation(name):
    function = getattr(nn.functional, name)
    with modes.program(modes.DEFAULT_IR) as (main, _):
        x = paddle.static.data("x", X.shape)
        x.stop_gradient = False
        fetch = paddle.static.gradients(function(function(x)).sum(), x)
        expected = paddle.static.Executor().run(main, {"x": X}, fetch)
        assert_close(paddle.static.Executor().run(pe.accelerate(main), {"x": X}, fetch), expected)


def test_a_program_with_its_backward_pass():
    expected, _ = train_program(modes.DEFAULT_IR, lambda program: program)
    results, types = train_program(modes.DEFAULT_IR, pe.accelerate)
    assert_close(results, expected)
    forward = {"conv2d": 4, "depthwise_conv2d": 1, "batch_norm": 4, "activation": 2, "clamp": 3}
    if not modes.HAS_PIR:
        forward = {"conv2d": 4, "depthwise_conv2d": 1}
    assert types == {**forward, **{f"{name}_grad": count for name, count in forward.items()}}
