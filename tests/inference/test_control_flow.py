"""Branches, loops and lists in a session. Each model's own dygraph is the reference."""

import signal

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F
from paddle.static import InputSpec

import paddle_ext as pe
from paddle_ext.runtime import Session
from tests.inference.support import assert_agree, export_function, noise, plain_predictor, steps
from tests.support import modes, process


class Model(nn.Layer):
    def __init__(self):
        super().__init__()
        self.keys, self.cell, self.head = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)


class Branches(Model):
    def forward(self, x, count):
        y = self.keys(x)
        if count > 2:
            y = F.relu(self.cell(y))
            if x.sum() > 0:
                y = paddle.concat([y, x])
        elif count > 0:
            y = y[:, :, 1:3] * 2
        return y + 1


class GuardedIndex(Model):
    def forward(self, x, count):
        y, step = self.keys(x)[:, 0], paddle.zeros([], "int64")
        while step < count:
            if count < 3:
                y = y + paddle.gather(x, count.reshape([1]), 1)[:, 0]
            step = step + 1
        return y * 2


class TableDecoder(Model):
    """As SLANet's is: it fills a buffer, may stop early, and returns what it has filled."""

    def forward(self, x, count):
        batch = paddle.shape(x)[0]
        state, scores = paddle.zeros([batch, 4]), paddle.zeros([batch, 9, 4])
        step = paddle.zeros([], "int64")
        while step < count:
            state = paddle.tanh(self.keys(x).mean(1) + self.cell(state))
            scores[:, step] = self.head(state)
            if step >= 5:
                break
            step = step + 1
        return F.softmax(scores[:, : step + 1])


class CachingDecoder(Model):
    """As PP-FormulaNet's is: its cache grows."""

    def forward(self, x, count):
        cache, token, step = self.keys(x), x[:, :1], paddle.zeros([], "int64")
        while step < count:
            cache = paddle.concat([cache, self.cell(token)], 1)
            weights = F.softmax(paddle.matmul(token, cache, transpose_y=True))
            token, step = self.head(paddle.matmul(weights, cache)), step + 1
        return token * 2, cache * 2


class NestedLoops(Model):
    def forward(self, x, count):
        y, outer = self.keys(x), paddle.zeros([], "int64")
        while outer < count:
            inner = paddle.zeros([], "int64")
            while inner < outer:
                y, inner = paddle.tanh(self.cell(y)), inner + 1
            y, outer = y + x, outer + 1
        return y * 2


class Swap(Model):
    def forward(self, x, count):
        a, b, step = self.keys(x), self.cell(x), paddle.zeros([], "int64")
        while step < count:
            a, b, step = b * 1, a + b, step + 1
        return a * 2, b * 2


class Lists(Model):
    def forward(self, x, count):
        parts = paddle.tensor.create_array("float32", [self.keys(x[:, 0])])
        index = paddle.zeros([1], "int64")
        while index < count:
            last = paddle.tensor.array_read(parts, index)
            parts = paddle.tensor.array_write(
                self.cell(last) + x[:, index[0] % 3], index + 1, parts
            )
            index = index + 1
        return paddle.stack(parts, 1), paddle.concat(parts, 1)


class KeepsTheOld(Model):
    """The buffer must be copied before it is written to."""

    def forward(self, x, count):
        y = self.keys(x)
        old = paddle.assign(y)
        y[:, count % 3] = x[:, 0]
        return old * 2, y * 2


SPECS = [InputSpec([None, None, 4], name="x"), InputSpec([], "int64", "count")]
MODELS = [
    Branches,
    GuardedIndex,
    TableDecoder,
    CachingDecoder,
    NestedLoops,
    Swap,
    Lists,
    KeepsTheOld,
]


def session_of(model, folder):
    paddle.jit.save(model, str(folder / "model"), SPECS)
    pe.export(folder / "model", folder / "model.pext")
    return Session(folder / "model.pext")


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_gives_its_dygraphs_results(kind, tmp_path):
    session = session_of(model := kind(), tmp_path)
    for count, batch in ((0, 2), (1, 2), (2, 1), (4, 3), (8, 2), (4, 2), (1, 2)):
        if count == 0 and kind is TableDecoder and not modes.HAS_PIR:
            continue  # Paddle 2.6 exports a buffer that only the loop defines
        x = noise(batch, 3, 4, seed=count)
        expected = kind.forward(model, paddle.to_tensor(x), paddle.to_tensor(count))
        assert_agree(session.run({"x": x, "count": count}), paddle.utils.flatten(expected), 1e-4)


def test_what_a_loop_does_not_change_is_computed_once_if_at_all(tmp_path):
    session = session_of(TableDecoder(), tmp_path)
    for count, times in ((4, 1), (0, 0))[: 1 + modes.HAS_PIR]:
        with steps() as labels:
            session.run({"x": noise(2, 3, 4), "count": count})
        assert labels.count("linear 2x3x4") == times and labels.count("linear 2x4") == 2 * count


def test_an_index_past_a_buffer_is_named(tmp_path):
    class Overrun(Model):
        def forward(self, x, count):
            y = self.keys(x)
            y[:, count] = x[:, 0]
            return y * 2

    with pytest.raises(ValueError, match="index 7 is out of range for a size of 3"):
        session_of(Overrun(), tmp_path).run({"x": noise(2, 3, 4), "count": 7})


@pytest.mark.skipif(not modes.HAS_PIR, reason="the legacy IR copies what a branch gives")
def test_a_write_that_another_tensor_may_see_is_refused(tmp_path):
    class Shares(Model):
        def forward(self, x, count):
            a, b = self.keys(x), self.cell(x)
            chosen = a if count > 0 else b
            chosen[:, 0] = x[:, 0]
            return a + b + chosen

    with pytest.raises(ValueError, match="write_to_a_shared_tensor"):
        session_of(Shares(), tmp_path)


def test_a_loop_that_paddle_2_wrote(tmp_path):
    source, x = process.ROOT / "tests/stored/loop", noise(2, 4)
    pe.export(source, tmp_path / "model.pext")
    session = Session(tmp_path / "model.pext")
    expected = modes.predict(plain_predictor(source), x)
    assert_agree(session.run({session.inputs[0].name: x}), expected)


@pytest.mark.any_paddle
def test_a_signal_stops_an_endless_loop_and_the_session_lives_on(tmp_path):
    session, x = session_of(Swap(), tmp_path), noise(1, 1, 4)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            session.run({"x": x, "count": 2**62})
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert np.isfinite(session.run({"x": x, "count": 2})[0]).all()


@pytest.mark.parametrize("axis", [None, 0])
def test_a_last_squeeze_has_the_rank_that_the_batch_gives_it(axis, tmp_path):
    def function(x):
        weight = paddle.static.create_parameter([1], "float32")
        return paddle.tanh(paddle.squeeze(paddle.exp(x * weight), axis) * 0.1)

    source = export_function(modes.DEFAULT_IR, function, tmp_path / "model", [None, 3, 1])
    pe.export(source, tmp_path / "model.pext")
    for x in (noise(1, 3, 1), noise(2, 3, 1)):
        expected = modes.predict(plain_predictor(source), x)
        assert_agree(Session(tmp_path / "model.pext").run({"x0": x}), expected)


class SqueezesTheBatch(nn.Linear):
    def forward(self, x):
        return F.softmax(F.linear(x.squeeze(0), self.weight), 0)


def test_a_squeeze_that_the_export_expects_to_work_is_an_error_if_it_does_not(tmp_path):
    model, spec = SqueezesTheBatch(4, 4), [InputSpec([None, 3, 4], name="x")]
    paddle.jit.save(model, str(tmp_path / "model"), spec)
    pe.export(tmp_path / "model", tmp_path / "model.pext")
    session, fast = Session(tmp_path / "model.pext"), pe.optimize(model, spec)
    one, two = (paddle.to_tensor(noise(n, 3, 4)) for n in (1, 2))
    assert_agree(session.run({"x": one.numpy()}), [model(one)])
    with pytest.raises(ValueError, match=r"shape \[2, 3, 4\] cannot become \[3, 4\]"):
        session.run({"x": two.numpy()})
    assert_agree([fast(one), fast(two)], [model(one), model(two)])


@pytest.mark.skipif(not modes.HAS_PIR, reason="Paddle 2.6 cannot export such a pad")
def test_a_pad_that_follows_the_length_hides_no_rank(tmp_path):
    """As in ECAPA-TDNN."""

    def function(x):
        margin = (x.shape[2] - (x.shape[2] - 4)) // 2
        padded = F.pad(x, [margin, margin], "reflect", data_format="NCL")
        return F.relu(nn.Conv1D(3, 4, 5)(padded))

    source = export_function("pir", function, tmp_path / "stock" / "model", [None, 3, None])
    report = pe.optimize_saved(source, tmp_path / "fast")
    assert (report.regions, report.left) == (1, [])
    x = noise(2, 3, 9)
    expected = modes.predict(plain_predictor(source), x)
    assert_agree(modes.predict(tmp_path / "fast" / "model", x), expected)


def test_the_report_leads_with_the_cause(tmp_path):
    def function(x):
        return F.softmax(F.softmax(paddle.squeeze(x.exp()) * 2, 0), 0)

    source = export_function(modes.DEFAULT_IR, function, tmp_path / "a" / "model", [None, 3, 1])
    _, cause, rest = str(pe.optimize_saved(source, tmp_path / "fast")).splitlines()
    assert cause.startswith("left 1 squeeze") and "more op(s) after those" in rest


def test_an_optimised_layer_with_a_loop_can_be_exported(tmp_path):
    model, x, count = NestedLoops(), paddle.to_tensor(noise(2, 3, 4)), paddle.to_tensor(3)
    fast = pe.optimize(model, SPECS)
    paddle.jit.save(fast, str(tmp_path / "model"), SPECS)
    saved = modes.predict(tmp_path / "model", x.numpy(), count.numpy())
    assert_agree([fast(x, count), *saved], [model(x, count)] * 2)
    assert b"paddle_ext_network_2_1" in b"".join(map(type(tmp_path).read_bytes, tmp_path.iterdir()))
