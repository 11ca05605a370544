"""One suite for both engines."""

import functools
import gc
import os
import sys
import threading
import time
import types
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import paddle_ext.dataflow as df
from tests.dataflow.helpers import FAILED, node, on_threads, single, stream

pytestmark = [pytest.mark.usefixtures("deploy"), pytest.mark.any_paddle]


@df.pyflow
def divide(a, b) -> "tuple[int, Unresolved]":  # noqa: F821
    return a // b, a % b


@df.pyflow
def count_up(n):
    yield from range(n)
    if n == 2:
        sys.exit("two")


@df.pyflow
class Tally:
    def __init__(self, start):
        self.total = start

    @df.method()
    def add(self, x):
        self.total += x
        return self.total

    @df.method(num_returns=2)
    def peek(self, x):
        return x, self.total >= x


def test_a_failed_item_is_fetched_in_its_place(caplog):
    data = df.FlowData()
    quotient, remainder = divide.fnode()(node(lambda x: 7)(data), data)
    graph = df.FlowGraph([node(max, 2)(quotient, data), remainder])
    assert stream(graph, data, [2, 0, 5]) == [([3, 1], 0), FAILED, ([5, 2], 0)]
    assert "node 'divide' failed on transaction 2" in caplog.text
    assert "in divide" in caplog.text and "ZeroDivisionError" in caplog.text


def test_a_generator_emits_once_for_each_yield():
    assert stream(*single(count_up.fnode()), [1, 0, 2, 1], 5) == [
        ([0], 0),
        ([0], 0),
        ([1], 0),
        FAILED,
        ([0], 0),
    ]


def test_the_methods_of_a_class_share_one_object():
    data, tally = df.FlowData(), Tally.fnode(100)
    graph = df.FlowGraph(tally.peek(tally.add(data)))
    assert stream(graph, data, [1, 2, 3]) == [([total, True], 0) for total in (101, 103, 106)]


def test_any_object_and_init_params():
    point, made = df.FuncProcessPoint(py_func=lambda x, suffix: (x, suffix)), df.FlowNode(1, 1)
    point.set_init_param("suffix", "!")
    made.add_process_point(point)
    items = [None, (len, "abc"), {"a": [1]}]
    assert stream(*single(made), items) == [([(item, "!")], 0) for item in items]


def test_feed_data_obeys_the_schema_and_carries_flow_info():
    data, info = df.FlowData(schema=df.TensorDesc(np.float32, [-1, 2])), df.FlowInfo(start_time=5)
    graph, buffer = df.FlowGraph([node(np.negative)(data)]), np.float32([[1, 2]])
    info.set_user_data(b"tag", 2)
    codes = [
        graph.feed_data({data: value}, info)
        for value in (buffer, [1], [["a", "b"]], df.Tensor([[3, 4]]))
    ]
    buffer[:] = 0
    assert codes == [0, 145021, 145022, 0]
    for number, expected in enumerate([[[-1, -2]], [[-3, -4]]], 1):
        (tensor,), got, code = graph.fetch_data()
        np.testing.assert_array_equal(tensor.numpy(), np.float32(expected), strict=True)
        assert (code, got.transaction_id, got.start_time, got.get_user_data()) == (
            0,
            number,
            5,
            b"\0\0tag",
        )


def test_partial_inputs_indexes_and_bad_calls():
    a, b = df.FlowData(), df.FlowData()
    graph = df.FlowGraph([node(abs)(a), node(repr)(b)])
    assert [graph.feed(bad) for bad in ({a: 1}, {df.FlowData(): 1}, [1])] == [145000] * 3
    assert [graph.fetch([2]), graph.fetch([0, 0]), graph.fetch(timeout=-5)] == [FAILED] * 3
    assert graph.feed({b: 1}, partial_inputs=True) == 0
    assert graph.fetch(timeout=1) == ([], 545601)
    assert graph.fetch([1]) == (["1"], 0)


@on_threads
def test_a_full_graph_times_out_and_loses_nothing():
    graph, data = single(node(abs))
    accepted = next(item for item in range(1000) if graph.feed({data: item}, timeout=1) == 545601)
    assert 16 <= accepted <= 16 + 1 + 256
    assert [graph.fetch() for _ in range(accepted)] == [([i], 0) for i in range(accepted)]
    assert graph.fetch(timeout=0) == ([], 545601)


@pytest.mark.parametrize(
    ("batch", "expected"),
    [
        (df.CountBatch(2), [[1, 2], [3, 4]]),
        (df.CountBatch(3, slide_stride=1), [[1, 2, 3], [2, 3, 4], [3, 4, 5]]),
        (df.CountBatch(3, timeout=1), [[1, 2, 3], [4, 5]]),
        (df.CountBatch(3, timeout=1, padding=True), [[1, 2, 3], [4, 5, 0]]),
    ],
)
def test_count_batch(batch, expected, monkeypatch):
    start = time.monotonic()
    clock = types.SimpleNamespace(monotonic=lambda: start)
    for module in ("_run.channels", "_run.stages"):
        monkeypatch.setattr(f"paddle_ext.dataflow.{module}.time", clock)
    graph, data = single(node(np.ndarray.tolist, batch=batch))
    for item in (1, 2, 3, 4, 5):
        graph.feed({data: item})
    clock.monotonic = time.monotonic  # it stood still until all were queued
    assert [graph.fetch() for _ in expected] == [([rows], 0) for rows in expected]


def test_a_batch_fails_as_one():
    graph, data = single(node(np.ndarray.tolist, batch=df.CountBatch(2)))
    assert stream(graph, data, [[1], [1, 2], 3, 4], 2) == [FAILED, ([[3, 4]], 0)]


def test_replicas_keep_order(deploy, client, new_event):
    done = [new_event() for _ in range(3)]

    def work(item):
        """The first three items run at once, and end in reverse."""
        if item < 2:
            done[item + 1].wait()
        if item < 3:
            done[item].set()
        return item, os.getpid(), threading.get_ident()

    deploy(work="0:0~1:0:0, 0:0:1:0")
    items, processes, threads = zip(
        *(values[0] for values, _ in stream(*single(node(work)), range(6)))
    )
    assert items == tuple(range(6))
    assert len(set(processes)) == 2 if client else len(set(threads)) == 3


def test_finalize_with_work_in_flight(new_event):
    started, may_end, fetched = new_event(), new_event(), []
    graph, data = single(node(lambda _: (started.set(), may_end.wait())))
    graph.feed({data: 0})
    graph.feed({data: 1})
    started.wait()
    fetcher = threading.Thread(target=lambda: (fetched.append(graph.fetch()), may_end.set()))
    fetcher.start()
    df.finalize()
    fetcher.join()
    assert fetched == [([], 145001)]
    assert graph.feed({data: 0}) == 145001
    assert not graph_threads()


def graph_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("dataflow")]


def test_a_dropped_graph_does_its_work_and_then_ends(new_event, tmp_path):
    dropped, data = new_event(), df.FlowData()

    def write(name):
        dropped.wait()
        (tmp_path / f"{name}.txt").touch()
        return 200  # two of these are more than the last queue holds

    graph = df.FlowGraph([count_up.fnode()(node(write)(data))])
    for name in "abc":
        graph.feed({data: name})
    threads = graph_threads()
    del graph
    dropped.set()
    for thread in threads:
        thread.join()
    assert threads and sorted(path.stem for path in tmp_path.glob("*.txt")) == list("abc")


@on_threads
def test_a_dropped_graph_frees_the_objects_of_its_nodes():
    freed = threading.Event()

    @df.pyflow
    class Holder:
        @df.method
        def run(self, _):
            weakref.finalize(self, freed.set)

    graph, data = single(Holder.fnode().run)
    graph.feed({data: 0})
    threads, graph.cycle = graph_threads(), graph
    del graph
    gc.collect()
    for thread in threads:
        thread.join()
    assert freed.is_set()


def arithmetic(salt, fails_on):
    def compute(*values):
        total = sum(value * (position + salt) for position, value in enumerate(values, 1)) % 1009
        if total % 13 == fails_on:
            raise ValueError(total)
        return total

    return compute


NODES = st.tuples(
    st.lists(st.integers(0, 99), min_size=1, max_size=3),
    st.integers(0, 30),
    st.integers(0, 2),
)


@settings(max_examples=8)
@given(st.lists(NODES, min_size=1, max_size=6))
def test_random_graphs_match_sequential_evaluation(deploy, client, nodes):
    items, data, devices = range(8 if client else 50), df.FlowData(), {}
    sources, columns = [data], [list(items)]
    for index, (picks, fails_on, extra_replicas) in enumerate(nodes):
        picks = [pick % len(sources) for pick in picks]
        sources.append(
            node(arithmetic(index, fails_on), len(picks), f"n{index}")(*(sources[p] for p in picks))
        )
        rows = zip(*(columns[pick] for pick in picks))
        totals = [None if None in row else arithmetic(index, -1)(*row) for row in rows]
        columns.append(
            [None if total is None or total % 13 == fails_on else total for total in totals]
        )
        devices[f"n{index}"] = f"0:{index % 2}:0~{extra_replicas}:0"
    deploy(**devices)
    expected = [FAILED if None in row else (list(row), 0) for row in zip(*columns[1:])]
    assert stream(df.FlowGraph(sources[1:]), data, items) == expected


def test_outputs_at_different_paces_are_fetched_apart():
    data, buffer = df.FlowData(), np.array([3])
    graph = df.FlowGraph(
        [count_up.fnode()(node(np.sum)(data)), node(np.max, batch=df.CountBatch(2))(data)]
    )
    for buffer[0] in (3, 1):
        graph.feed({data: df.Tensor(buffer)})
    assert graph.fetch() == FAILED
    assert [graph.fetch([i])[0] for i in (0, 0, 1)] == [[0], [1], [3]]


def test_a_decorated_generator_still_emits_each_item(deploy):
    def count(limit):
        yield from range(limit)

    decorated = functools.wraps(count)(lambda limit: count(limit))
    assert stream(*single(df.pyflow(decorated).fnode()), [2], 1) == [([0], 0)]
