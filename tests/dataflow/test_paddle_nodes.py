import json
import shutil
from unittest import mock

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

import paddle_ext as pe
import paddle_ext.dataflow as df
from paddle_ext._paddle import configs
from paddle_ext.inference.predictors import conversion
from tests.dataflow.helpers import FAILED, on_threads, single, stream
from tests.support import process

EXAMPLE = process.ROOT / "demos" / "dataflow_udf"
SPEC = InputSpec([None, 2, 3, 3])


def define_callback():
    return pe.numpy_op(SPEC, name="negative")(np.negative)


negative = define_callback()


class Model(pe.DepthwiseConv2D):
    def forward(self, x):
        return negative(pe.depthwise_conv2d(x, self.weight))


def with_point(point, inputs=1, outputs=1):
    made = df.FlowNode(inputs, outputs, "mine")
    made.add_process_point(point)
    return made


def test_a_saved_model_with_our_ops_and_a_callback(deploy, client, tmp_path):
    model, x = Model(2, 3), np.ones((1, 2, 5, 5), "float32")
    expected = model(paddle.to_tensor(x)).numpy()
    paddle.jit.save(model, str(tmp_path / "my model"), [InputSpec([None, 2, 5, 5])])
    if client:
        client.run(define_callback)
    point = df.GraphProcessPoint(df.Framework.PADDLE, tmp_path / "my model")
    bad, ((y,), code) = stream(*single(with_point(point)), [x[0], x])
    assert (bad, code) == (FAILED, 0)
    np.testing.assert_allclose(y, expected, atol=1e-6)
    with pytest.raises(
        df.DfException,
        match=r"node 'mine': .* has 1 inputs and 1 outputs, but the node has 1 and 2",
    ):
        df.FlowGraph(with_point(point, 1, 2)(df.FlowData()))


class Lookup(paddle.nn.Embedding):
    def forward(self, ids, shift):
        return paddle.nn.functional.embedding(ids, self.weight) - shift


@pytest.fixture(scope="module")
def lookup(tmp_path_factory):
    """A saved model that takes int64 ids and a float32 shift, and gives 10 * ids - shift."""
    model, prefix = Lookup(3, 1), tmp_path_factory.mktemp("lookup") / "model"
    model.weight.set_value(np.float32([[0], [10], [20]]))
    specs = [InputSpec([None], "int64", "ids"), InputSpec([None, 1], "float32", "shift")]
    paddle.jit.save(model, str(prefix), specs)
    return prefix


def model_graph(prefix, inputs=2, outputs=1, load_params=None):
    data = [df.FlowData() for _ in range(inputs)]
    point = df.GraphProcessPoint(df.Framework.PADDLE, prefix, load_params)
    wired = point.fnode(inputs, outputs)(*data)
    graph = df.FlowGraph([wired] if outputs == 1 else wired)

    def run(*values):
        graph.feed(dict(zip(data, values)))
        results, code = graph.fetch()
        return results[0].tolist() if code == 0 else code

    return run


@pytest.mark.parametrize("names", ["shift, ids", ["shift", "ids"]])
def test_input_data_names_order_the_inputs(deploy, lookup, names):
    run = model_graph(lookup, load_params={"input_data_names": names})
    assert run(np.float32([[1]]), np.int64([2])) == [[19]]


@pytest.mark.parametrize(
    ("load_params", "text"),
    [
        ({"input_data_names": "ids,shfit"}, r"each of \['ids', 'shift'\] once, got .*'shfit'"),
        ({"input_data_names": "ids,ids"}, "once, got"),
        ({"input_data_names": "ids"}, "once, got"),
        ({"input_data_names": [1, 0]}, "must be names"),
        ("shift,ids", "load_params must be a dict"),
    ],
)
def test_bad_input_data_names(lookup, load_params, text):
    with pytest.raises(df.DfException, match=text):
        model_graph(lookup, load_params=load_params)


@on_threads
def test_a_model_gets_the_dtypes_that_it_declares(deploy, lookup, caplog):
    run = model_graph(lookup)
    assert run(np.float32([2]), np.float64([[0.5]])) == [[19.5]]
    assert run([1], paddle.to_tensor([[1.5]]).astype("bfloat16")) == [[8.5]]
    assert run([1.5], [[0]]) == 145000
    assert "input 'ids' must be int64, got float64" in caplog.text


@on_threads
def test_a_model_in_the_legacy_format_declares_dtypes_too(deploy, caplog):
    assert model_graph(process.ROOT / "tests/stored/legacy", 1, 3)("text") == 145000
    assert "must be float32, got <U4" in caplog.text


@on_threads
def test_a_whole_model_is_opened_once_and_on_a_session(deploy, lookup):
    with (
        mock.patch.object(conversion, "Session", wraps=conversion.Session) as sessions,
        mock.patch.object(configs, "open_predictor") as stock,
    ):
        assert model_graph(lookup)([1], [[1]]) == [[9]]
    assert (sessions.call_count, stock.call_count) == (1, 0)


class PlusOne(paddle.nn.Linear):
    def forward(self, ids):
        return ids + 1, self.bias * 2


class AssignedPlusOne(PlusOne):
    def forward(self, ids):
        return paddle.assign(ids + 1), self.bias * 2


@on_threads
def test_a_model_that_lost_its_last_addition_is_refused(deploy, tmp_path):
    for cls in PlusOne, AssignedPlusOne:
        paddle.jit.save(cls(1, 1), str(tmp_path / cls.__name__), [InputSpec([2], "int64", "ids")])
    assert model_graph(tmp_path / "AssignedPlusOne", 1, 2)([1, 2]) == [2, 3]
    saved = paddle.jit.load(str(tmp_path / "PlusOne"))
    if saved(paddle.to_tensor([1, 2]))[0].tolist() == [2, 3]:  # Paddle 2.6
        assert model_graph(tmp_path / "PlusOne", 1, 2)([1, 2]) == [2, 3]
    else:
        with pytest.raises(df.DfException, match=r"outputs \['ids'\] .* paddle.assign"):
            model_graph(tmp_path / "PlusOne", 1, 2)


class Rounded(paddle.nn.Linear):
    def forward(self, x):
        return (x.astype("float32") + self.bias).astype("bfloat16")


@on_threads
@pytest.mark.skipif(paddle.__version__ < "3", reason="this Paddle's predictor has no bfloat16")
def test_a_model_that_takes_and_gives_bfloat16(deploy, tmp_path):
    paddle.jit.save(Rounded(1, 3), str(tmp_path / "model"), [InputSpec([None, 3], "bfloat16")])
    run, values = model_graph(tmp_path / "model", 1), [[1.5, -2, 0.25]]
    assert run(paddle.to_tensor(values).astype("bfloat16")) == run(values) == values


def test_a_custom_op_from_a_workspace(deploy):
    data = df.FlowData()
    graph = df.FlowGraph(
        [with_point(df.FuncProcessPoint(EXAMPLE / "add_func.json"), 2)(data, data)]
    )
    ((y,), code), bad = stream(graph, data, [np.int32([[1, 2]]), np.float64([1])])
    assert (y.tolist(), code, bad) == ([[2, 4]], 0, FAILED)


@pytest.mark.parametrize(
    ("change", "source", "text"),
    [
        ({}, '#include "flow_func/meta_flow_func.h"', "CANN's UDF headers"),
        (
            {"func_list": [{"func_name": "Sub"}]},
            "",
            r"no PD_BUILD_OP\(Sub\); its sources register \['Add'\]",
        ),
        ({"func_list": []}, "", '"func_list" must hold one function'),
        ({"input_num": "2"}, "", '"input_num" must be of type int'),
        ({"input_num": 3}, "", "has 3 inputs and 1 outputs, but the node has 2"),
        ({"workspace": "nowhere"}, "", '"workspace" must be a folder'),
    ],
)
def test_bad_workspaces(tmp_path, change, source, text):
    folder, data = shutil.copytree(EXAMPLE, tmp_path / "udf"), df.FlowData()
    config = folder / "add_func.json"
    config.write_text(
        json.dumps({**json.loads(config.read_text()), **change}), encoding="utf-8-sig"
    )
    (folder / "extra.h").write_text(source)
    with pytest.raises(df.DfException, match=text):
        df.FlowGraph([with_point(df.FuncProcessPoint(config), 2)(data, data)])
