import json

import pytest

import paddle_ext.dataflow as df
from tests.dataflow.helpers import node, on_threads, single
from tests.dataflow.test_running import Tally, count_up, divide

pytestmark = pytest.mark.any_paddle


def timed(data, *options):
    return node(sum, batch=df.TimeBatch(*options))(data)


def pairs(data):
    return node(sum, batch=df.CountBatch(2))(data)


def half_timed(data):
    made = node(max, 2)
    made.map_input(0, made._point, 0, [df.TimeBatch(4)])
    return made(data, data)


@df.pyflow(choice_output=lambda x: x > 0)
def positive(x):
    return x


def twice(data):
    made = node(abs)
    return made(made(data))


@pytest.mark.parametrize(
    ("wire", "text"),
    [
        (lambda x: divide.fnode()(x), "node 'divide' takes 2 inputs, got 1"),
        (lambda x: node(abs)(divide.fnode()(x, x)), "node 'abs' needs .* as input 0, got tuple"),
        (twice, "node 'abs' is already wired"),
        (lambda x: df.FlowNode(1, 1, "bare")(x), "node 'bare': it has no process point"),
        (lambda x: node(twice, 2)(x, x), "node 'twice': twice cannot take 2 inputs"),
        (lambda x: node(abs, name="a")(node(abs, name="a")(x)), "two nodes are named 'a'"),
        (lambda x: node(max, 2)(x, count_up.fnode()(x)), "node 'max': .* would not line up"),
        (lambda x: node(max, 2)(x, node(sum, batch=df.CountBatch(2))(x)), "would not line up"),
        (lambda x: node(max, 2)(x, timed(x, 4)), "node 'max': .* would not line up"),
        (lambda x: node(max, 2)(timed(x, 4), timed(x, -1)), "would not line up"),
        (lambda x: node(max, 2)(timed(x, 4), timed(x, 4, -1, True)), "would not line up"),
        (lambda x: node(max, 2)(timed(x, 2), pairs(x)), "would not line up"),
        (lambda x: node(max, 2)(pairs(positive.fnode()(x)), pairs(x)), "would not line up"),
        (half_timed, "node 'max': .* would not line up"),
        (lambda x: node(abs, batch=df.CountBatch())(x), "node 'abs': map_input: batch_size"),
        (lambda x: Tally.fnode(), "Tally.fnode takes the constructor's arguments: missing"),
        (lambda x: Tally.fnode(0).subtract(x), "node 'Tally' has no @method called 'subtract'"),
        (lambda x: x, "outputs must be a list of node outputs"),
        (lambda x: df.GraphProcessPoint("onnx", "model"), "must be Framework.PADDLE"),
        (lambda x: df.GraphProcessPoint(df.Framework.PADDLE, "nowhere"), "got nowhere"),
        (lambda x: df.FlowInfo().set_user_data(bytes(65)), "within 64 bytes"),
    ],
)
def test_mistakes_are_named(wire, text):
    with pytest.raises(df.DfException, match=text) as caught:
        df.FlowGraph([wire(df.FlowData())])
    assert caught.value.error_code == 145000


@on_threads
def test_equal_time_batches_may_be_joined(deploy):
    data = df.FlowData()
    graph = df.FlowGraph([node(lambda a, b: (a.tolist(), b), 2)(timed(data, 2), timed(data, 2, 0))])
    for second in range(4):
        graph.feed_data({data: [second]}, df.FlowInfo(second, second + 1))
    assert [graph.fetch()[0] for _ in range(2)] == [[([1], 1)], [([5], 5)]]


def test_the_template_names_every_node(tmp_path):
    last = node(abs)
    last.set_alias("绝对值")
    graph = df.FlowGraph([last(node(abs)(node(abs)(df.FlowData())))])
    df.utils.generate_deploy_template(graph, tmp_path / "deploy.json")
    assert json.loads((tmp_path / "deploy.json").read_bytes()) == {
        "batch_deploy_info": [
            {"flow_node_list": [name], "logic_device_list": "0:0:0:0"}
            for name in ("abs", "abs_1", "绝对值")
        ]
    }


@on_threads
@pytest.mark.parametrize(
    ("devices", "text"),
    [
        ({"Tally": "0:-1:0:0"}, "must be cluster:server:device:die"),
        ({"Tally": "0:0:0:0", "Tally_fnode": "0:0:1:0"}, "twice"),
        ({"Talley": "0:0:0:0"}, r"places 'Talley', but the graph's nodes are \['Tally'\]"),
        ({"Tally": "0:0:0"}, "must be cluster:server:device:die"),
        ({"Tally": "0:0:2~1:0"}, "rising range"),
        ({"Tally": "0~999999:0~999999:0~999999:0"}, "at most 256 devices"),
        ({"Tally": 0}, '"logic_device_list" must be of type str'),
    ],
)
def test_bad_deploy_files(deploy, devices, text):
    deploy(**devices)
    graph, data = single(Tally.fnode(0).add)
    with pytest.raises(df.DfException, match=text):
        graph.feed({data: 1})
