"""No item that was fed is lost: sinks run, and graphs drain."""

import functools
import itertools
import signal
import textwrap
import threading
import time
import typing

import pytest

import paddle_ext.dataflow as df
from tests.dataflow.helpers import node, on_threads, single
from tests.dataflow.test_running import graph_threads
from tests.support import process

pytestmark = [pytest.mark.usefixtures("deploy"), pytest.mark.any_paddle]

DRAIN = "paddle_ext.dataflow._run.drain"


def sink(function, batch=None):
    point, made = df.FuncProcessPoint(py_func=function), df.FlowNode(1, 0, "sink")
    made.add_process_point(point)
    made.map_input(0, point, 0, [batch] if batch else [])
    return made


def fed(data, items):
    graph = df.FlowGraph([node(repr)(data)])
    assert {graph.feed({data: item}) for item in items} == {0}
    return graph


@pytest.mark.parametrize("devices", ["0:0:0:0", "0:0~1:0:0"])
def test_finalize_waits_for_a_slow_sink(deploy, devices, tmp_path, caplog):
    data = df.FlowData()
    sink(lambda item: (time.sleep(0.05), (tmp_path / f"{item}.txt").touch()))(data)
    deploy(sink=devices)
    graph = fed(data, range(10))
    df.finalize()
    assert len(list(tmp_path.glob("*.txt"))) == 10
    assert graph.fetch() == ([], 145001) and "dropped" not in caplog.text


@on_threads
@pytest.mark.parametrize("ending", ["finalize", "drop"])
@pytest.mark.parametrize(
    ("batch", "expected"),
    [
        (df.CountBatch(3), [[0, 1, 2], [3, 4]]),
        (df.CountBatch(3, timeout=10**9, padding=True), [[0, 1, 2], [3, 4, 0]]),
        (df.CountBatch(4, slide_stride=1), [[0, 1, 2, 3], [1, 2, 3, 4]]),
        (df.TimeBatch(-1), [[0, 1, 2, 3, 4]]),
    ],
)
def test_partial_batches_move_on(ending, batch, expected):
    data, seen = df.FlowData(), []
    sink(lambda rows: seen.append(rows.tolist()), batch)(data)
    graph = fed(data, range(5))
    threads = graph_threads()
    if ending == "finalize":
        df.finalize()
    del graph
    for thread in threads:
        thread.join()
    assert seen == expected


@on_threads
def test_partial_batches_of_partial_batches_are_joined_in_order():
    data, seen = df.FlowData(), []
    sums = [node(sum, batch=df.CountBatch(2))(data) for _ in range(2)]
    last = node(lambda a, b: seen.append((a.tolist(), b.tolist())), 2, batch=df.CountBatch(4))
    graph = df.FlowGraph([last(*sums)])
    for item in range(5):
        graph.feed({data: item})
    df.finalize()
    assert seen == [([1, 5, 4], [1, 5, 4])]


@on_threads
@pytest.mark.parametrize("ending", ["finalize", "drop"])
@pytest.mark.parametrize("count", [256, 256 + 16])
def test_results_that_nobody_fetches_hold_up_no_item(ending, count):
    seen = []
    graph, data = single(node(seen.append))
    assert {graph.feed({data: item}) for item in range(count)} == {0}
    threads = graph_threads()
    if ending == "finalize":
        df.finalize()
    del graph
    for thread in threads:
        thread.join()
    assert seen == list(range(count))


@on_threads
def test_a_node_may_use_another_graph_while_both_drain():
    (inner, inner_data), seen, data = single(node(abs)), [], df.FlowData()

    def ask(item):
        time.sleep(0.02)
        seen.append((inner.feed({inner_data: item}), inner.fetch()))

    sink(ask)(data)
    fed(data, [-1, -2, -3])
    df.finalize()
    assert seen == [(0, ([item], 0)) for item in (1, 2, 3)]


@on_threads
def test_a_thread_that_feeds_for_ever_is_turned_away():
    data, seen, codes = df.FlowData(), [], []
    sink(seen.append)(data)
    graph = fed(data, [0])
    feeds = iter(lambda: graph.feed({data: 0}), 145001)
    feeder = threading.Thread(target=codes.extend, args=[feeds])
    feeder.start()
    df.finalize()
    feeder.join()
    assert len(seen) == 1 + len(codes)


def test_a_stuck_node_is_given_up_and_the_rest_finishes(new_event, tmp_path, monkeypatch, caplog):
    data, may_end = df.FlowData(), new_event()
    sink(lambda rows: (tmp_path / f"{len(rows)}.txt").touch(), df.CountBatch(9))(data)
    graph = df.FlowGraph([node(lambda _: may_end.wait(), name="stuck")(data)])
    for item in range(4):
        graph.feed({data: item})
    monkeypatch.setattr(f"{DRAIN}._SECONDS_TO_STALL", 2)
    monkeypatch.setattr("paddle_ext.dataflow._run.session._SECONDS_TO_FINISH", 0)
    monkeypatch.setattr("paddle_ext.dataflow._run.session._SECONDS_TO_UNWIND", 0)
    threads = graph_threads()
    df.finalize()
    may_end.set()
    for thread in threads:
        thread.join()
    assert "dropped unfinished items at these nodes: {'stuck': 4}" in caplog.text
    assert (tmp_path / "4.txt").exists()


@on_threads
def test_a_node_that_has_always_been_slow_is_not_stuck(monkeypatch):
    seen = []
    graph, data = single(node(lambda pause: (time.sleep(pause), seen.append(pause))))
    for pause in (0.5, 0.2, 0.2):
        graph.feed({data: pause})
    graph.fetch()
    monkeypatch.setattr(f"{DRAIN}._SECONDS_TO_STALL", 0.05)
    df.finalize()
    assert seen == [0.5, 0.2, 0.2]


@on_threads
@pytest.mark.parametrize("has_sink", [False, True])
def test_an_endless_generator_ends(has_sink, monkeypatch, caplog):
    def frames(_):
        yield from itertools.count()

    data = df.FlowData()
    output = node(frames)(data)
    if has_sink:
        sink(abs)(output)
        monkeypatch.setattr(f"{DRAIN}._SECONDS_FOR_A_GENERATOR", 0.1)
    graph = df.FlowGraph([output])
    for item in range(2):
        graph.feed({data: item})
    df.finalize()
    assert "{'frames': 2}" in caplog.text


@on_threads
def test_a_node_may_finalize():
    seen, data, may_end = [], df.FlowData(), threading.Event()
    sink(lambda _: (may_end.wait(), df.finalize(), seen.append("returned")))(data)
    fed(data, [0])
    threads = graph_threads()
    may_end.set()
    for thread in threads:
        thread.join()
    assert seen == ["returned"]


PROGRAM = """
    import signal, sys, time, paddle_ext.dataflow as df
    signal.signal(signal.SIGINT, signal.default_int_handler)

    @df.pyflow
    def record(item) -> None:
        time.sleep(0.1)
        with open(item, "a") as file:
            file.write("x")

    def start(count, client=None):
        df.init({}, client=client)
        data = df.FlowData()
        record.fnode()(data)
        graph = df.FlowGraph([df.pyflow(lambda x: x).fnode()(data)])
        for _ in range(count):
            graph.feed({data: sys.argv[1]})
        return graph
"""


def program(rest):
    return textwrap.dedent(PROGRAM) + textwrap.dedent(rest)


@on_threads
@pytest.mark.parametrize(
    "client_code",
    ["None", "Client(n_workers=1, host='127.0.0.1', dashboard_address=None)"],
    ids=["threads", "dask"],
)
def test_the_exit_drains(client_code, tmp_path):
    process.python(
        program(f"from distributed import Client\ngraph = start(10, {client_code})"),
        tmp_path / "log",
    )
    assert (tmp_path / "log").read_text() == "x" * 10


@on_threads
def test_ctrl_c_skips_the_drain(tmp_path):
    code = """
        import threading
        def in_a_handler():
            try:
                signal.raise_signal(signal.SIGINT)
            finally:
                df.finalize()
        def while_draining():
            threading.Timer(0.15, signal.raise_signal, [signal.SIGINT]).start()
            df.finalize()
        for end in (in_a_handler, while_draining):
            graph = start(16)
            try:
                end()
            except KeyboardInterrupt:
                print("stopped")
        graph = start(16)
        signal.raise_signal(signal.SIGINT)
    """
    child = process.start("-c", program(code), tmp_path / "log")
    out, err = process.finish(child, -signal.SIGINT)
    assert out == "stopped\n" * 2
    assert err.count("dropped unfinished items") == 3


def void_functions(seen):
    def annotated(item) -> None:
        return seen.append(item)

    def quoted(item) -> "None":
        return seen.append(item)

    def never(item) -> typing.NoReturn:
        raise df.DfAbortException(seen.append(item))

    def bare(item):
        if item is None:
            return
        seen.append(item)

    return [annotated, quoted, never, bare, functools.wraps(bare)(lambda item: bare(item))]


@on_threads
@pytest.mark.parametrize("index", range(5))
@pytest.mark.parametrize("make", [lambda f: df.pyflow(f).fnode(), node], ids=["pyflow", "point"])
def test_a_function_that_returns_nothing_runs(index, make):
    data, seen = df.FlowData(), []
    make(void_functions(seen)[index])(node(abs)(data))
    graph = fed(data, [-1, -2])
    assert graph.fetch() == (["-1"], 0)
    df.finalize()
    assert seen == [1, 2]


def test_a_method_that_returns_nothing_runs_even_if_wired_after_the_graph(tmp_path):
    @df.pyflow
    class Journal:
        @df.method()
        def record(self, item) -> None:
            (tmp_path / f"{item}.txt").touch()

    data = df.FlowData()
    graph = df.FlowGraph([node(abs)(data)])
    Journal.fnode().record(data)
    graph.feed({data: 7})
    df.finalize()
    assert (tmp_path / "7.txt").exists()


@on_threads
def test_a_node_whose_result_is_used_runs_only_in_the_graphs_that_use_it():
    data, seen = df.FlowData(), []
    record = df.pyflow(void_functions(seen)[0])
    node(lambda item: item if seen.append(item) else None)(data)  # has a result, which is unused
    other = df.FlowGraph([node(abs)(data)])
    own = df.FlowGraph([record.fnode()(data), node(repr)(record.fnode()(data))])
    other.feed({data: 1})
    own.feed({data: 2})
    assert own.fetch() == ([None, "None"], 0)
    df.finalize()
    assert seen == [2, 2]
