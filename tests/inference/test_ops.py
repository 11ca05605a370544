"""Ops beyond the random graphs'. Each case is one region, between ops that stay with Paddle."""

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F

import paddle_ext as pe
from tests.inference.graphs import RandomGraph
from tests.inference.support import (
    assert_agree,
    both,
    export,
    noise,
    optimised,
    plain_predictor,
    steps,
    with_statistics,
)
from tests.support import modes, process

SHAPES = [(2, 6, 5, 7), (3, 6, 9, 4)]


def weight(*shape):
    return RandomGraph(0).weight(*shape)


def labels(x):
    return x.argmax(1)


def size(x, axis):
    return paddle.shape(x)[axis]


def sampled(x):
    grid = x[:, :2].transpose([0, 2, 3, 1]) * 0.9
    return [
        F.grid_sample(x, grid, mode, outside, aligned)
        for mode in ("bilinear", "nearest")
        for outside in ("zeros", "border", "reflection")
        for aligned in (False, True)
    ]


def recurrent(kind, **options):
    return lambda x: paddle.utils.flatten(kind(6, 11, **options)(x.mean(3).transpose([0, 2, 1])))


def with_lengths(kind):
    def function(x):
        layer, lengths = kind(6, 11, 2, "bidirectional"), labels(x)[:, 0, 0] % 5 + 1
        return paddle.utils.flatten(layer(x.mean(3).transpose([0, 2, 1]), None, lengths))

    return function


def volume(x):
    return paddle.stack([x, x.exp() / 9, -x, x * x], 1)


CASES = {
    "grid_sample": sampled,
    "lstm": recurrent(nn.LSTM, num_layers=2, direction="bidirectional"),
    "gru": recurrent(nn.GRU, num_layers=2, direction="bidirectional"),
    "time-major gru": recurrent(nn.GRU, time_major=True),
    "argmax": lambda x: [labels(x), x.argmin(3, True, "int32"), x.argmax(), F.relu(x).argmax(2)],
    "topk": lambda x: [*x.topk(3, 1), *x.topk(size(x, 3) - 1, largest=False)],
    "gather": lambda x: [
        paddle.gather(x, labels(x).flatten(), 1),
        paddle.index_select(labels(x), paddle.to_tensor([3, 0, 3]), 2),
        paddle.take_along_axis(x, x.topk(2, 2)[1], 2),
        paddle.take_along_axis(x, x.argmax(1, True)[:, :, :1, :2], 1, broadcast=False),
        paddle.index_sample(x[:, :, 0, 0], labels(x)[:, 0]),
        paddle.gather_nd(x, paddle.stack([labels(x) % 2, labels(x)], -1)),
    ],
    "embedding": lambda x: [F.embedding(labels(x), weight(6, 9), 2), F.one_hot(labels(x), 8)],
    "comparisons": lambda x: [
        x > 0,
        x >= x.abs(),
        x < 1,
        labels(x) <= 2,
        labels(x) == 3,
        labels(x) != 3,
    ],
    "booleans": lambda x: [
        (x > 0) & (x < 1),
        (x > 1) | ~(x > -1),
        paddle.logical_xor(x > 0, x < 1),
        (x > 2).any(1),
        (x > -3).all([2, 3]),
    ],
    "integers": lambda x: [
        labels(x) * 3 - 7,
        (labels(x) - 3) % 4,
        labels(x).cumsum(1),
        (x > 0).sum([1, 3]),
        labels(x).clip(1, 3),
        ~labels(x),
    ],
    "casts": lambda x: [
        (x * 9).astype("int32"),
        labels(x).astype("float32"),
        F.relu(x).astype("bool"),
        (x > 0).astype("int64"),
    ],
    "where": lambda x: [
        paddle.where(x > 0, x, x.exp()),
        paddle.where(labels(x) > 2, labels(x), labels(-x)),
        paddle.triu(x, 1),
        paddle.tril(x),
    ],
    "fills": lambda x: [
        x + paddle.arange(size(x, 3), dtype="float32"),
        paddle.arange(1, size(x, 2), 2),
        paddle.full_like(x, 2.5),
        paddle.ones_like(labels(x)),
        paddle.zeros([size(x, 0), 3], "int32"),
        x / size(x, 2).astype("float32"),
    ],
    "anchors": lambda x: [
        x[0, 0, :3, :4]
        + paddle.sin(paddle.meshgrid(paddle.arange(3.0), paddle.linspace(0, 1, 4))[1]),
        *paddle.meshgrid(paddle.arange(size(x, 2)), paddle.arange(size(x, 3))),
    ],
    "moves": lambda x: [
        paddle.tile(x, [2, 1, 3]),
        paddle.expand_as(x[:, :1], x),
        x.flip([1, 3]),
        x.detach() * 2,
    ],
    "norms": lambda x: [
        F.instance_norm(x + 100, weight=weight(6), bias=weight(6)),
        nn.GroupNorm(2, 6)(x * x),
        nn.GroupNorm(3, 6, data_format="NHWC")(x.transpose([0, 2, 3, 1])),
        *(paddle.linalg.norm(x, order, 1) for order in (1, 2, 3, np.inf)),
        F.normalize(x),
    ],
    "activations": lambda x: [
        F.elu(x * 9, 0.7),
        F.softplus(x * 20),
        F.softplus(x, 3, 2),
        x.reciprocal(),
    ],
    "einsum": lambda x: [
        paddle.einsum("bchw,bdhw->bdc", x, x.exp()),
        paddle.einsum("bchw,ce->wbeh", x, weight(6, 5)),
    ],
    "roundings": lambda x: [
        f(y)
        for f in (paddle.floor, paddle.ceil, paddle.trunc, paddle.round, paddle.sign)
        for y in (x * 3, labels(x).astype("float32") - 2.5, x * 1e7)
    ],
    "plain functions": lambda x: [
        *(getattr(paddle, f)(x / 5) for f in ("sin", "cos", "tan", "asin", "acos", "atan", "sinh")),
        *(getattr(paddle, f)(x / 5) for f in ("cosh", "asinh", "atanh", "log1p", "expm1")),
        *(getattr(paddle, f)(x + 6) for f in ("acosh", "log2", "log10")),
    ],
    "plain operators": lambda x: [
        paddle.atan2(x, x.flip(1)),
        (x + 5) ** x.flip(2),
        paddle.remainder(labels(x).astype("float32") - 2.25, paddle.full([], -2.0)),
        paddle.isinf(1 / F.relu(x)),
        paddle.isfinite(x.log()),
        x.prod(1),
        x.amax([1, 2]),
        paddle.logsumexp(x * 50, 2),
        labels(x).max(1) + labels(x).min([1, 2], True)[:, 0] + (labels(x) - 3).abs().prod(1),
    ],
    "more activations": lambda x: [
        *(f(x) for f in (F.softsign, F.tanhshrink, F.selu, F.softshrink, F.hardshrink)),
        F.log_sigmoid(x * 30),
        F.celu(x, 0.5),
        F.thresholded_relu(x, 0.3),
    ],
    "lstm with lengths": with_lengths(nn.LSTM),
    "gru with lengths": with_lengths(nn.GRU),
    "viterbi": lambda x: [
        y
        for has_ends in (False, True)
        for y in paddle.text.viterbi_decode(
            x.mean(3).transpose([0, 2, 1]), weight(6, 6), labels(x)[:, 0, 0] % 5 + 1, has_ends
        )
    ],
    "sizes that depend on data": lambda x: [
        paddle.nonzero(x > 1),
        paddle.nonzero(x > 9),
        paddle.masked_select(x, x > 0.5).exp(),
        x[:, : (count := (x[0, :, 0, 0] > 0).sum() + 1)],
        x[:, :, count % 4] * 2,
        paddle.arange(count),
        paddle.ones([count, 2]),
        x.flatten().topk(count)[0],
        *paddle.broadcast_tensors([x[:, :1], x[:1]]),
        x.argsort(2, descending=True),
        paddle.linspace(-1, 1, size(x, 2).astype("int32")),
    ],
    "slices that are set": lambda x: [
        paddle.static.setitem(x * 2, (slice(None), labels(x)[0, 0, 0]), x[:, 0].exp()),
        paddle.static.setitem(x * 3, (slice(None), slice(1, -1, 2)), 7.0),
    ],
    "pads that follow a size": lambda x: [
        F.pad(x, paddle.stack([size(x, 0), size(x, 0) - 1] * 2).astype("int32"), mode).exp()
        for mode in ("constant", "reflect")
    ],
    "3-D convolutions": lambda x: [
        F.conv3d(y := volume(x), weight(5, 4, 3, 3, 2), weight(5), [2, 1, 2], [1, 2, 0]),
        F.conv3d(y, weight(4, 1, 2, 3, 3), None, 1, 2, [2, 1, 1], 4),
        F.conv3d(y.transpose([0, 2, 3, 4, 1]), weight(3, 4, 1, 1, 1), data_format="NDHWC"),
        F.conv3d_transpose(y, weight(4, 3, 2, 2, 2), weight(3), 2),
        F.conv3d_transpose(y, weight(4, 3, 5, 3, 1), None, [2, 2, 1], [1, 1, 0], [1, 1, 0]),
    ],
    "3-D pools and resizes": lambda x: [
        F.max_pool3d(y := volume(x), [3, 2, 3], 2, [1, 0, 1], ceil_mode=True),
        F.avg_pool3d(y, 3, 2, 1),
        F.avg_pool3d(y, 3, [2, 1, 1], 1, exclusive=False),
        F.adaptive_avg_pool3d(y, [4, 2, 3]),
        F.adaptive_avg_pool3d(y, 1),
        F.interpolate(y, scale_factor=2, data_format="NCDHW"),
        F.interpolate(y, [7, 4, 9], mode="trilinear", data_format="NCDHW"),
        F.interpolate(y, [3, 8, 2], mode="trilinear", align_corners=True, data_format="NCDHW"),
        F.interpolate(x[:, :, 0], [11], mode="linear", data_format="NCW"),
    ],
    "temporal_shift": lambda x: [
        F.temporal_shift(y := paddle.concat([x, x.exp(), -x]), 3, 0.34),
        F.temporal_shift(y.transpose([0, 2, 3, 1]), 3, 0.2, data_format="NHWC"),
    ],
    "predicted filters": lambda x: [F.conv2d(x, x.mean([2, 3], True).exp())],
    "dilated filters": lambda x: [
        F.gelu(
            (y := RandomGraph(1).pointwise(F.interpolate(x, scale_factor=5), 16))
            + F.conv2d(y, weight(16, 16, taps, taps), None, 1, taps // 2 * gap, gap)
        )
        for taps, gap in ((3, 2), (3, 3), (5, 3))
    ],
    "wide filters": lambda x: [
        F.conv2d(
            y := RandomGraph(1).pointwise(F.interpolate(x, scale_factor=3), 19),
            weight(17, 19, 9, 9),
            weight(17),
            padding=4,
        ),
        F.relu(y + F.conv2d(y, weight(19, 19, 5, 7), padding=[1, 3, 4, 2])),
    ],
}


@pytest.mark.parametrize("name", CASES)
def test_an_op_gives_paddles_results(name, tmp_path):
    stock, fast, report = both(
        tmp_path, lambda x: CASES[name](paddle.stanh(x, 0.4, 4)), [None, 6, None, None]
    )
    assert (report.regions, {each.op for each in report.left}) == (1, {"stanh"}), report
    for shape in SHAPES:
        results, expected = (modes.predict(each, noise(*shape)) for each in (fast, stock))
        assert [y.dtype for y in results] == [y.dtype for y in expected]
        assert_agree(*([np.float64(y) for y in outputs] for outputs in (results, expected)), 5e-5)


def test_a_norm_and_an_activation_fold_into_a_3d_convolution(tmp_path):
    model = nn.Sequential(nn.Conv3D(2, 4, 3), nn.BatchNorm3D(4), nn.ReLU())
    model, x = with_statistics(model, noise(3, 2, 5, 5, 5)), noise(2, 2, 4, 6, 5)
    target, _ = optimised(export(model, tmp_path / "stock" / "model", [None, 2, None, None, None]))
    with steps() as labels:
        assert_agree(modes.predict(target, x), [model(paddle.to_tensor(x))])
    assert {label.split()[0] for label in labels} == {"copy", "conv3x3"}


def test_a_wide_filter_keeps_a_nan_to_its_own_windows(tmp_path):
    stock, fast, _ = both(
        tmp_path, lambda x: F.conv2d(x, weight(16, 16, 7, 7), padding=3), [1, 16, 30, 30]
    )
    x = noise(1, 16, 30, 30)
    x[0, 3, 14, 14] = np.nan
    assert_agree(modes.predict(fast, x), modes.predict(stock, x))


@pytest.mark.parametrize(
    ("taps", "stride", "groups"), [(3, 2, 1), (1, 2, 1), (5, 2, 1), (5, 3, 16)]
)
def test_a_transposed_filter_keeps_bad_numbers_to_their_own_windows(taps, stride, groups, tmp_path):
    def network(x):
        filters = weight(16, 16 // groups, taps, taps)
        return F.leaky_relu(F.conv2d_transpose(x, filters, weight(16), stride, groups=groups))

    stock, fast, _ = both(tmp_path, network, [1, 16, 9, 9])
    x = noise(1, 16, 9, 9)
    x[0, 3, 4, 4], x[0, 5, 0, 8] = np.nan, np.inf
    assert_agree(modes.predict(fast, x), modes.predict(stock, x))


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda i: F.embedding(i, weight(6, 9)), r"an index must lie in \[0, 6\), got -7"),
        (lambda i: paddle.gather(weight(6, 9), i), r"an index must lie in \[-6, 6\), got -7"),
        (lambda i: paddle.take_along_axis(weight(6), i, 0), "got -7"),
        (lambda i: i % (i + 7), "divided by zero"),
    ],
)
def test_a_bad_integer_is_named(function, complaint, tmp_path):
    _, fast, _ = both(tmp_path, lambda x: function(x.astype("int64")), [2])
    with pytest.raises(ValueError, match=complaint):
        modes.predict(fast, np.float32([1, -7]))


def test_weights_in_float16_and_masks_are_folded(tmp_path):
    def network(x):
        start = nn.initializer.Assign(np.float16(noise(4, 4, 1, 1)))
        half = paddle.static.create_parameter([4, 4, 1, 1], "float16", default_initializer=start)
        mask = paddle.static.setitem(paddle.zeros([3, 3]), (slice(1, None), slice(0, -1)), 2.0)
        return F.conv2d(x, half.astype("float32")) + (mask != 0).astype("float32")

    stock, fast, report = both(tmp_path, network, [1, 4, 3, 3])
    assert report.regions == 1 and (not report.left or not modes.HAS_PIR)
    assert_agree(modes.predict(fast, noise(1, 4, 3, 3)), modes.predict(stock, noise(1, 4, 3, 3)))


class Decoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.keys, self.cell, self.other = nn.Linear(4, 5), nn.Linear(5, 5), nn.Linear(5, 5)

    def forward(self, x):
        state, total, step = paddle.zeros([2, 5]), paddle.zeros([2, 5]), paddle.zeros([1])
        while step < 3:
            state = paddle.tanh(self.keys(x) + self.cell(state))
            if step > 0.5:
                state = F.sigmoid(self.other(state)) - 1
            total, step = total + state, step + 1
        return total * 2


def test_the_bodies_of_loops_and_branches(tmp_path):
    source = export(Decoder(), tmp_path / "stock" / "model", [2, 4])
    target, report = optimised(source)
    assert report.taken["matmul"] == 3
    fast, stock = modes.open_predictor(target), plain_predictor(source)
    with steps() as ran:
        for seed in range(4):
            assert_agree(*(modes.predict(each, noise(2, 4, seed=seed)) for each in (fast, stock)))
    products = sum(label.startswith("linear") for label in ran) / 4
    assert products == 6 or not modes.HAS_PIR, "the keys are made once, before the loop"


@pytest.mark.parametrize("name", ["quantised_fake", "quantised_linear"])
def test_a_quantised_model_keeps_its_numbers(name, tmp_path):
    """Paddle 2.6's PostTrainingQuantization wrote both, the second with `onnx_format`."""
    source = process.ROOT / "tests" / "stored" / name
    report = pe.optimize_saved(source, tmp_path / "fast")
    assert (report.regions, report.left) == (1, [])
    x = noise(2, 3, 6, 6) * 2
    assert_agree(
        modes.predict(tmp_path / "fast" / name, x), modes.predict(plain_predictor(source), x)
    )
