"""Chooses, for each call of a converted function, a graph that has been checked, or dygraph."""

from __future__ import annotations

import collections
import dataclasses
import gc
import logging
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import paddle

from ... import _paddle
from ..._paddle.diverting import diverting
from ..._paddle.exporting import noticing_open_sizes
from ..._paddle.pir import PirGraph
from ..._paddle.snapshots import sublayers_of, what_a_trace_fixes
from ..._paddle.static_functions import Converted, Graphs, Shapes, in_signature_order
from .. import marks
from ..regions.replacing import replace_regions
from .checking import Unchecked, Unsettled, find_fault

_log = logging.getLogger("paddle_ext")
_MOST_STATES = 8  # of the layers; a schedule may unfreeze them one by one
_CALLS_A_TRACE_COSTS = 50  # with its check, roughly
_ASSIGNMENTS = {
    "set_value_",
    "set_value_with_tensor_",
    "set_value",
    "set_value_with_tensor",
    "index_put_",
}


@dataclasses.dataclass
class _Family:
    """The calls that differ only in their tensors' sizes."""

    first: Shapes
    opened: Shapes  # with None for each size that has varied
    can_open: bool = True
    checked: set[Hashable] = dataclasses.field(default_factory=set)

    def graph_for(self, shapes: Shapes) -> Shapes:
        """The first sizes keep a graph of their own, which may be faster. The rest share one."""
        if shapes == self.first or not self.can_open:
            return shapes
        self.opened = tuple(map(_opened, self.opened, shapes))
        return self.opened


def _opened(known: Sequence[Any], shape: Sequence[Any]) -> Sequence[Any]:
    sizes = [n if n == m else None for n, m in zip(known, shape)]
    if len(sizes) == 4 and sizes[1] is not None and None in sizes[2:]:  # images of a new size
        return None, sizes[1], None, None
    return tuple(sizes)


@dataclasses.dataclass
class _Traces:
    """Of one function, while its layers are in one state."""

    graphs: Graphs
    families: dict[Hashable, _Family] = dataclasses.field(default_factory=dict)


def run(function: Converted, arguments: Any, options: dict[str, Any]) -> Any:
    roots = function.layers_in_reach((arguments, options))
    layers = sublayers_of(roots)
    if not any(map(marks.is_marked, layers)) or paddle.get_device().startswith(("gpu", "xpu")):
        return function.as_paddle_would(*arguments, **options)
    # What to_static leaves in dygraph is then taken too.
    with diverting():
        function.note_for_export(arguments, options)
        if not function.notes.get("runs_in_dygraph") and (traces := _traces_of(function, layers)):
            leaves = in_signature_order(function, arguments, options)
            shapes = tuple(tuple(x.shape) for x in leaves if _is_array(x))
            kinds = paddle.is_grad_enabled(), *(_kind_of(x, function) for x in leaves)
            family = traces.families.setdefault(kinds, _Family(shapes, shapes))
            call = _Call(function, roots, traces.graphs, arguments, options)
            if call.choose_graph(family, shapes):
                return call.run(family)
        return function.in_dygraph(*arguments, **options)


def _traces_of(function: Converted, layers: Sequence[Any]) -> _Traces | None:
    states = function.notes.setdefault("states", collections.OrderedDict())
    counts = function.notes.setdefault("counts", collections.Counter())
    counts["calls"] += 1
    if counts["states"] > _MOST_STATES + counts["calls"] / _CALLS_A_TRACE_COSTS:
        _give_way(function, "its layers change so often that tracing costs more than it gains")
        return None
    if (state := what_a_trace_fixes(layers)) not in states:
        counts["states"] += 1
        states[state] = _Traces(Graphs(_edit))
        if len(states) > _MOST_STATES:
            states.popitem(last=False)
    states.move_to_end(state)
    traces: _Traces = states[state]
    return traces


def _give_way(function: Converted, reason: str | None) -> None:
    function.notes.update(runs_in_dygraph=True, states=None)
    # The legacy IR has no regions, so there dygraph is much the faster, and no loss.
    if _paddle.HAS_PIR or paddle.get_device() != "cpu":
        warnings.warn(
            f"accelerate: {function.name} runs in dygraph, not under to_static: {reason}. "
            "It is still accelerated.",
            stacklevel=7,
        )


def _edit(program: Any, trains: bool) -> None:
    with diverting(False):
        replace_regions(PirGraph(program), trains)


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, (_paddle.EagerTensor, np.ndarray))


def _kind_of(leaf: Any, function: Converted) -> Any:
    """A full graph is traced anew for each Python value. SOT decides that for itself."""
    if _is_array(leaf):
        return str(leaf.dtype), leaf.ndim, getattr(leaf, "stop_gradient", True)
    return leaf if function.is_full_graph and isinstance(leaf, (int, float, str)) else type(leaf)


class _Call:
    def __init__(
        self,
        function: Converted,
        roots: Sequence[Any],
        graphs: Graphs,
        arguments: Any,
        options: Any,
    ) -> None:
        self._function, self._roots, self._graphs = function, roots, graphs
        self._arguments, self._options = arguments, options
        self._shapes: Shapes = ()
        # Otherwise Paddle itself decides which sizes a graph leaves open.
        self._opens = function.is_full_graph and not function.has_input_spec

    def choose_graph(self, family: _Family, shapes: Shapes) -> bool:
        """Checks it if it is new. False means that this call must run in dygraph."""
        self._shapes = family.graph_for(shapes)
        if self._shapes in family.checked:
            return True
        try:
            fault = self._find_fault()
        except Unchecked as reason:
            _log.debug("accelerate: %s was not checked: %s", self._function.name, reason)
            return True
        except Unsettled as change:
            _log.debug("accelerate: %s sets %s, in dygraph", self._function.name, change)
            self._function.notes["counts"]["states"] += 1
            return False
        if fault and self._opens and self._shapes != shapes:
            _log.debug("accelerate: %s needs a trace for each size: %s", self._function.name, fault)
            family.can_open = False
            return self.choose_graph(family, shapes)
        if fault or (not _paddle.HAS_PIR and paddle.get_device() == "cpu"):
            _give_way(self._function, fault)
            return False
        family.checked.add(self._shapes)
        return True

    def _find_fault(self) -> str | None:
        def in_graph(*arguments: Any, **options: Any) -> Any:
            if not (self._opens and any(None in shape for shape in self._shapes)):
                return self._in_graph(*arguments, **options)
            with noticing_open_sizes() as culprits:
                result = self._in_graph(*arguments, **options)
            if culprits:
                raise ValueError(f"{culprits[0]} takes a size for a fixed number")
            return result

        gc.collect()  # Paddle can crash if a dropped graph is freed in the middle of a trace
        fault = find_fault(self._function, in_graph, self._roots, self._arguments, self._options)
        if fault and self._graphs.op_types & _ASSIGNMENTS:
            return f"{fault}; it assigns to a slice, which is a known cause"
        return fault

    def _in_graph(self, *arguments: Any, **options: Any) -> Any:
        shapes = self._shapes if self._opens else None
        return self._function.in_graphs(self._graphs, shapes, *arguments, **options)

    def run(self, family: _Family) -> Any:
        before = self._graphs.count
        result = self._in_graph(*self._arguments, **self._options)
        if self._graphs.count > before:  # SOT has made a graph unasked, so the next call checks it
            family.checked.discard(self._shapes)
        return result
