"""What programs written for CANN call."""

import json
import os
import threading

import numpy as np
import pytest

import paddle_ext.dataflow as df
from tests.dataflow.helpers import FAILED, node, on_threads, single, stream
from tests.dataflow.test_running import Tally

pytestmark = [pytest.mark.usefixtures("deploy"), pytest.mark.any_paddle]

EOS, SEG = df.FlowFlag.DATA_FLOW_FLAG_EOS, df.FlowFlag.DATA_FLOW_FLAG_SEG
NOTHING = ([], 545601)


@on_threads
def test_tensors():
    tensor = df.Tensor([[1, 2, 3]], tensor_desc=df.TensorDesc(df.DT_INT16, (1, 3)))
    assert (tensor.get_shape(), tensor.get_data_type()) == ([1, 3], np.int16)
    assert (tensor.get_element_cnt(), tensor.get_data_size()) == (3, 6)
    assert (tensor.reshape([3]), tensor.reshape([2]), tensor.get_shape()) == (0, 145021, [3])
    made = df.alloc_tensor([2], df.DT_FLOAT)
    made.numpy()[0] = 5
    made.numpy(copy=True)[1] = 6
    np.testing.assert_array_equal(made.numpy(), np.float32([5, 0]), strict=True)
    assert df.TensorDesc(df.DT_DOUBLE, [1]) == df.TensorDesc(np.float64, (1,))


@on_threads
def test_string_tensors():
    data = df.FlowData(schema=df.TensorDesc(df.DT_STRING, [2]))
    graph = df.FlowGraph([node(np.char.upper)(data)])
    assert [graph.feed_data({data: item}) for item in ([1, 2], ["ab", "文"])] == [145022, 0]
    (tensor,), _, _ = graph.fetch_data()
    assert (tensor.numpy(True).tolist(), tensor.get_data_type()) == (["AB", "文"], df.DT_STRING)


def test_what_feed_data_gives_a_node_is_a_tensor_and_an_array():
    graph, data = single(node(lambda x: (x.numpy(), x.get_shape(), x + 1, x.sum(), repr(x))))
    graph.feed_data({data: [1.0, 2.0]})
    ((plain, shape, shifted, total, text),), _ = graph.fetch()
    assert [type(x) for x in (plain, shifted, total)] == [np.ndarray, np.ndarray, np.float64]
    assert (shape, shifted.tolist(), text) == ([2], [2, 3], "array([1., 2.])")


@on_threads
def test_keywords_go_by_both_names():
    info, point = df.FlowInfo(), df.FuncProcessPoint(py_func=lambda x, a, b: x + a + b)
    info.set_user_data(user_data=b"a")
    info.set_user_data(b"b", offset=2)
    assert (info.user_data, info.data_size) == (b"a\0b" + bytes(61), 3)
    point.set_init_param("a", attr_value=10)
    point.set_init_param("b", 100)
    made = df.FlowNode(1, 1)
    made.add_process_point(point)
    made.map_input(0, point, 0, None)
    made.map_output(0, point, 0)
    graph, data = single(made.set_alias("sum"))
    graph.set_inputs_align_attrs(8, 1000)
    graph.set_exception_catch(True)
    assert stream(graph, data, [1]) == [([111], 0)]


def test_calling_a_class_node_wires_its_methods_in_the_order_of_their_names():
    a, b = df.FlowData(), df.FlowData()
    graph = df.FlowGraph(Tally.fnode(100)(a, b))
    graph.feed({a: 1, b: 7})
    assert graph.fetch() == ([101, 7, True], 0)


@df.pyflow(num_returns=2, choice_output=lambda value: value is not None)
def route(x):
    if x == 4:
        raise df.DfAbortException("not four")
    return (None, x) if x % 2 else (x, None)


def test_choice_output_and_abort_leave_joins_aligned():
    data = df.FlowData()
    even, odd = route.fnode()(data)
    pairs = node(np.ndarray.tolist, batch=df.CountBatch(2))(odd)
    graph = df.FlowGraph([node(lambda *both: both, 2)(even, data), pairs])
    for item in range(7):
        graph.feed({data: item})
    assert [graph.fetch([0])[0] for _ in range(3)] == [[(0, 0)], [(2, 2)], [(6, 6)]]
    assert graph.fetch([1]) == ([[1, 3]], 0)


def test_outputs_that_are_fetched_together_belong_to_one_item():
    data = df.FlowData()
    graph = df.FlowGraph(route.fnode()(data))
    assert [values for values, _ in stream(graph, data, [0, 2, 4, 1, 4, 6], 4)] == [
        [0, None],
        [2, None],
        [None, 1],
        [6, None],
    ]


@on_threads
def test_an_output_that_is_never_chosen_never_fills_up():
    data = df.FlowData()
    graph = df.FlowGraph(route.fnode()(data))
    for item in range(1, 700, 2):
        graph.feed({data: item})
        assert graph.fetch([1]) == ([item], 0)
    assert graph.fetch([0], timeout=0) == NOTHING


def test_each_replica_of_a_class_runs_the_hook_and_knows_its_place(deploy, new_event, tmp_path):
    busy = [new_event(), new_event()]

    def hook():
        (tmp_path / f"hook{df.get_running_instance_id()}").touch()

    @df.pyflow(env_hook_func=hook, resources={"memory": 64, "num_cpus": 1})
    class Model:
        def __init__(self):
            self.instance = df.get_running_instance_id()
            assert (tmp_path / f"hook{self.instance}").exists()

        @df.method()
        def run(self, _):
            busy[self.instance].set()
            busy[1 - self.instance].wait()
            return self.instance, df.get_running_instance_num(), df.get_running_device_id()

    deploy(Model_fnode="0:0:-1:0,0:1:5:0")
    assert sorted(stream(*single(Model.fnode()), "ab")) == [([(0, 2, -1)], 0), ([(1, 2, 5)], 0)]
    assert df.get_running_device_id() is None


@on_threads
def test_a_deploy_file_with_cann_s_names(deploy):
    @df.npu_model(optimize_level=2)
    def device(seen):
        return [*seen, df.get_running_device_id()]

    devices = {"device_fnode": 1, "device_fnode_1": 2, "FlowNode_1": 3, "FlowNode_2": 4}
    path = deploy(**{name: f"0:0:{number}:0" for name, number in devices.items()})
    path.write_text(json.dumps({"dynamic_schedule_enable": True, **json.loads(path.read_text())}))
    node(device)  # CANN counts a node that is in no graph, too
    output = data = df.FlowData()
    for made in reversed([device.fnode(), device.fnode(), node(device), node(device)]):
        output = made(output)
    assert stream(df.FlowGraph([output]), data, [[]]) == [([[4, 3, 2, 1]], 0)]


def test_a_node_without_outputs_runs(new_event, tmp_path):
    done, data, sink = new_event(), df.FlowData(), df.FlowNode(1, 0)
    assert sink(node(repr)(data)) is None
    sink.add_process_point(
        df.FuncProcessPoint(py_func=lambda name: (os.mkdir(tmp_path / name), done.set()))
    )
    assert stream(df.FlowGraph([node(abs)(data)]), data, [-1]) == [([1], 0)]
    done.wait()
    assert (tmp_path / "-1").is_dir()


@on_threads
def test_the_depth_of_a_queue():
    started, may_end = threading.Event(), threading.Event()
    made = node(lambda _: (started.set(), may_end.wait()))
    made.set_attr("_flow_attr", True)
    made.set_attr("_flow_attr_enqueue_policy", "FIFO")
    made.set_attr("_flow_attr_depth", 40)
    graph, data = single(made)
    graph.feed({data: 0})
    started.wait()
    codes = [graph.feed({data: 0}, timeout=0) for _ in range(41)]
    may_end.set()
    assert codes == [0] * 40 + [545601]


@on_threads
def test_as_many_items_as_cann_queues_can_be_fed_before_a_fetch():
    graph, data = single(node(abs))
    assert [graph.feed({data: item}) for item in range(256)] == [0] * 256
    assert [graph.fetch()[0][0] for _ in range(256)] == list(range(256))


@on_threads
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"batch_size": 2}, [[1, 2], [3], [4]]),
        ({"batch_size": 2, "padding": True}, [[1, 2], [3, 0], [4, 0]]),
        ({"batch_size": 2, "slide_stride": 1}, [[1, 2], [2, 3], [4]]),
    ],
)
def test_the_end_of_a_stream_sends_a_partial_batch_on(fields, expected):
    batch, data = df.CountBatch(), df.FlowData()
    for name, value in fields.items():
        setattr(batch, name, value)
    made = node(lambda x: x.numpy().tolist(), batch=batch)
    batch.batch_size = 99  # too late to count
    graph = df.FlowGraph([made(node(abs)(data))])
    assert graph.feed_data({}) == 145000
    for item in 1, 2, 3, None, None, 4, None:
        assert (
            graph.feed_data({data: item} if item else {}, df.FlowInfo(0, 0, 0 if item else EOS))
            == 0
        )
    assert [graph.fetch() for _ in expected] == [([rows], 0) for rows in expected]


@on_threads
@pytest.mark.parametrize(
    ("batch", "infos", "expected"),
    [
        (df.TimeBatch(4), [(0, 1), (2, 4), (4, 8)], [([[0], [1]], 0, 4), ([[2]], 4, 8)]),
        (df.TimeBatch(4, 0), [(0, 1), (1, 2, SEG), (2, 3, EOS)], [([0, 1], 0, 2), ([2], 2, 3)]),
        (df.TimeBatch(4, 0, True), [(0, 1, SEG), (1, 5)], [([1], 1, 5)]),
        (df.TimeBatch(-1, 0), [(0, 50), (50, 99, EOS)], [([0, 1], 0, 99)]),
        (df.TimeBatch(4, 0), [(0, 5), (0, 2), (0, 2), (0, 4)], [None, None, ([3], 0, 4)]),
    ],
)
def test_time_batch(batch, infos, expected):
    graph, data = single(node(np.positive, batch=batch))
    for index, info in enumerate(infos):
        graph.feed_data({data: [index]}, df.FlowInfo(*info))
    fetched = [graph.fetch_data() for _ in expected]
    assert expected == [
        None if code else (tensors[0].numpy().tolist(), info.start_time, info.end_time)
        for tensors, info, code in fetched
    ]


ff = df.flow_func


class Switch:
    @ff.proc_wrapper("i0,o0,o1")
    def choose(self, context, messages):
        (value,) = messages[0].get_tensor().numpy()
        if value == 0:
            return ff.FLOW_FUNC_FAILED
        return context.set_output(int(value < 0), messages[0])


class Scaler:
    @ff.init_wrapper()
    def start(self, parameters):
        assert parameters.get_attr_str("factor") == (ff.FLOW_FUNC_ERR_ATTR_TYPE_MISMATCH, "")
        assert parameters.get_attr_int_list("none") == (ff.FLOW_FUNC_ERR_ATTR_NOT_EXITS, [])
        _, self.dtype = parameters.get_attr_tensor_dtype("dtype")
        code, self.factor = parameters.get_attr_int("factor")
        ff.FlowFuncLogger().info("%s has started", parameters.get_name())
        return code

    @ff.proc_wrapper("i0,o0")
    def scale(self, context, messages):
        tensor = messages[0].get_tensor()
        result = context.alloc_tensor_msg(tensor.get_shape(), self.dtype)
        result.get_tensor().numpy()[:] = tensor.numpy() * self.factor
        result.set_end_time(messages[0].get_start_time() + 1)
        return context.set_output(0, result)

    @ff.proc_wrapper("i1, o1")
    def count(self, context, messages):
        buffer = np.zeros(1)
        for buffer[0] in 1, 2:
            context.set_output(1, buffer)
        return ff.FLOW_FUNC_SUCCESS


def flow_func_node(cls, inputs, outputs, **parameters):
    made, point = df.FlowNode(inputs, outputs), df.FuncProcessPoint(py_func=cls)
    for name, value in parameters.items():
        point.set_init_param(name, value)
    made.add_process_point(point)
    return made


def test_flow_func_classes():
    data, scaler = df.FlowData(), flow_func_node(Scaler, 2, 2, factor=3, dtype=df.DT_INT8)
    graph = df.FlowGraph(scaler(*flow_func_node(Switch, 1, 2)(data)))
    for value in -1, 2, 0:
        graph.feed_data({data: [value]}, df.FlowInfo(start_time=7))
    (tensor,), info, _ = graph.fetch_data([0])
    np.testing.assert_array_equal(tensor.numpy(), np.int8([6]), strict=True)
    assert (info.transaction_id, info.end_time) == (2, 8)
    assert [graph.fetch([1])[0][0].tolist() for _ in range(2)] == [[1], [2]]
    assert graph.fetch() == FAILED


def reorder():
    made, point = df.FlowNode(2, 1), df.FuncProcessPoint(py_func=max)
    made.add_process_point(point)
    made.map_input(0, point, 1)


@on_threads
@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: df.GraphProcessPoint(df.Framework.ONNX, "m.onnx"), "ONNX .* absent .* X2Paddle"),
        (lambda: df.FlowGraphProcessPoint(None), "absent here; wire the inner"),
        (lambda: df.FuncProcessPoint(py_func=abs).add_invoked_closure("a", None), "absent"),
        (lambda: df.pyflow(stream_input="Queue"), "stream_input is absent"),
        (lambda: node(abs).set_attr("_flow_attr_enqueue_policy", "OVERWRITE"), "absent .* FIFO"),
        (reorder, "reordering .* is absent"),
        (lambda: df.method(choice_output=True), "choice_output must be a function"),
        (lambda: node(abs, batch=df.TimeBatch()), "time_window"),
        (lambda: ff.proc_wrapper("in0"), "func_list must list"),
        (lambda: single(flow_func_node(Scaler, 1, 1)), r"once, got \[0, 1\] and \[0, 1\]"),
        (lambda: single(flow_func_node(dict, 1, 1)), "use @pyflow for a plain class"),
    ],
)
def test_what_is_absent_or_mistaken_says_so(call, text):
    with pytest.raises(df.DfException, match=text):
        call()
