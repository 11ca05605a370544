"""A replica that lives on a worker of the user's Dask cluster."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import contextvars
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._errors import DfException, log
from .._work import Place, Replica, Row, Step
from .channels import Closed, Switchboard

_ATTEMPTS = 3  # for one item, which may itself be what kills its workers
_POLL_SECONDS = 0.25
_SECONDS_WITHOUT_WORKERS = 60
_SECONDS_TO_LEAVE, _SECONDS_TO_FORGET = 10, 2

# On each worker, the replicas that it hosts.
_hosted: dict[str, Replica] = {}


class Worker(NamedTuple):
    address: str
    id: str  # a restarted worker may have the same address, but has a new id


class DaskReplica:
    """Its items go to one worker. While that is dead, they go to another, unless state was lost.

    Dask retries elsewhere only a task that it may also move off a live worker, which would undo
    the deploy file. So tasks are pinned, and retried from here.
    """

    def __init__(
        self,
        client: Any,
        board: Switchboard,
        name: str,
        opener: Callable[[], Any],
        place: Place,
        is_stateful: bool,
    ) -> None:
        import cloudpickle

        self._client, self._board, self._name = client, board, name
        self._server, self._is_stateful = place.server, is_stateful
        self._key, self._lock = uuid.uuid4().hex, threading.Lock()
        try:
            self._recipe = cloudpickle.dumps((opener, place))
        except Exception as error:
            raise DfException(f"node {name!r} cannot be sent to a worker: {error}.") from error
        workers = self._workers()
        if place.server >= len(workers):
            raise DfException(
                f"node {name!r} is placed on server {place.server}, but the cluster has "
                f"{len(workers)} workers."
            )
        self._roster = list(workers)
        self._worker = workers[self._roster[place.server]]
        self._is_home, self._is_hosted = True, False

    def run(self, step: Step, inputs: Row) -> Iterator[Row]:
        import cloudpickle

        # As bytes, because Dask would take tuples and strings among the inputs for its own tasks.
        with self._lock:
            rows, failure = cloudpickle.loads(self._persist(cloudpickle.dumps((step, inputs))))
        yield from rows
        if failure:
            raise RuntimeError(f"on worker {self._worker.address}:\n{failure}")

    def close(self) -> None:
        """Not by a task, which would stay on the scheduler for ever if its worker had died."""
        if self._client.status == "running" and self._worker in _workers_of(self._client).values():
            with contextlib.suppress(OSError, asyncio.TimeoutError):
                self._client.run(
                    _forget,
                    self._key,
                    workers=[self._worker.address],
                    callback_timeout=_SECONDS_TO_FORGET,
                )

    def _persist(self, job: bytes) -> bytes:
        for _ in range(_ATTEMPTS):
            if not self._is_home:
                self._move()
            recipe = None if self._is_hosted else self._recipe
            address, worker_id = self._worker
            future = self._client.submit(
                _run, self._key, worker_id, recipe, job, workers=[address], pure=False
            )
            if result := self._result(future):
                self._is_hosted = True
                return result
            log.warning("node %r lost its worker %s", self._name, self._worker.address)
            self._is_home = False
        raise RuntimeError(f"{_ATTEMPTS} workers died while they had this item")

    def _move(self) -> None:
        if self._is_stateful and self._is_hosted:
            if self._worker in self._workers().values():
                return  # it began on a stand-in, and its state keeps it there
            raise RuntimeError("its state died with its worker")
        deadline = time.monotonic() + _SECONDS_WITHOUT_WORKERS
        while not (workers := self._workers()):
            if time.monotonic() > deadline:
                raise RuntimeError(f"the cluster had no workers for {_SECONDS_WITHOUT_WORKERS} s")
            time.sleep(_POLL_SECONDS)
        home = successor(self._roster, self._server, workers)
        chosen = home or list(workers.values())[self._server % len(workers)]
        if chosen != self._worker:
            self.close()
            self._worker, self._key, self._is_hosted = chosen, uuid.uuid4().hex, False
        self._is_home = home is not None

    def _workers(self) -> dict[str, Worker]:
        if self._board.closed:
            raise Closed
        return _workers_of(self._client)

    def _result(self, future: Any) -> bytes | None:
        """None if the worker has gone, for which Dask would wait for ever."""
        from distributed import KilledWorker

        # Not result(timeout): its expiry cancels the transfer, which other replicas may share.
        fetch: concurrent.futures.Future[bytes | None] = asyncio.run_coroutine_threadsafe(
            self._client.gather(future, asynchronous=True), self._client.loop.asyncio_loop
        )
        try:
            while not concurrent.futures.wait([fetch], _POLL_SECONDS).done:
                if self._worker not in self._workers().values():
                    return None
            return fetch.result()
        except KilledWorker:
            return None
        except concurrent.futures.CancelledError:  # a restart cancels tasks, then ends workers
            deadline = time.monotonic() + _SECONDS_TO_LEAVE
            while self._worker in self._workers().values():
                if time.monotonic() > deadline:
                    raise
                time.sleep(_POLL_SECONDS)
            return None
        finally:
            if not fetch.done() and self._client.status == "running":
                future.cancel()


def _workers_of(client: Any) -> dict[str, Worker]:
    """By name, which outlives a restart, and in the order of their names."""
    found = client.run_on_scheduler(
        lambda dask_scheduler: {
            str(w.name): (w.address, w.server_id) for w in dask_scheduler.workers.values()
        }
    )
    return {name: Worker(*found[name]) for name in sorted(found, key=lambda n: (len(n), n))}


def successor(roster: Sequence[str], server: int, workers: Mapping[str, Worker]) -> Worker | None:
    """The worker with the name that ``server`` had at the start, or a newcomer in its place."""
    vacancies = [name for name in roster if name not in workers]
    newcomers = [worker for name, worker in workers.items() if name not in roster]
    return {**workers, **dict(zip(vacancies, newcomers))}.get(roster[server])


def _run(key: str, worker_id: str, recipe: bytes | None, job: bytes) -> bytes | None:
    import cloudpickle
    from distributed import get_worker

    if get_worker().id != worker_id:
        return None
    rows: list[Row] = []
    failure = None
    try:
        if recipe is not None and key not in _hosted:
            _hosted[key] = Replica(*cloudpickle.loads(recipe))
        # Rows before a failure still count. Other tasks share this thread, so not its context.
        contextvars.copy_context().run(rows.extend, _hosted[key].run(*cloudpickle.loads(job)))
    except BaseException:
        failure = traceback.format_exc()
    return bytes(cloudpickle.dumps((rows, failure)))


def _forget(key: str) -> None:
    _hosted.pop(key, None)
