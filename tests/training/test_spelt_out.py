"""Attention and norms that a model spells out, and layers that only look like them."""

import copy

import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F

import paddle_ext as pe
from tests.support import modes
from tests.training.twins import assert_close, check_twins, normal, step

X = normal(3, 7, 12)


class Attention(nn.Layer):
    def __init__(self, twist=None):
        super().__init__()
        self.num_heads, self.scale, self.twist = 3, 0.4, twist
        self.qkv, self.attn_drop = nn.Linear(12, 36), nn.Dropout(0.3)
        self.proj, self.proj_drop = nn.Linear(12, 12), nn.Dropout(0.2)

    def forward(self, x):
        split = self.qkv(x).reshape([0, 0, 3, self.num_heads, -1]).transpose([2, 0, 3, 1, 4])
        query, key, value = split[0], split[1], split[2]
        if self.twist == "swaps":
            query, key = key, query
        if self.twist == "detaches":
            key = key.detach()
        weights = F.softmax(paddle.matmul(query, key, transpose_y=True) * self.scale)
        if self.twist == "remembers":
            self.last = weights
        if self.twist == "differs in eval" and not self.training:
            weights = weights * 2
        if self.twist != "skips dropout":
            weights = self.attn_drop(weights)
        mixed = paddle.matmul(weights, value).transpose([0, 2, 1, 3]).reshape([0, 0, 12])
        y = self.proj_drop(self.proj(mixed))
        return y + x if self.twist == "adds its input" else y


def seeded_step(model, x):
    paddle.seed(7)
    return step(model, x)


def is_taken(layer):
    step(pe.accelerate(copy.deepcopy(layer)), X)  # the first call tries the layer's own code
    return "region_1_1" in check_twins(layer, X, seeded_step)


@pytest.mark.parametrize("mode", ["train", "eval"])
def test_it_is_taken(mode):
    layer = Attention()
    getattr(layer, mode)()
    assert is_taken(layer)


@pytest.mark.parametrize(
    "twist",
    ["swaps", "detaches", "remembers", "differs in eval", "skips dropout", "adds its input"],
)
def test_a_look_alike_runs_its_own_code(twist):
    assert not is_taken(Attention(twist))


def test_a_hook_still_sees_the_weights():
    layer, seen = Attention(), []
    layer.attn_drop.register_forward_post_hook(lambda layer, x, y: seen.append(y.shape))
    assert not is_taken(layer)
    assert seen == [[3, 3, 7, 7]] * 3


def test_a_setting_that_changes_later_counts():
    stock = Attention()
    fast = copy.deepcopy(pe.accelerate(copy.deepcopy(stock)))
    for name, value in [("scale", 0.4), ("scale", 2), ("num_heads", 2), ("twist", "swaps")]:
        setattr(stock, name, value), setattr(fast, name, value)
        assert_close(seeded_step(fast, X), seeded_step(stock, X))


def check_traced_and_exported(layer, x, full_graph, folder):
    stock = nn.Sequential(layer)
    fast = pe.accelerate(copy.deepcopy(stock))
    traced = paddle.jit.to_static(copy.deepcopy(fast), full_graph=full_graph)
    assert_close(step(traced, x), step(stock, x))
    paddle.jit.save(fast, str(folder / "model"), [paddle.static.InputSpec([None, *x.shape[1:]])])
    assert_close(modes.predict(folder / "model", x), [stock(paddle.to_tensor(x))])


@pytest.mark.parametrize("full_graph", [True, False])
def test_under_to_static(full_graph, tmp_path):
    layer = Attention()
    layer.attn_drop.p = layer.proj_drop.p = 0.0
    check_traced_and_exported(layer, X, full_graph, tmp_path)


IMAGES = 3 * normal(2, 6, 4, 5) + 1


class PixelNorm(nn.Layer):
    def __init__(self, twist=None, channels=6):
        super().__init__()
        self.weight, self.bias = (self.create_parameter([channels]) for _ in range(2))
        self.eps, self.twist = 1e-6, twist

    def forward(self, x):
        if self.twist == "guesses the layout" and x.shape[-1] == len(self.weight):
            return F.layer_norm(x, x.shape[-1:], self.weight, self.bias, self.eps)
        axes = [1, 2, 3] if self.twist == "takes whole images" else [1]
        centred = x - x.mean(axes, keepdim=True)
        variance = (centred * centred).mean(axes, keepdim=True)
        if self.twist == "is unbiased":
            variance = variance * len(self.weight) / (len(self.weight) - 1)
        deviation = (variance + self.eps * (self.twist != "adds epsilon last")).sqrt()
        deviation = deviation + self.eps * (self.twist == "adds epsilon last")
        weight = self.weight.detach() if self.twist == "detaches" else self.weight
        return centred / deviation * weight[:, None, None] + self.bias[:, None, None]


def is_norm_taken(layer, x=IMAGES):
    model = nn.Sequential(layer, nn.Silu())
    step(pe.accelerate(copy.deepcopy(model)), x)
    return "batch_norm" in check_twins(model, x)


@pytest.mark.parametrize("x", [IMAGES, IMAGES * 1e-3, IMAGES[:1, :, :1, :1], normal(1, 6, 6, 6)])
def test_a_norm_of_each_pixel_is_taken(x):
    assert is_norm_taken(PixelNorm(), x)


def test_a_norm_of_one_channel_gives_its_bias():
    check_twins(PixelNorm(channels=1), normal(2, 1, 3, 4))


@pytest.mark.parametrize("twist", ["takes whole images", "adds epsilon last", "detaches"])
def test_another_norm_runs_its_own_code(twist):
    assert not is_norm_taken(PixelNorm(twist))


def test_a_norm_that_differs_in_its_last_digits_runs_its_own_code():
    assert not is_norm_taken(PixelNorm("is unbiased", 4096), normal(1, 4096, 1, 2))


def test_a_norm_that_guesses_the_layout_is_taken_only_where_it_guesses_nchw():
    assert is_norm_taken(PixelNorm("guesses the layout"))
    assert not is_norm_taken(PixelNorm("guesses the layout"), normal(2, 6, 4, 6))


def test_a_norm_keeps_its_second_derivative():
    def penalised(model, x):
        x = paddle.to_tensor(x, stop_gradient=False)
        (slope,) = paddle.grad(model(x).tanh().sum(), x, create_graph=True)
        return paddle.grad(slope.square().sum(), [x, *model.parameters()])

    assert "batch_norm" in check_twins(PixelNorm(), IMAGES, penalised, 1e-4)


@pytest.mark.parametrize("full_graph", [True, False])
def test_a_norm_under_to_static(full_graph, tmp_path):
    check_traced_and_exported(PixelNorm(), IMAGES, full_graph, tmp_path)
    assert not any(b"paddle_ext_batch_norm" in path.read_bytes() for path in tmp_path.iterdir())
