"""In dygraph, ops are taken however an accelerated model calls them."""

import copy
import threading

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F

import paddle_ext as pe
from tests.training.twins import assert_close, check_twins, normal, recording, step

X = normal(4, 8, 16, 18)  # just large enough for every op to be taken
X[0, :, 0, :2] = 0  # ties, and the bends of activations


def tensor(*shape):
    return paddle.to_tensor(normal(*shape, seed=2))


class Calls(nn.Layer):
    def __init__(self, function, *shapes):
        super().__init__()
        self.function = function
        self.weights = nn.ParameterList(
            self.create_parameter(shape, default_initializer=nn.initializer.Normal(0.2, 0.4))
            for shape in shapes
        )

    def forward(self, x):
        return self.function(x, *self.weights)


def channels_last(x):
    return x.reshape([4, 16, 18, 8])


# A function of x and of weights, and their shapes.
OPS = {
    "conv2d": (lambda x, w, b: F.conv2d(x, w, b, 2, 1), [6, 8, 3, 3], [6]),
    "conv2d, channels last": (
        lambda x, w: F.conv2d(channels_last(x), w, padding=1, data_format="NHWC"),
        [6, 8, 3, 3],
    ),
    "depthwise": (lambda x, w: F.conv2d(x, w * 2, groups=8), [8, 1, 3, 3]),
    "conv1d": (lambda x, w: F.conv1d(x.flatten(2), w, padding=2), [5, 8, 3]),
    "transposed": (lambda x, w: F.conv2d_transpose(x, w, stride=2), [8, 5, 2, 2]),
    "linear": (F.linear, [18, 7], [7]),
    "matmul": (lambda x: paddle.matmul(x=x, y=x, transpose_y=True),),
    "tensor.matmul": (lambda x, w: paddle.tensor.matmul(x, w), [4, 8, 18, 5]),
    "@": (lambda x, w: x @ w, [18, 5]),
    "tied weights": (lambda x, w: x.matmul(w, transpose_y=True), [5, 18]),
    "bmm": (lambda x, w: paddle.bmm(x.flatten(0, 1), w), [32, 18, 3]),
    "einsum": (lambda x: paddle.einsum("bhqd,bhkd->bhqk", x, x),),
    "softmax": (lambda x: F.softmax(x, 1),),
    "log_softmax": (F.log_softmax,),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, [18], w, b), [18], [18]),
    "layer_norm of planes": (lambda x: F.layer_norm(x, [16, 18]),),
    "instance_norm": (lambda x, w, b: F.instance_norm(x, weight=w, bias=b), [8], [8]),
    **{
        name: (getattr(F, name),)
        for name in [
            "relu",
            "relu6",
            "hardswish",
            "silu",
            "sigmoid",
            "tanh",
            "gelu",
            "leaky_relu",
            "elu",
            "mish",
            "softplus",
        ]
    },
    "approximate gelu": (lambda x: F.gelu(x, True),),
    "prelu": (F.prelu, [8]),
    "+": (lambda x, w: x + w, [8, 1, 1]),
    "-": (lambda x, w: w - x, [18]),
    "*": (lambda x, w: paddle.multiply(x, w), [4, 8, 1, 1]),
    "/": (lambda x, w: x / (2 + w * w), [16, 1]),
    "an outer sum": (lambda x, w: x.flatten()[:100].unsqueeze(1) + w, [100]),
    "pow": (lambda x: x.pow(2) + (x * x + 1) ** 0.3,),
    "log": (lambda x: (x * x + 1).log(),),
    "maximum": (lambda x: paddle.maximum(x, paddle.zeros([1])),),
    "minimum": (lambda x: paddle.minimum(x.round(), x.flip(0).round() * 0 + x * 0),),
    "max": (lambda x: x.max(1),),
    "min": (lambda x: paddle.min(x, [2, 3], keepdim=True),),
    "sum": (lambda x: x.sum(axis=[0, 2]),),
    "mean": (lambda x: x.mean(),),
    "max_pool2d": (lambda x: F.max_pool2d(x, 3, 2, 1),),
    "avg_pool2d": (lambda x: F.avg_pool2d(x, 2),),
    "adaptive_avg_pool2d": (lambda x: F.adaptive_avg_pool2d(x, 1),),
    "bilinear": (lambda x: F.interpolate(x, [20, 31], mode="bilinear"),),
    "nearest": (lambda x: F.interpolate(x, scale_factor=2),),
    "grid_sample": (lambda x, w: F.grid_sample(x, w * 2, align_corners=False), [4, 9, 7, 2]),
    "grid_sample at the corners": (lambda x, w: F.grid_sample(x, w * 2), [4, 9, 7, 2]),
    "pad": (lambda x: F.pad(x, [1, 0, 2, 1]),),
    "concat": (lambda x, w: paddle.concat([x, tensor(4, 2, 16, 18), w, x], 1), [4, 1, 16, 18]),
    "stack": (lambda x: paddle.stack([x, x * x], -1),),
    "dropout": (lambda x: F.dropout(x, 0.3) * paddle.rand([1]),),
    "transpose": (lambda x: x.transpose([0, 2, 3, 1]).reshape([4, -1]),),
    "slices": (lambda x: x.transpose([1, 0, 3, 2])[1:, ..., None, ::3][2],),
    "unbind": (lambda x: paddle.add(*x.unbind(0)[1:3]),),
}


def seeded(run):
    def run_seeded(model, x):
        paddle.seed(3)
        return run(model, x)

    return run_seeded


@pytest.mark.parametrize("name", OPS)
def test_each_op_is_taken_and_agrees(name):
    assert check_twins(Calls(*OPS[name]), X, seeded(step))


def test_group_norm():
    assert check_twins(nn.GroupNorm(2, 8), X)


@pytest.mark.parametrize("name", OPS)
def test_second_derivatives_work_wherever_paddles_do(name):
    @seeded
    def penalised(model, x):
        x = paddle.to_tensor(x, stop_gradient=False)
        sources = [x, *model.parameters()]
        gradients = paddle.grad(paddle.sin(model(x)).sum(), sources, create_graph=True)
        sum((g * tensor(*g.shape)).sum() for g in gradients).backward()
        return [np.zeros(each.shape) if each.grad is None else each.grad for each in sources]

    stock = Calls(*OPS[name])
    fast = pe.accelerate(copy.deepcopy(stock))
    try:
        expected = penalised(stock, X)
    except (RuntimeError, SystemError, ValueError):
        expected = None
    # Before Paddle 3.3, some of its own have the wrong shape.
    if expected and all(
        list(a.shape) == list(b.shape) for a, b in zip(expected, (X, *stock.parameters()))
    ):
        assert_close(penalised(fast, X), expected, 2e-4)
    else:  # ours may have them all the same, and must then be the slope of its first ones
        check_by_differences(fast)


def check_by_differences(model):
    x, direction = normal(*X.shape, seed=5), tensor(*X.shape)

    def slope(shift):
        moved = paddle.to_tensor(x + shift * direction.numpy(), stop_gradient=False)
        paddle.seed(3)
        return moved, paddle.grad(paddle.sin(model(moved)).sum(), moved, create_graph=True)[0]

    try:
        moved, first = slope(0)
        (second,) = paddle.grad((first * direction).sum(), moved)
    except (RuntimeError, ValueError) as error:
        assert "second derivatives are not available" in str(error) or "grad" in str(error)
        return
    expected = ((slope(1e-3)[1] - slope(-1e-3)[1]) / 2e-3).numpy()
    assert np.median(np.abs(second.numpy() - expected)) <= 0.01 * np.abs(expected).mean()


@pytest.mark.parametrize(
    "function",
    [
        lambda u: u + u.flip(0),
        lambda u: u.mean(1, keepdim=True),
        lambda u: F.interpolate(F.interpolate(u, scale_factor=2), scale_factor=0.5),
        lambda u: paddle.concat([u, u])[:4],
        F.softmax,
        F.sigmoid,
    ],
)
def test_an_input_that_paddle_would_not_keep_may_be_changed(function):
    def changes_it(x):
        y = function(u := 4 * x)
        return y * u.add_(x)

    assert check_twins(Calls(changes_it), X)


def test_changing_an_input_that_is_kept_is_an_error():
    def changes_it(x):
        y = F.gelu(u := 4 * x)
        u.add_(x)
        return y

    with pytest.raises((RuntimeError, ValueError, SystemError), match="inplace"):
        step(pe.accelerate(Calls(changes_it)), X)


@pytest.mark.parametrize(
    "view",
    [
        lambda u: u[1:, 2],
        lambda u: u.transpose([0, 2, 3, 1]),
        lambda u: u.transpose([0, 2, 3, 1]).flatten(1, 2),
        lambda u: u.transpose([0, 2, 1, 3]).reshape([4, 16, -1]),
        lambda u: u.unbind(0)[1],
    ],
)
def test_a_view_shares_memory_exactly_when_paddles_does(view):
    def writes(x):
        part = view(u := x * 2)
        with paddle.no_grad():
            u[:] = 1.0
        return part.detach().clone()

    x = paddle.to_tensor(X, stop_gradient=False)
    np.testing.assert_array_equal(pe.accelerate(Calls(writes))(x), writes(x))


class LoRALinear(nn.Linear):
    def __init__(self):
        super().__init__(18, 18)
        self.down, self.up = self.create_parameter([18, 4]), self.create_parameter([4, 18])
        self.weight.stop_gradient = self.bias.stop_gradient = True

    def forward(self, x):
        return F.linear(x=x, weight=self.weight, bias=self.bias) + x @ self.down @ self.up * 0.5


class Attention(nn.Layer):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(18, 54), LoRALinear()

    def forward(self, x):
        qkv = self.qkv(x.flatten(1, 2)).reshape([0, 0, 3, 2, 9]).transpose([2, 0, 3, 1, 4])
        weights = F.softmax(qkv[0].matmul(qkv[1].transpose([0, 1, 3, 2])) * 0.3)
        return self.out((weights @ qkv[2]).transpose([0, 2, 1, 3]).flatten(2))


def test_lora_and_spelt_out_attention_leave_paddle_no_product():
    stock = Attention()
    check_twins(copy.deepcopy(stock), X)

    def left(model):
        return {each.op for each in pe.profile(lambda: step(model, X)).left}

    heavy = {"matmul_grad", "softmax", "softmax_grad"}
    assert heavy <= left(stock) and not heavy & left(pe.accelerate(stock))


def test_a_layer_that_is_added_later_is_taken_too():
    model = pe.accelerate(nn.Sequential(nn.Linear(18, 18)))
    model.add_sublayer("later", LoRALinear())
    with recording() as names:
        step(model, X)
    assert names.count("linear_bias") == 2


def test_other_models_threads_and_loose_calls_stay_with_paddle():
    other, x = Attention(), paddle.to_tensor(X, stop_gradient=False)

    def starts_a_thread(_):
        (thread := threading.Thread(target=other, args=[x])).start()
        thread.join()
        raise KeyError

    with recording() as names:
        with pytest.raises(KeyError):
            pe.accelerate(Calls(starts_a_thread))(x)
        other(x), F.softmax(x)
    assert not names


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + tensor(5),
        lambda x: x @ tensor(4, 8, 5, 3),
        lambda x: paddle.bmm(x[0], tensor(1, 18, 3)),
        lambda x: F.softmax(x, 7),
        lambda x: x.sum(-9),
        lambda x: paddle.concat([x, x[:, :, 1:]], 1),
        lambda x: x.transpose([0, 1, 1, 2]),
        lambda x: x[9],
        lambda x: F.max_pool2d(x, 40),
        lambda x: F.linear(x, tensor(5, 3)),
    ],
)
def test_a_mistake_gets_paddles_own_error(function):
    def outcome(model):
        try:
            return model(paddle.to_tensor(X, stop_gradient=False)).shape
        except Exception as error:
            return type(error), str(error)[-200:]

    assert outcome(pe.accelerate(Calls(function))) == outcome(Calls(function))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + 2,
        lambda x: 2 / (x * x + 1),
        lambda x: x.sum(1, "float64"),
        lambda x: x[paddle.to_tensor([0, 2])],
        lambda x: x[:, [1, 2]],
        lambda x: x[::-1] + x,
        lambda x: x.transpose([0, 2, 1, 3]) * 3,
        lambda x: x.transpose([0, 2, 1, 3]).astype("float64"),
        lambda x: x.transpose([0, 2, 1, 3]).contiguous(),
        lambda x: F.pad(x, [1, 1, 1, 1], "reflect"),
        lambda x: F.interpolate(x, paddle.to_tensor([20, 31], "int32")),
        lambda x: F.dropout(x, 0.3, training=False),
    ],
)
def test_other_forms_of_a_call_keep_their_results(function):
    check_twins(Calls(function), X)
