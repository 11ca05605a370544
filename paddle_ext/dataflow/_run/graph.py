"""FlowGraph: feeding items in and fetching results out."""

from __future__ import annotations

import copy
import numbers
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._cann import no_effect
from .._describe import deploy
from .._describe.nodes import FlowData, FlowOutput
from .._describe.topology import Topology
from .._errors import INVALID_PARAMETER, NOT_INITIALISED, SUCCESS, TIMED_OUT, DfException, log
from .._values import FlowFlag, FlowInfo, Tensor, TensorArray
from .._work import Gap, Packet, has_gap
from . import session as sessions
from .channels import Closed
from .engine import Engine
from .snapshot import snapshot

_END_OF_STREAM = FlowFlag.DATA_FLOW_FLAG_EOS


class FlowGraph:
    """The nodes that lead to ``outputs``.

    It starts at the first feed or fetch, which reads the deploy file and raises DfException for a
    mistake there. Otherwise those calls return a status code and log the reason. Timeouts are in
    milliseconds, and -1 waits for ever. Once nothing refers to it, the items already fed run
    as far as they can, and its threads end.
    """

    def __init__(
        self,
        outputs: Sequence[FlowOutput],
        graph_options: Mapping[str, Any] | None = None,
        name: str | None = None,
        graphpp_builder_async: bool = False,
    ) -> None:
        self.name = name
        self._deploy_path = sessions.deploy_path("FlowGraph: graph_options", graph_options)
        self._topology = Topology(outputs)
        self._engine: Engine | None = None
        self._transactions = 0

    def feed(
        self, feed_dict: Mapping[FlowData, Any], timeout: float = -1, partial_inputs: bool = False
    ) -> int:
        """Queues one item of any objects, waiting while the graph is full.

        Arrays, tensors and the containers that hold them are copied.
        """
        return self._feed(feed_dict, None, timeout, partial_inputs, lambda _, value: value)

    def feed_data(
        self,
        feed_dict: Mapping[FlowData, Any],
        flow_info: FlowInfo | None = None,
        timeout: float = -1,
        partial_inputs: bool = False,
    ) -> int:
        """Like ``feed``, but values become arrays that obey their FlowData's schema.

        An empty ``feed_dict`` with the EOS flag ends the stream, which sends partial batches on.
        """
        return self._feed(
            feed_dict,
            flow_info,
            timeout,
            partial_inputs,
            lambda data, value: Tensor(value, tensor_desc=data.schema).numpy().view(TensorArray),
        )

    def fetch(
        self, indexes: Sequence[int] | None = None, timeout: float = -1
    ) -> tuple[list[Any], int]:
        """The next result of all outputs, or of ``indexes``; ``([], 145000)`` if it failed.

        Where only some of them dropped the item's value, those give None.
        """
        values, _, code = self._fetch(indexes, timeout, lambda value: value)
        return values, code

    def fetch_data(
        self, indexes: Sequence[int] | None = None, timeout: float = -1
    ) -> tuple[list[Tensor], FlowInfo, int]:
        """Like ``fetch``, as Tensors and with the item's FlowInfo."""
        return self._fetch(indexes, timeout, Tensor)

    # Joins are always aligned, and a failed item is always reported in its place.
    set_contains_n_mapping_node = set_inputs_align_attrs = set_exception_catch = no_effect

    def _started(self) -> Engine | None:
        with sessions.lock:
            session = sessions.of_this_thread()
            if session is None:
                log.error("call init before feeding or fetching")
                return None
            if self._engine in session.inherited or (session.is_forked and session.client):
                log.error(
                    "a forked process cannot use its parent's running FlowGraph or Dask client; "
                    "call finalize and init in the child, or spawn it instead"
                )
                return None
            if self._engine not in session.engines:
                self._topology.arrange()  # nodes may have been wired since
                path, places = self._deploy_path or session.deploy_path, {}
                if path and path.exists():
                    places = deploy.read(path, self._topology.names)
                elif path:
                    log.warning(
                        "the deploy file %s does not exist, so each node gets one device", path
                    )
                self._engine = Engine(self, self._topology, places, session.client)
                self._transactions = 0
                session.engines.add(self._engine)
            return self._engine

    def _feed(
        self,
        values: Any,
        info: Any,
        timeout: Any,
        partial: bool,
        convert: Callable[[FlowData, Any], Any],
    ) -> int:
        engine = self._started()
        if engine is None:
            return NOT_INITIALISED
        try:
            deadline = _deadline(timeout)
            if info is not None and not isinstance(info, FlowInfo):
                raise DfException(f"flow_info must be a FlowInfo, got {info!r}.")
            info = FlowInfo() if info is None else copy.copy(info)
            if isinstance(values, Mapping) and not values and info.flow_flags & _END_OF_STREAM:
                item = dict.fromkeys(engine.inputs, Gap.SKIPPED)
            else:
                _check_inputs(values, list(engine.inputs), partial)
                item = {data: snapshot(convert(data, value)) for data, value in values.items()}
            deliveries = [
                (channel, Packet(value, info))
                for data, value in item.items()
                for channel in engine.inputs[data]
            ]
            with engine.board.lock:
                engine.feeder.put(deliveries, deadline)
                self._transactions = info.transaction_id = (
                    info.transaction_id or self._transactions + 1
                )
        except (DfException, TimeoutError, Closed) as error:
            return _code(error)
        return SUCCESS

    def _fetch(
        self, indexes: Any, timeout: Any, convert: Callable[[Any], Any]
    ) -> tuple[list[Any], FlowInfo, int]:
        engine = self._started()
        if engine is None:
            return [], FlowInfo(), NOT_INITIALISED
        try:
            row = engine.fetcher.fetch(
                [engine.outputs[i] for i in _chosen(self._topology.output_paces, indexes)],
                _deadline(timeout),
            )
            packets = [packet for packet in row if packet]
            if has_gap(packets, Gap.FAILED):
                return [], packets[0].info, INVALID_PARAMETER
            return [packet and convert(packet.value) for packet in row], packets[0].info, SUCCESS
        except (DfException, TimeoutError, Closed) as error:
            return [], FlowInfo(), _code(error)


def _check_inputs(values: Any, inputs: Sequence[FlowData], partial: bool) -> None:
    if not isinstance(values, Mapping) or not values or values.keys() - inputs:
        raise DfException("feed_dict must map FlowData inputs of this graph to values.")
    if not partial and len(values) < len(inputs):
        missing = [data.name or index for index, data in enumerate(inputs) if data not in values]
        raise DfException(
            f"feed_dict lacks the inputs {missing}; add them, or pass partial_inputs=True."
        )


def _chosen(paces: Sequence[object], indexes: Any) -> Sequence[int]:
    everything = range(len(paces))
    if indexes is None or (isinstance(indexes, (list, tuple)) and not indexes):
        indexes = everything
    elif not (
        isinstance(indexes, (list, tuple))
        and all(isinstance(i, numbers.Integral) and i in everything for i in indexes)
        and len(set(indexes)) == len(indexes)
    ):
        raise DfException(
            f"indexes must be a list of distinct numbers below {len(paces)}, got {indexes!r}."
        )
    if len({paces[index] for index in indexes}) > 1:
        raise DfException(
            "these outputs pass through different generators or batches, so their items would "
            "not line up; fetch them apart, with indexes."
        )
    return list(indexes)


def _deadline(timeout: Any) -> float | None:
    if timeout == -1:
        return None
    if not isinstance(timeout, numbers.Real) or not float(timeout) >= 0:
        raise DfException(f"timeout must be -1 or a number of milliseconds, got {timeout!r}.")
    return time.monotonic() + float(timeout) / 1000


def _code(error: Exception) -> int:
    if isinstance(error, DfException):
        log.error("%s", error.message)
        return error.error_code
    return TIMED_OUT if isinstance(error, TimeoutError) else NOT_INITIALISED
