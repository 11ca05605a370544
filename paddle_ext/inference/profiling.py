"""``python -m paddle_ext profile``."""

from __future__ import annotations

import collections
import contextlib
import functools
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from .._ir.lowering import OP_PREFIX
from .._native.library import library, load_ops
from .._native.settings import active_isa, get_num_threads
from .._paddle import configs
from ..runtime import Session
from . import checking, files, inputs, model_file
from .isolation import Failed, isolated
from .precision.choice import Choice
from .report import Leftover
from .rewriting import read_source, rewrite

_SECONDS, _LEAST_RUNS = 1, 3
# In a .pdmodel these run their ops on other threads, where a hook would wait for Python's lock.
_CONTROL_FLOW = {"while", "conditional_block"}


class Step(NamedTuple):
    label: str
    names: str  # in the user's model
    multiply_adds: float
    bytes: float
    seconds: float


@contextlib.contextmanager
def observing(take: Callable[[Step], Any]) -> Iterator[None]:
    """On exit, ``take`` gets each step that an optimised model has run, on any thread."""
    library().paddle_ext_log_steps(True)
    try:
        yield
    finally:
        library().paddle_ext_log_steps(False)
        for line in library().paddle_ext_take_step_log().decode().splitlines():
            label, names, *costs = line.split("\t")
            take(Step(label, unquote(names.replace(" ", ", ")), *map(float, costs)))


class _Clock:
    """Times Paddle's own ops, each from its inputs' hook, or else from the op before it."""

    def __init__(self, left: Sequence[Leftover]) -> None:
        self.steps: list[Step] = []
        self.last = time.perf_counter()
        self._unnamed: dict[str, list[str]] = collections.defaultdict(list)
        for op, name, _ in left:
            self._unnamed[op].append(name)
        self._names: dict[tuple[str, str], str] = {}

    def on_input(self, *_: Any) -> None:
        self.last = time.perf_counter()

    def on_output(self, op: str, variable: str, _tensor: Any) -> None:
        seconds, op = time.perf_counter() - self.last, op.rpartition(".")[2].partition(":")[0]
        if OP_PREFIX not in (op := op.removesuffix("_instruction")):
            if (op, variable) not in self._names:  # they first run in the graph's order
                self._names[op, variable] = self._unnamed[op].pop(0) if self._unnamed[op] else ""
            self.steps.append(Step(f"Paddle's {op}", self._names[op, variable], 0, 0, seconds))
        self.last = time.perf_counter()


def _measure(run: Callable[[], list[Step]], given: checking.Inputs) -> str:
    runs, deadline = list[list[Step]](), time.monotonic() + _SECONDS
    while len(runs) < _LEAST_RUNS or time.monotonic() < deadline:
        runs.append(sorted(run(), key=lambda step: step[:2]))
    shapes = {name: list(x.shape) for name, x in given.items()}
    return f"inputs {shapes}, {active_isa()}, {get_num_threads()} thread(s)\n{_table(runs)}"


def _on_a_session(file: Path, given: checking.Inputs) -> str:
    session = Session(file, threads=get_num_threads())

    def run() -> list[Step]:
        with observing((steps := list[Step]()).append):
            session.run(given)
        return steps

    return _measure(run, given)


def _in_a_predictor(graph: Path, left: Sequence[Leftover], given: checking.Inputs) -> str:
    predictor = configs.open_predictor(configs.default(graph, get_num_threads()))
    takes_hooks = graph.suffix == ".json" or _CONTROL_FLOW.isdisjoint(each.op for each in left)
    clock = _Clock(left)
    if takes_hooks:
        predictor.register_output_hook(clock.on_output)
    if takes_hooks and hasattr(predictor, "register_input_hook"):  # Paddle 2.6 has none
        predictor.register_input_hook(clock.on_input)

    def run() -> list[Step]:
        clock.steps, clock.last = [], time.perf_counter()
        with observing(clock.steps.append):
            checking.run(predictor, given)
            seconds = time.perf_counter() - clock.last
        if not takes_hooks:
            rest = seconds - sum(step.seconds for step in clock.steps)
            kinds = ", ".join(dict.fromkeys(each.op for each in left))
            clock.steps.append(Step("Paddle's ops together", kinds, 0, 0, rest))
        return clock.steps

    return _measure(run, given)


def _table(runs: Sequence[Sequence[Step]]) -> str:
    """Each step's best time, the slowest first. A step in a loop is added up."""
    steps: dict[tuple[str, str], list[Step]] = collections.defaultdict(list)
    for same in zip(*runs):
        steps[same[0][:2]].append(min(same, key=lambda step: step.seconds))
    times = {key: sum(step.seconds for step in own) for key, own in steps.items()}
    total = sum(times.values()) or 1e-9
    lines = [f"{'ms':>9} {'share':>6} {'GMAC/s':>7} {'times':>6}  step: names"]
    for key in sorted(times, key=times.__getitem__, reverse=True):
        rate = sum(step.multiply_adds for step in steps[key]) / max(times[key], 1e-9) / 1e9
        numbers = (
            f"{times[key] * 1e3:9.3f} {times[key] / total:6.1%} {f'{rate:.0f}' if rate else '':>7}"
        )
        lines.append(f"{numbers} {len(steps[key]):6}  {key[0]}: {key[1]}")
    return "\n".join([*lines, f"{total * 1e3:9.3f} in all"])


def _run_once(serving: checking.Serving, model: Path, given: checking.Inputs) -> None:
    serving(model)(given)


def profile(model: str, paths: Sequence[str], words: Sequence[str]) -> str:
    """As ``run`` would serve it, on the first of the given inputs or else on made-up ones.

    Raises ValueError or OSError.
    """
    source = files.find_graph(Path(model).expanduser())
    declared = read_source(source).inputs
    choices = [inputs.read_file(path, declared) for path in paths[:1]] or checking.guesses(
        declared, inputs.read_shapes(words, declared)
    )
    load_ops()
    with tempfile.TemporaryDirectory() as folder:
        serving: checking.Serving = checking.on_a_session
        try:
            model_file.write(source, converted := Path(folder, "model.pext"), Choice())
            measure = functools.partial(_on_a_session, converted)
        except model_file.NotWhole:
            left = rewrite(source, converted := Path(folder, source.name), Choice()).left
            measure = functools.partial(_in_a_predictor, converted, left)
            serving = checking.under(configs.default)
        failures = []
        for given in choices:
            try:  # apart, since Paddle crashes on some sizes
                isolated(functools.partial(_run_once, serving, converted, given))
            except Failed as failure:
                failures.append(failure)
            else:
                return measure(given)
    raise ValueError(f"profile: the model fails ({failures[0]}); give --input or --shape.")
