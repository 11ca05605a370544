"""Each worker that dies here belongs to the tests' own cluster, and is ended by its test."""

import asyncio
import os
import signal
import time
from unittest import mock

import pytest

import paddle_ext.dataflow as df
from paddle_ext.dataflow._run import dask as _dask
from tests.dataflow.helpers import FAILED, node, on_dask, single, stream

pytestmark = [on_dask, pytest.mark.any_paddle, pytest.mark.slow]


@pytest.fixture(autouse=True)
def whole_cluster(deploy, client):
    yield
    client.wait_for_workers(2)


def pids(client):
    return dict(client.run(lambda dask_worker: (dask_worker.name, os.getpid())).values())


def dies_once_on(fatal, folder):
    def work(item):
        if item == fatal and not (folder / "died").exists():
            (folder / "died").touch()
            os._exit(1)
        return item, os.getpid()

    return work


def test_a_stream_survives_and_the_replica_comes_back(deploy, client, tmp_path):
    before = pids(client)
    deploy(work="0:1:0:0")
    graph, data = single(node(dies_once_on(10, tmp_path)))
    items, workers = zip(*(values[0] for values, _ in stream(graph, data, range(20))))
    assert items == tuple(range(20))
    assert set(workers[:10]) == {before[1]} and before[1] not in workers[10:]
    client.wait_for_workers(2)
    assert stream(graph, data, [20]) == [([(20, pids(client)[1])], 0)]
    assert graph.fetch(timeout=0) == ([], 545601)


def test_an_item_survives_a_restart_of_the_cluster(deploy, client, tmp_path):
    def work(item):
        if not (tmp_path / "started").exists():
            (tmp_path / "started").touch()
            time.sleep(60)
        return item

    graph, data = single(node(work))
    graph.feed({data: 7})
    while not (tmp_path / "started").exists():
        time.sleep(0.01)
    client.restart()
    assert graph.fetch() == ([7], 0)


def test_finalize_after_a_death_leaves_no_task(deploy, client):
    deploy(abs="0:1:0:0")
    assert stream(*single(node(abs)), [-1]) == [([1], 0)]
    before = pids(client)[1]
    os.kill(before, signal.SIGKILL)
    client.cluster.sync(until_replaced, client.cluster.workers[1], before)
    df.finalize()
    client.submit(int, pure=False).result()  # the scheduler has then heard of any earlier task
    keys = client.run_on_scheduler(lambda dask_scheduler: list(map(str, dask_scheduler.tasks)))
    assert not [key for key in keys if "forget" in key]


async def until_replaced(nanny, pid):
    while nanny.pid in (pid, None):
        await asyncio.sleep(0.01)


def test_replicas_keep_order_through_a_death(deploy, tmp_path):
    deploy(work="0:0~1:0~1:0")
    fetched = stream(*single(node(dies_once_on(10, tmp_path))), range(30))
    assert [values[0][0] for values, _ in fetched] == list(range(30))
    assert (tmp_path / "died").exists()


def test_a_worker_that_restarts_on_the_same_port(client, tmp_path, monkeypatch):
    # No poll sees the gap, so only the new worker can tell that it is not the old one.
    monkeypatch.setattr(_dask, "_POLL_SECONDS", 10**6)
    nanny, before = client.cluster.workers[0], pids(client)
    # Not the nanny's record, which lags after a restart.
    address = dict(
        client.run(lambda dask_worker: (dask_worker.name, dask_worker.address)).values()
    )[0]
    monkeypatch.setitem(nanny.process.worker_kwargs, "port", int(address.rpartition(":")[2]))
    fetched = stream(*single(node(dies_once_on(1, tmp_path))), range(3))
    after = pids(client)
    assert address in client.nthreads() and after[0] != before[0]
    assert fetched == [([(0, before[0])], 0), ([(1, after[0])], 0), ([(2, after[0])], 0)]


def test_an_item_that_kills_every_worker_fails_alone(tmp_path, caplog):
    def work(item):
        if item == "die":
            (tmp_path / f"{os.getpid()}.died").touch()
            os._exit(1)
        return item

    assert stream(*single(node(work)), [1, "die", 2]) == [([1], 0), FAILED, ([2], 0)]
    assert len(list(tmp_path.glob("*.died"))) == 3
    assert "3 workers died" in caplog.text


def test_a_class_is_not_restarted_without_its_state(tmp_path, caplog):
    work = dies_once_on(1, tmp_path)

    @df.pyflow
    class Fragile:
        @df.method
        def run(self, item):
            return work(item)[0]

    assert stream(*single(Fragile.fnode()), range(3)) == [([0], 0), FAILED, FAILED]
    assert "its state died with its worker" in caplog.text


def test_a_cluster_that_stays_empty_fails_the_item(monkeypatch, caplog):
    monkeypatch.setattr(_dask, "_SECONDS_WITHOUT_WORKERS", -1)
    graph, data = single(node(abs))
    assert stream(graph, data, [-1]) == [([1], 0)]
    with mock.patch.multiple(_dask.DaskReplica, _workers=lambda _: {}, _result=lambda *_: None):
        assert stream(graph, data, [-2]) == [FAILED]
    assert "the cluster had no workers" in caplog.text
    assert stream(graph, data, [-3]) == [([3], 0)]


def test_a_newcomer_takes_the_place_of_a_worker_that_had_no_name():
    workers = {"b": "old", "d": "new"}
    assert [_dask.successor("abc", server, workers) for server in range(3)] == ["new", "old", None]
