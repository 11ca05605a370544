"""pe.export and its command. test_session.py has what a session does with the file."""

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F
from paddle.static import InputSpec

import paddle_ext as pe
from paddle_ext.__main__ import main
from paddle_ext._ir.nodes import make
from paddle_ext.runtime import Session
from tests.inference.graphs import RandomGraph
from tests.inference.support import (
    Calling,
    assert_agree,
    export,
    export_function,
    noise,
    plain_predictor,
    small_network,
)
from tests.inference.test_precision import BOUNDS, error, linear
from tests.support import modes

IMAGES = [None, 3, None, None]


def test_a_saved_model_keeps_its_names_and_their_order(static_mode, tmp_path):
    def network(x, y):
        features = (
            paddle.static.nn.conv2d(x, 8, 1)
            if static_mode == "legacy"
            else RandomGraph(0).pointwise(x, 8)
        )
        return features * y, features.astype("int64"), features > y

    source = export_function(static_mode, network, tmp_path / "model", IMAGES, [1])
    report = pe.export(source, tmp_path / "new folder/model.pext")
    assert (report.regions, report.left, report.taken["conv2d"]) == (1, [], 1)
    session, stock = Session(tmp_path / "new folder/model.pext"), plain_predictor(source)
    assert [port.name for port in session.inputs] == stock.get_input_names()
    assert [port.name for port in session.outputs] == stock.get_output_names()
    assert session.inputs[0] == ("x0", (-1, 3, -1, -1), np.dtype("float32"))
    assert [(len(y.shape), y.dtype) for y in session.outputs] == [(4, "f4"), (4, "i8"), (4, bool)]
    arrays = noise(2, 3, 5, 7), noise(1)
    assert_agree(session.run(dict(zip(["x0", "x1"], arrays))), modes.predict(stock, *arrays))


def test_outputs_that_no_kernel_makes_and_an_input_that_none_reads(tmp_path):
    class Network(nn.Layer):
        def forward(self, x, unread):
            table = paddle.arange(4, dtype="float32") * 2
            return x, table, paddle.shape(x).astype("int64"), F.relu(x)

    pe.export(Network(), tmp_path / "model.pext", [InputSpec([None, 2]), InputSpec([3])])
    session, x = Session(tmp_path / "model.pext"), noise(5, 2)
    results = session.run({"x": x, "unread": noise(3)})
    assert_agree(results, [x, np.float32([0, 2, 4, 6]), np.int64([5, 2]), np.maximum(x, 0)])


def test_more_inputs_and_outputs_than_a_region_may_have(tmp_path):
    source = export_function(
        modes.DEFAULT_IR, lambda *xs: [x * xs[0] for x in xs], tmp_path / "model", *[[2]] * 20
    )
    pe.export(source, tmp_path / "model.pext")
    results = Session(tmp_path / "model.pext").run({f"x{i}": [i + 2, 1] for i in range(20)})
    assert [y.tolist() for y in results] == [[2 * (i + 2), 1] for i in range(20)]


class Tagger(nn.Layer):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(9, 8), nn.Linear(8, 3)

    def forward(self, words, extras, scale=1.0):
        scores = self.head(self.table(words)) * scale + extras[0] - extras[1]
        return {"scores": scores, "best": scores.argmax(-1)}


def test_a_layers_inputs_and_outputs_take_its_own_names(tmp_path):
    model, words = Tagger(), np.int64([[1, 8, 3]])
    extras = [InputSpec([1]), InputSpec([3], name="offset")]
    pe.export(model, tmp_path / "tagger.pext", [InputSpec([None, None], "int64"), extras, 2.0])
    session = Session(tmp_path / "tagger.pext")
    assert [port.name for port in session.inputs] == ["words", "extras_0", "offset"]
    given = {"words": words, "extras_0": noise(1), "offset": noise(3)}
    words, *extras = map(paddle.to_tensor, given.values())
    expected = model(words, extras, 2.0)
    assert_agree(session.run(given), [expected[port.name] for port in session.outputs])
    assert {port.name for port in session.outputs} == {"scores", "best"} and model.training


@pytest.mark.parametrize("precision", BOUNDS)
def test_each_precision(precision, tmp_path):
    weight, x = noise(64, 32), noise(40, 64, seed=1)
    source = export_function(modes.DEFAULT_IR, linear(weight), tmp_path / "model", [None, 64])
    samples = [x] if precision == "int8" else None
    report = pe.export(source, tmp_path / "model.pext", precision=precision, samples=samples)
    assert [layer.precision for layer in report.layers] == [precision]
    (y,) = Session(tmp_path / "model.pext").run({"x0": x})
    assert 5e-6 < error(y, x @ weight) < BOUNDS[precision]


def test_a_layer_in_int8(tmp_path):
    model, x = nn.Linear(64, 32), noise(40, 64)
    spec = [InputSpec([None, 64])]
    report = pe.export(model, tmp_path / "model.pext", spec, precision="int8", samples=[x])
    assert [layer.precision for layer in report.layers] == ["int8"]
    (y,) = Session(tmp_path / "model.pext").run({"input": x})
    assert error(y, model(paddle.to_tensor(x)).numpy()) < BOUNDS["int8"]


@pytest.mark.parametrize("kind", ["layer", "saved"])
def test_ops_that_would_stay_with_paddle_are_named_and_nothing_is_written(kind, tmp_path):
    model = Calling(lambda x: paddle.digamma(F.relu(x) + 1))
    source = [model] if kind == "layer" else [export(model, tmp_path / "model", [2])]
    spec = [InputSpec([2])] if kind == "layer" else None
    with pytest.raises(ValueError, match=r"(?s)^export: .*left 1 digamma: it has no kernel"):
        pe.export(*source, tmp_path / "out/model.pext", spec)
    assert not list((tmp_path / "out").iterdir())


def test_a_layer_that_its_export_does_not_reproduce_is_refused(tmp_path):
    model = Calling(lambda x: x + paddle.rand([2]))
    with pytest.raises(ValueError, match=r"^export: .* it draws random numbers"):
        pe.export(model, tmp_path / "model.pext", [InputSpec([2])])


@pytest.fixture
def source(tmp_path):
    return export(small_network(), tmp_path / "stock/model", IMAGES)


def test_only_an_earlier_result_is_replaced_and_a_private_model_stays_private(source, tmp_path):
    for path in source.parent.iterdir():
        path.chmod(0o600)
    for _ in range(2):
        pe.export(source, tmp_path / "model.pext")
    assert (tmp_path / "model.pext").stat().st_mode & 0o777 == 0o600
    for precious in (source.parent, source.with_suffix(".pdiparams")):
        with pytest.raises(FileExistsError, match="would be lost"):
            pe.export(source, precious)


@pytest.mark.parametrize(
    ("arguments", "options", "kind", "text"),
    [
        ((nn.ReLU(), "x.pext"), {}, TypeError, "a Layer needs input_spec"),
        (("model", "x.pext", []), {}, TypeError, "input_spec is for a Layer"),
        ((3, "x.pext"), {}, TypeError, "source must be a Layer or a path, got int"),
        ((nn.ReLU(), None, []), {}, TypeError, "file must be a path"),
        (("missing", "x.pext"), {}, FileNotFoundError, "source must be the folder"),
        (("model", "x.pext"), {"precision": "int8"}, ValueError, "int8 needs samples"),
    ],
)
def test_bad_arguments(arguments, options, kind, text):
    with pytest.raises(kind, match=f"^export: {text}"):
        pe.export(*arguments, **options)


def test_the_command_checks_what_it_writes(source, tmp_path, capsys, monkeypatch):
    words = ["export", str(source), str(tmp_path / "model.pext"), "--shape", "1,3,9,9"]
    with monkeypatch.context() as injected:
        injected.setattr(
            "paddle_ext.inference.model_file.simplify", lambda ys: [make("add", *ys, *ys)]
        )
        assert main(words) == 1
    assert capsys.readouterr().err.startswith("export: the outputs differ by 1.0e+00")
    assert not (tmp_path / "model.pext").exists()

    assert main([*words, "--precision", "int16"]) == 0
    printed = capsys.readouterr().out
    assert "float32 outputs agree" in printed and "int16 differs from float32" in printed
    assert Session(tmp_path / "model.pext").outputs[0].shape == (-1, 5)
