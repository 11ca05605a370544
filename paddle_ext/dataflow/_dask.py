"""A replica that lives on a worker of the user's Dask cluster."""

from __future__ import annotations

import asyncio
import concurrent.futures
import traceback
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from ._channels import Closed, Switchboard
from ._errors import DfException
from ._work import Replica, Row, Step

_POLL_SECONDS = 0.25

# On each worker, the replicas that it hosts.
_hosted: dict[str, Replica] = {}


class DaskReplica:
    """An item whose worker dies fails. Later items go to its successor, unless state was lost."""

    def __init__(
        self,
        client: Any,
        board: Switchboard,
        name: str,
        opener: Callable[[], Any],
        server: int,
        is_stateful: bool,
    ) -> None:
        import cloudpickle

        self._client, self._board, self._server, self._is_stateful = (
            client,
            board,
            server,
            is_stateful,
        )
        self._key, self._dumps = uuid.uuid4().hex, cloudpickle.dumps
        try:
            self._recipe = self._dumps(opener)
        except Exception as error:
            raise DfException(f"node {name!r} cannot be sent to a worker: {error}.") from error
        workers = self._workers()
        if server >= len(workers):
            raise DfException(
                f"node {name!r} is placed on server {server}, but the cluster has {len(workers)} "
                "workers."
            )
        self._address: str | None = workers[server]
        self._is_hosted = False

    def _workers(self) -> list[str]:
        """In the order of their names, which outlive a restart."""
        names = self._client.run_on_scheduler(
            lambda dask_scheduler: {a: str(w.name) for a, w in dask_scheduler.workers.items()}
        )
        return sorted(names, key=lambda address: (len(names[address]), names[address]))

    def run(self, step: Step, inputs: Row) -> Iterator[Row]:
        import cloudpickle

        if self._address is None:
            workers = self._workers()
            if self._is_stateful or not workers:
                raise RuntimeError(
                    "its state died with its worker" if workers else "the cluster has no workers"
                )
            self._address, self._is_hosted = workers[self._server % len(workers)], False
        # As bytes, because Dask would take tuples and strings among the inputs for its own tasks.
        recipe = None if self._is_hosted else self._recipe
        future = self._submit(_run, self._key, recipe, self._dumps((step, inputs)))
        rows, failure = cloudpickle.loads(self._result(future))
        self._is_hosted = True
        yield from rows
        if failure:
            raise RuntimeError(f"on worker {self._address}:\n{failure}")

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(function, *arguments, workers=[self._address], pure=False)

    def _result(self, future: Any) -> Any:
        """Dask would wait for ever for a worker that has gone."""
        # Not result(timeout): its expiry cancels the transfer, which other replicas may share.
        fetch = asyncio.run_coroutine_threadsafe(
            self._client.gather(future, asynchronous=True), self._client.loop.asyncio_loop
        )
        address = self._address
        try:
            while not concurrent.futures.wait([fetch], _POLL_SECONDS).done:
                if self._board.closed:
                    raise Closed
                if address not in self._workers():
                    self._address = None
                    raise RuntimeError(f"worker {address} died")
            return fetch.result()
        finally:
            if not fetch.done() and self._client.status == "running":
                future.cancel()

    def close(self) -> None:
        from distributed import fire_and_forget

        if self._address and self._client.status == "running":
            fire_and_forget(self._submit(_forget, self._key))


def _run(key: str, recipe: bytes | None, job: bytes) -> bytes:
    import cloudpickle

    rows, failure = [], None
    if recipe is not None:
        _hosted.setdefault(key, Replica(cloudpickle.loads(recipe)))
    try:
        for row in _hosted[key].run(*cloudpickle.loads(job)):
            rows.append(row)  # those before a failure still count
    except BaseException:
        failure = traceback.format_exc()
    return bytes(cloudpickle.dumps((rows, failure)))


def _forget(key: str) -> None:
    _hosted.pop(key, None)
