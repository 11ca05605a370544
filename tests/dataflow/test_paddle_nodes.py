import json
import shutil

import numpy as np
import paddle
import pytest

import paddle_ext as pe
import paddle_ext.dataflow as df
from tests.dataflow.helpers import FAILED, single, stream
from tests.support import process

EXAMPLE = process.ROOT / "demos" / "dataflow_udf"
SPEC = paddle.static.InputSpec([None, 2, 3, 3])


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
    paddle.jit.save(model, str(tmp_path / "my model"), [paddle.static.InputSpec([None, 2, 5, 5])])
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
