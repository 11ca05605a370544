"""Models that Paddle's export gets wrong. The optimised Layer gives what the model gives."""

import collections
import dataclasses
import types
import warnings
from unittest import mock

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F
from paddle.static import InputSpec

import paddle_ext as pe
from paddle_ext.inference.layer import tracing
from tests.inference.graphs import STATEMENTS
from tests.inference.support import Calling, assert_agree, noise, steps
from tests.support import modes, process

pytestmark = pytest.mark.filterwarnings("ignore:optimize")


def rows(count, width=4):
    return paddle.to_tensor(noise(count, width))


def check(model, inputs, spec=None):
    """Returns the steps that ran on our kernels."""
    fast = pe.optimize(model, spec)
    with steps() as labels:
        for x in inputs:
            assert_agree(*(paddle.utils.flatten(each(x)) for each in (fast, model)))
    return labels


class WithStatement(nn.Layer):
    def __init__(self, statement):
        super().__init__()
        self.linear, self.statement = nn.Linear(4, 4), statement

    def forward(self, x):
        y = self.linear(x)
        self.statement(y)
        return y * 3


@pytest.mark.parametrize("statement", STATEMENTS)
def test_a_statement_that_works_in_place_is_kept(statement):
    assert check(WithStatement(statement), [rows(5)], [InputSpec([None, 4])])


@pytest.mark.parametrize("spec", [None, [InputSpec([None, 4])]])
def test_a_write_to_a_view_runs_as_it_is_with_one_warning(spec):
    model = WithStatement(lambda y: y.detach().scale_(2.0))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert not check(model, [rows(5), rows(5), rows(3)], spec)
    (text,) = [str(each.message) for each in caught if "optimize" in str(each.message)]
    assert "its export differs from it" in text and "a write to a view" in text


class Hooked(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.feature = nn.Linear(4, 4), nn.Linear(4, 4), None
        self.first.register_forward_post_hook(lambda _, x, y: setattr(self, "feature", y.exp()))
        self.by_lambda = lambda x: self.second(x)

    def forward(self, x):
        return self.by_lambda(self.first(x)) + self.feature


def test_hooks_and_lambdas_follow_the_copy():
    model, inputs = Hooked(), [rows(2), rows(2) + 1]
    fast = pe.optimize(model)
    with steps() as labels:
        results = [fast(x) for x in inputs]
    assert labels and model.feature is None
    assert_agree(results, [model(x) for x in inputs])


class Summing(nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", paddle.zeros([1]))

    def forward(self, x):
        paddle.assign(self.total + x.sum(), self.total)
        return self.total * 1.0


def test_state_follows_the_callers_inputs_only():
    model = Summing()
    fast = pe.optimize(model)
    with pytest.warns(UserWarning, match="a call changes its total"):
        assert [fast(paddle.ones([n])).item() for n in (2, 2, 3, 3, 2)] == [2, 4, 7, 10, 12]
    assert model.total.item() == 0


class Options:
    __slots__ = ("gain",)


@pytest.mark.parametrize("options", [Options(), types.SimpleNamespace()], ids=["slots", "dict"])
def test_an_object_that_is_changed_between_calls(options):
    fast = pe.optimize(Calling(lambda pair: pair[0] * pair[1].gain))
    for options.gain in (2.0, 3.0, 2.0):
        assert_agree([fast([rows(2), options])], [rows(2) * options.gain])


def by_hook():
    model = nn.Sequential(nn.Conv2D(1, 1, 1))
    model[0].register_forward_post_hook(lambda _, x, y: y * 2 if y.shape[2] > 20 else y)
    return model


@pytest.mark.parametrize(
    "make", [by_hook, lambda: Calling(lambda x: x * {24: 2.0}.get(x.shape[2], 1.0))]
)
def test_python_that_reads_an_open_size(make):
    inputs = [paddle.to_tensor(noise(1, 1, size, 3)) for size in (8, 24, 40)]
    check(make(), inputs, [InputSpec([1, 1, None, 3])])


def unbinding(x):
    a, b = x.reshape([x.shape[0], -1, 4]).unbind(1)
    return F.relu(a) + b


def in_pieces(x):
    return paddle.concat([x[i : i + 64] * 2 for i in range(0, x.shape[0], 64)])


@pytest.mark.parametrize("function", [unbinding, in_pieces])
def test_a_second_size_whose_export_aborts_or_hangs(function):
    check(Calling(function), [rows(count, 8) for count in (10, 20, 70)])


def test_random_numbers_stay_random():
    fast = pe.optimize(Calling(lambda x: x + float(np.random.rand())))
    assert fast(rows(1))[0, 0].item() != fast(rows(1))[0, 0].item()


def clamped_in_a_view(write):
    def function(x):
        y = x * 2
        write(y[:, :2])
        return y

    return function


@pytest.mark.parametrize(
    "write", [lambda v: v.__setitem__(v > 640, 640.0), lambda v: v.clip_(-640, 640)]
)
def test_a_write_to_a_view_that_the_first_inputs_do_not_set_off(write):
    check(Calling(clamped_in_a_view(write)), [rows(3), rows(3) * 1000])


def test_a_write_to_a_view_that_nothing_else_shows_is_traced():
    def function(x):
        y = x * 2
        corner = y[:2]
        corner[corner > 640] = 640.0
        return corner + y[2:]

    is_traced = check(Calling(function), [rows(3), rows(3) * 1000])
    assert is_traced or not modes.HAS_PIR  # whose export loses the write


class Caching(nn.Layer):
    def forward(self, x, cache):
        cache[0] = cache[0] + x
        return cache[0] * 2


@pytest.mark.parametrize("make", [lambda x: [x], lambda x: {0: x}, lambda x: x.unsqueeze(0)])
def test_a_model_that_changes_its_argument(make):
    fast, cache = pe.optimize(Caching()), make(paddle.zeros([1]))
    with pytest.warns(UserWarning, match="it changes one of its arguments"):
        assert [fast(paddle.ones([1]), cache).item() for _ in range(3)] == [2, 4, 6]


class FromTheFirstFrame(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = None

    def forward(self, x):
        self.first = x.clone() if self.first is None else self.first
        return x - self.first


class WarmingUp(nn.Layer):
    def __init__(self):
        super().__init__()
        self.clock = types.SimpleNamespace(calls=0)

    def forward(self, x):
        self.clock.calls += 1
        return x * (2.0 if self.clock.calls > 8 else 1.0)


@pytest.mark.parametrize("model", [FromTheFirstFrame, WarmingUp])
def test_state_that_three_calls_do_not_show(model):
    check(model(), [rows(2) + i for i in range(10)], [InputSpec([2, 4])])


def test_a_size_is_scaled_as_python_does_it():
    model = Calling(lambda x: x[:, : int(x.shape[1] * 0.7)] * 2)
    check(model, [rows(1, 90)], [InputSpec([1, None])])


def test_an_array_that_is_returned_stays_one():
    assert isinstance(pe.optimize(Calling(lambda x: (x * 2).numpy()))(rows(2)), np.ndarray)


def test_tracing_waits_until_other_threads_are_out_of_their_locks():
    code = """
        import threading, numpy as np, paddle_ext as pe
        from paddle_ext.inference.isolation import isolated

        def multiply():
            while busy:
                square @ square

        pe.load_ops()
        busy, square = True, np.ones((400, 400))
        threading.Thread(target=multiply).start()
        try:
            assert [isolated(int) for _ in range(25)] == [0] * 25
        finally:
            busy = False
    """
    process.python(code, env={"OMP_NUM_THREADS": "2"})


def test_a_child_does_not_touch_the_storage_of_threads_that_it_lost():
    code = """
        import threading, paddle, paddle_ext as pe
        from concurrent.futures import ThreadPoolExecutor
        from paddle_ext.inference.isolation import isolated

        def threads_that_allocate(count):
            pool, all_started = ThreadPoolExecutor(count), threading.Barrier(count)
            list(pool.map(lambda _: (paddle.ones([9]), all_started.wait()), range(count)))
            return pool

        def allocated_after_threads_end():
            threads_that_allocate(2).shutdown()
            return paddle.base.core.host_memory_stat_current_value("Allocated", 0)

        pe.load_ops()
        pool = threads_that_allocate(12)
        print(isolated(allocated_after_threads_end))
    """
    assert abs(int(process.python(code, env={"MALLOC_PERTURB_": 85}))) < 1 << 20  # freed: 0x55...


def test_a_child_never_collects_its_parents_garbage():
    code = """
        import gc, os
        from paddle_ext.inference.isolation import isolated

        class Executor:
            def __init__(self):
                self.cycle, self.process = self, os.getpid()

            def __del__(self):
                if self.process != os.getpid():
                    os._exit(1)

        os.register_at_fork(before=Executor, after_in_child=lambda: [[] for _ in range(99999)])
        assert isolated(gc.isenabled) and gc.isenabled()
    """
    process.python(code)


@pytest.mark.parametrize(
    ("dtype", "divisor"), [("float32", 47), ("int64", 47), ("float32", np.float64(47))]
)
def test_a_division_by_a_number_rounds_as_in_dygraph(dtype, divisor):
    model = Calling(lambda x: (x.astype(dtype) / divisor).astype("int32"))
    assert check(model, [paddle.to_tensor([47.0, 94.0])], [InputSpec([None])])


class Cropping(nn.Layer):
    def __init__(self, divisor, factor):
        super().__init__()
        self.divisor, self.factor = divisor, factor

    def forward(self, x):
        return F.relu(x[:, : int(x.shape[1] / self.divisor * self.factor)])


@pytest.mark.parametrize(("divisor", "factor"), [(1.1, 1), (47, 47), (49, 49), (4, 3)])
def test_arithmetic_on_an_open_size_rounds_as_python_does(divisor, factor):
    inputs = [rows(2, width) for width in (33, 47, 49, 98)]
    assert check(Cropping(divisor, factor), inputs, [InputSpec([2, None])])


class Scaling(nn.Layer):
    def forward(self, x):
        return F.relu(x[:, : int(x.shape[1] * 1000003 / 1000003)])


def test_a_product_of_a_size_that_float32_cannot_hold():
    assert check(Scaling(), [rows(2, width) for width in (19, 23)], [InputSpec([2, None])])


def test_exact_arithmetic_on_an_open_size_needs_one_trace():
    fast = pe.optimize(Cropping(4, 3), [InputSpec([2, None])])
    with mock.patch.object(tracing, "trace") as traced:
        assert list(fast(rows(2, 33)).shape) == [2, 24] and not traced.called


@dataclasses.dataclass
class Output(collections.OrderedDict):
    """Like PaddleNLP's ModelOutput: its fields, but for those that are None, are also its items."""

    logits: object
    loss: object = None
    states: object = None

    def __post_init__(self):
        self.update({name: value for name, value in vars(self).items() if value is not None})


@dataclasses.dataclass(frozen=True)
class Pair:
    first: object
    label: str
    unset: object = dataclasses.field(init=False)


@pytest.mark.parametrize("is_traceable", [True, False])
def test_outputs_keep_their_classes(is_traceable):
    def answer(x):
        y = F.relu(x)
        if not is_traceable:
            y.detach().scale_(2.0)
        return Output(logits=y * 2, states=(Pair(y + 1, "a"),))

    model = Calling(answer)
    with steps() as labels:
        result, expected = pe.optimize(model)(rows(2)), model(rows(2))
    assert bool(labels) == is_traceable and type(result) is Output and result.loss is None
    assert list(result) == ["logits", "states"] and result["logits"] is result.logits
    assert result.states[0].label == "a"
    assert_agree(*([each.logits, each.states[0].first] for each in (result, expected)))
