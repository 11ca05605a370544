"""No call of a model sees what another has written, under Paddle's default config."""

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.static import InputSpec

import paddle_ext as pe
from paddle_ext.inference import rewriting
from tests.inference.support import assert_agree, noise, optimised, steps
from tests.inference.test_saved import command
from tests.support import modes

SPECS = [InputSpec([None, 4]), InputSpec([None], "int64")]
REQUESTS = [(np.abs(noise(2, 4, seed=i)), np.int64([i, i + 3])) for i in range(3)]


class Canvas(nn.Layer):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 1)

    def forward(self, x, rows):
        canvas = paddle.zeros([6, 1])
        canvas[rows] = self.fc(x)
        return canvas


class InABranch(Canvas):
    def forward(self, x, rows):
        y = x[0] + self.fc(x)[0] * 0
        if x.sum() > 0:
            shift = paddle.zeros([4])
            shift[1:] += y[1:]
            y = 2 * y + shift
        return y + rows.astype("float32").sum()


class InALoop(Canvas):
    def forward(self, x, rows):
        total, step = paddle.zeros([6, 1]), paddle.zeros([1])
        while step < 2:
            canvas = paddle.ones([6, 1]) * 2
            canvas[rows] = canvas[rows] + self.fc(x)
            total, step = total + canvas, step + 1
        return total


class FromABranch(Canvas):
    def forward(self, x, rows):
        canvas = paddle.zeros([6, 1]) if x.sum() > 0 else paddle.ones([6, 1])
        canvas[rows] = self.fc(x)
        return canvas


class FromAWeight(Canvas):
    def forward(self, x, rows):
        canvas = paddle.tile(self.fc.weight, [2, 1])
        canvas[rows] = self.fc(x)
        return canvas


class InFloat64(Canvas):
    def forward(self, x, rows):
        canvas = paddle.zeros([6, 1], "float64")
        canvas[rows] = self.fc(x).astype("float64")
        return canvas


class NotInPlace(Canvas):
    def forward(self, x, rows):
        return paddle.index_put(paddle.zeros([6, 1]), [rows], self.fc(x))


MODELS = [Canvas, NotInPlace, InABranch, InALoop, FromABranch, FromAWeight, InFloat64]


def exported(model, folder):
    paddle.jit.save(model, str(folder / "stock" / "model"), SPECS)
    return folder / "stock" / "model"


def eager(model, request):
    return [model(*map(paddle.to_tensor, request))]


@pytest.mark.parametrize("kind", MODELS)
def test_a_saved_model_and_its_clone(kind, tmp_path):
    target, _ = optimised(exported(model := kind(), tmp_path))
    predictor = modes.open_predictor(target)
    for each in (predictor, predictor.clone()):
        for request in REQUESTS:
            assert_agree(modes.predict(each, *request), eager(model, request))


@pytest.mark.parametrize("kind", MODELS[:4])
def test_a_layer(kind):
    fast = pe.optimize(model := kind())
    with steps() as labels:
        for request in REQUESTS:
            assert_agree(eager(fast, request), eager(model, request))
    assert labels


def test_the_command_finds_a_leak_and_optimising_again_mends_it(tmp_path, monkeypatch, capsys):
    """The fault is injected: the copies are left out, as earlier releases did."""
    source = exported(model := NotInPlace(), tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(rewriting, "keep_calls_apart", lambda _: 0)
        assert command(source, tmp_path / "checked", "--shape", "x=1,4", "rows=1") == 1
        assert "in a later call" in capsys.readouterr().err
        leaky, _ = optimised(source)
    predictor = modes.open_predictor(optimised(leaky)[0])
    for request in REQUESTS:
        assert_agree(modes.predict(predictor, *request), eager(model, request))
