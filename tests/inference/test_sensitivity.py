"""Products whose rounding a later op could magnify are exact. All others keep their speed."""

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F

import paddle_ext as pe
from tests.inference.graphs import RandomGraph
from tests.inference.support import assert_agree, export, export_function, noise, plain_predictor
from tests.inference.test_precision import error
from tests.inference.test_saved import command
from tests.support import modes

MASK = np.float32(np.random.default_rng(0).random((1, 1, 24, 24)) < 0.05).repeat(16, 1)


def count(x, taps=3, **options):
    return F.conv2d(x, paddle.ones([16, 16, taps, taps]), padding=taps // 2, **options)


def conv(x):
    return F.conv2d(x, RandomGraph(0).weight(16, 16, 3, 3, scale=0.1), padding=1)


def in_a_branch(mask):
    counts = count(mask)
    return paddle.static.nn.cond(mask.sum() > 0, lambda: paddle.sign(counts), lambda: counts * 2)


MAGNIFIERS = {
    "comparison": lambda m: count(m) > 0,
    "equality": lambda m: count(m) == 16,
    "cast": lambda m: count(m).astype("int32"),
    "floor": lambda m: paddle.floor(count(m)),
    "divisor": lambda m: conv(m * 0.3) / (count(m) + 1e-8),
    "a factor that is a quotient": lambda m: conv(m * 0.3) * (9 / (count(m) + 1e-8)),
    "a pool as the divisor": lambda m: conv(m * 0.3) / (F.avg_pool2d(m, 3, 1, 1) + 1e-8),
    "root": lambda m: paddle.sqrt(count(m)),
    "power": lambda m: count(m) ** 0.1,
    "log": lambda m: paddle.log(count(m) + 1e-12),
    "a wide filter": lambda m: count(m, 7) > 0,
    "a dilated filter": lambda m: count(m, dilation=2) > 0,
    "transposed": lambda m: F.conv2d_transpose(m, paddle.ones([16, 16, 3, 3])) > 0,
    "two layers": lambda m: count(F.relu(count(m))) > 0,
    "a pool between": lambda m: F.max_pool2d(count(m), 2) > 0,
    "a bias": lambda m: count(m, bias=paddle.full([16], 0.5)) > 0.5,
    "a sigmoid between": lambda m: F.sigmoid(count(m)) > 0.5,
    "a unit vector": lambda m: F.normalize(conv(m), axis=1),
    "argmax": lambda m: conv(m).argmax(1),
    "in a branch": in_a_branch,
}


def served(folder, function, x, precision):
    """Our outputs, Paddle's, and the report."""
    source = export_function(modes.DEFAULT_IR, function, folder / "stock" / "model", x.shape)
    report = pe.optimize_saved(source, folder / "fast", precision=precision)
    ours = modes.predict(folder / "fast" / "model", x)
    return ours, modes.predict(plain_predictor(source), x), report


@pytest.mark.parametrize("precision", ["float32", "int16"])
@pytest.mark.parametrize("name", MAGNIFIERS)
def test_a_sparse_mask(name, precision, tmp_path):
    def network(mask):
        return MAGNIFIERS[name](mask).astype("float32")

    ours, theirs, _ = served(tmp_path, network, MASK, precision)
    assert_agree(ours, theirs, 1e-3 if name == "a unit vector" else 2e-5)


@pytest.mark.parametrize(
    "magnify",
    [
        lambda y: paddle.log(y + 1e-12),
        lambda y: paddle.log(y.square().mean(0) + 1e-24),
        lambda y: y / (y.std(0) + 1e-12),
    ],
    ids=["log", "power over time", "deviation over time"],
)
def test_a_mel_spectrum_in_int16(magnify, tmp_path):
    bank = np.float32(np.eye(64).repeat(4, 0))
    spectrum = noise(50, 256) ** 2 * np.float32(np.geomspace(1, 1e-9, 256))

    def network(x):
        return magnify(paddle.matmul(x, paddle.to_tensor(bank)))

    (ours,), (theirs,), report = served(tmp_path, network, spectrum, "int16")
    assert error(ours, theirs) < 1e-5 and "could magnify its rounding" in str(report)


@pytest.mark.any_paddle
@pytest.mark.parametrize("has_constant_values", [False, True])
def test_attention_that_one_of_many_tokens_dominates_in_int16(has_constant_values, tmp_path):
    scores, values = np.zeros((64, 4096), "float32"), noise(4096, 64) + 3
    scores[:, 0] = np.log(9 * 4095)

    def network(x):
        table = paddle.to_tensor(values)
        return paddle.matmul(F.softmax(x), table if has_constant_values else table + x[:1, :64] * 0)

    (ours,), (theirs,), _ = served(tmp_path, network, scores, "int16")
    assert error(ours, theirs) < 3e-3


def decoded(y):
    centres, sides = F.sigmoid(y[:, :2]), paddle.exp(y[:, 2:4])
    return [paddle.log(centres / (1 - centres)), centres / paddle.sqrt(sides)]


def spelt_out_norm(y):
    centred = y - y.mean(1, keepdim=True)
    return centred / paddle.sqrt(centred.pow(2).mean(1, keepdim=True) + 1e-6)


class Ordinary(nn.Layer):
    def __init__(self, head):
        super().__init__()
        self.first, self.second, self.last = (nn.Conv2D(32, 32, 3, padding=1) for _ in range(3))
        self.norm, self.head = nn.BatchNorm2D(32), head
        for layer in (self.first, self.second, self.last):
            layer.bias.set_value(noise(32))

    def forward(self, x):
        return self.head(self.last(F.relu(self.second(F.relu(self.norm(self.first(x)))))))


HEADS = {
    "softmax": (lambda y: paddle.log(F.softmax(y, 1)), 0),
    "argmax": (lambda y: y.argmax(1) > 3, 0),
    "box decoder": (decoded, 0),
    "norm": (spelt_out_norm, 0),
    "embedding": (lambda y: F.normalize(y.mean([2, 3])), 0),
    "threshold": (lambda y: (F.sigmoid(y) > 0.3).astype("float32"), 1),
}


@pytest.mark.parametrize("name", HEADS)
def test_an_ordinary_network_keeps_its_fast_products(name, tmp_path):
    (head, exact), folder = HEADS[name], tmp_path / "fast"
    (model := Ordinary(head)).eval()
    source = export(model, tmp_path / "stock" / "model", [1, 32, 8, 8])
    layers = pe.optimize_saved(source, folder, precision="int16").layers
    assert [layer.precision for layer in layers] == ["int16"] * (3 - exact) + ["float32"] * exact
    assert sum(path.read_bytes().count(b"direct=1") for path in folder.iterdir()) == exact


def test_the_command_writes_nothing_past_the_bound_of_its_precision(tmp_path, capsys):
    def network(x):
        weight = np.float32(np.eye(64))
        weight[0, 0] = 1e-6
        weight[0, 1:] = 1e-7
        return paddle.matmul(F.relu(x), paddle.to_tensor(np.float32(weight + 1e-3 * (weight == 0))))

    source = export_function(modes.DEFAULT_IR, network, tmp_path / "stock" / "model", [None, 64])
    loud = np.abs(noise(40, 64))
    loud[:, 0] *= 1e6
    np.savez(tmp_path / "real.npz", loud)
    words = "--precision", "int16", "--input", tmp_path / "real.npz"
    assert command(source, tmp_path / "fast", *words) == 1
    assert "past its bound of 0.003" in capsys.readouterr().err
    assert not (tmp_path / "fast").exists()
