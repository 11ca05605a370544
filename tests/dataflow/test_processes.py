"""Placement, Ctrl-C, exit, forks, and the demos."""

import gc
import multiprocessing
import os
import signal
import textwrap
import threading

import pytest

import paddle_ext.dataflow as df
from tests.dataflow.helpers import node, on_dask, single, stream
from tests.support import process


@on_dask
@pytest.mark.any_paddle
def test_the_server_field_picks_the_worker(deploy, client):
    deploy(a="0:0:0:0", b="0:1:0:0")
    data = df.FlowData()
    graph = df.FlowGraph([node(lambda _: os.getpid(), name=name)(data) for name in "ab"])
    by_name = dict(client.run(lambda dask_worker: (dask_worker.name, os.getpid())).values())
    assert stream(graph, data, range(3)) == [([by_name[0], by_name[1]], 0)] * 3

    deploy(abs="0:2:0:0")
    graph, data = single(node(abs))
    with pytest.raises(df.DfException, match="server 2, but the cluster has 2 workers"):
        graph.feed({data: 1})


@on_dask
@pytest.mark.any_paddle
def test_a_result_may_take_longer_to_fetch_than_a_poll(deploy, client, monkeypatch):
    monkeypatch.setattr("paddle_ext.dataflow._run.dask._POLL_SECONDS", 0)
    graph, data = single(node(lambda size: bytes(size)))
    graph.feed({data: 1 << 20})
    assert graph.fetch() == ([bytes(1 << 20)], 0)


@pytest.mark.any_paddle
def test_ctrl_c_and_exit_with_a_node_that_never_returns():
    code = """
        import signal, threading, paddle_ext.dataflow as df
        from tests.dataflow.helpers import node, single
        signal.signal(signal.SIGINT, signal.default_int_handler)
        df._run.drain._SECONDS_TO_STALL = 0
        df._run.session._SECONDS_TO_FINISH = df._run.session._SECONDS_TO_UNWIND = 0
        df.init({})
        graph, data = single(node(lambda x: (print("busy", flush=True), threading.Event().wait())))
        try:
            graph.feed({data: 0})
            graph.fetch()
        except KeyboardInterrupt:
            print("stopped")
    """
    child = process.start("-c", textwrap.dedent(code))
    assert child.stdout.readline() == "busy\n"
    child.send_signal(signal.SIGINT)
    assert process.finish(child)[0] == "stopped\n"


@pytest.mark.any_paddle
def test_a_ctrl_c_that_does_not_break_the_wait_still_ends_it():
    # Sent to a node's thread, it acts like one that lands just before the main thread sleeps.
    code = """
        import queue, signal, sys, threading, paddle_ext.dataflow as df
        from unittest import mock
        from tests.dataflow.helpers import node, single
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.setswitchinterval(1000)  # so the node runs only once the main thread sleeps
        df._run.drain._SECONDS_TO_STALL = 0.5  # the items left in the graph never finish
        df._run.session._SECONDS_TO_FINISH = df._run.session._SECONDS_TO_UNWIND = 0
        def press(_):
            sleeping.get()
            if not stopped.is_set():
                signal.raise_signal(signal.SIGINT)
                stopped.wait()
        def announce(condition, timeout=None, wait=threading.Condition.wait):
            if threading.current_thread() is threading.main_thread():
                sleeping.put(None)
            return wait(condition, timeout)
        for call in (lambda: graph.fetch(), lambda: graph.feed({data: 0}, timeout=10**9)):
            sleeping, stopped = queue.SimpleQueue(), threading.Event()
            df.init({})
            graph, data = single(node(press))
            graph.feed({data: 0})
            try:
                with mock.patch("threading.Condition.wait", announce):
                    while True:
                        call()
            except KeyboardInterrupt:
                stopped.set()
                print("stopped")
            df.finalize()
    """
    assert process.python(code) == "stopped\n" * 2


def test_exit_while_a_node_is_inside_paddle():
    code = """
        import threading, paddle, paddle_ext.dataflow as df
        from tests.dataflow.helpers import node, single
        df._run.drain._SECONDS_TO_STALL = 0
        df._run.session._SECONDS_TO_FINISH, df._run.session._SECONDS_TO_UNWIND = 0, 10**6
        started = threading.Event()
        def multiply(size):
            x = paddle.ones([size, size])
            while True:
                paddle.matmul(x, x)
                started.set()
        df.init({})
        graph, data = single(node(multiply, name="mine"))
        graph.feed({data: 200})
        started.wait()
    """
    assert "mine is still busy" in process.finish(process.start("-c", textwrap.dedent(code)))[1]


def in_a_fork(function, locks):
    """Forks while another thread holds the locks, as one that is feeding would."""
    context, forking = multiprocessing.get_context("fork"), threading.Barrier(2)
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=lambda: writer.send(function()), daemon=True)

    def hold():
        with locks[0], locks[1]:
            forking.wait()
            forking.wait()

    gc.collect()  # the child would crash on collecting another test's executor
    threading.Thread(target=hold, daemon=True).start()
    forking.wait()
    child.start()
    forking.wait()
    writer.close()
    result = reader.recv()
    child.join()
    return result


@pytest.mark.any_paddle
def test_a_forked_child_is_refused_what_runs_in_its_parent(deploy, client, caplog):
    (running, data), (fresh, fresh_data) = single(node(abs)), single(node(abs))
    running.feed({data: -1})

    def child():
        refused = running.feed({data: -2}), running.fetch()
        own = stream(fresh, fresh_data, [-3])
        df.finalize()
        df.init({})
        return refused, own, stream(running, data, [-4]), caplog.text

    locks = df._run.session.lock, running._engine.board.lock
    refused, own, restarted, log = in_a_fork(child, locks)
    assert refused == (145001, ([], 145001)) and "forked process" in log
    assert own == [([], 145001) if client else ([3], 0)]
    assert restarted == [([4], 0)]
    assert running.fetch() == ([1], 0)


@pytest.mark.any_paddle
def test_the_two_styles_demo(tmp_path):
    out, _ = process.finish(process.start(process.ROOT / "demos/dataflow_basics.py", cwd=tmp_path))
    decorated, by_hand = out.splitlines()
    assert decorated == "([array([[3, 5]], dtype=int32)], 0)"
    assert by_hand.startswith(
        "([Tensor(array([[3, 5]], dtype=int32))], FlowInfo("
    ) and by_hand.endswith(", 0)")


def test_the_detection_demo():
    out, _ = process.finish(process.start("demos/dataflow_detection.py"))
    assert "24 of 24 images matched the right region" in out
