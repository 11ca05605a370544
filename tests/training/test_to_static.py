"""Under to_static an accelerated model trains as it would in dygraph, even where Paddle's would not."""

import collections
import copy
import random
import warnings

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F

import paddle_ext as pe
from paddle_ext.training.to_static import calls
from tests.support import modes
from tests.training.twins import Block, assert_close, normal, ops_in_graphs, randomised, step

X = normal(4, 3, 18, 21)
BOTH_MODES = pytest.mark.parametrize("full_graph", [True, False])
NEEDS_GRAPHS = pytest.mark.skipif(not modes.HAS_PIR, reason="Paddle 2.6 always runs in dygraph")


def converted(model, full_graph=True):
    return paddle.jit.to_static(pe.accelerate(model), full_graph=full_graph)


def compare(make, run, full_graph=True):
    """Returns the warnings of the converted twin, and the ops of its graphs."""

    def seeded(prepare):
        paddle.seed(0), random.seed(0), np.random.seed(0)
        results = run(prepare(randomised(make())))
        return [*results, paddle.rand([2]), [random.random(), np.random.rand()]]

    with warnings.catch_warnings(record=True) as caught, ops_in_graphs() as types:
        warnings.simplefilter("always")
        results = seeded(lambda model: converted(model, full_graph))
    assert_close(results, seeded(lambda model: model), 2e-4)
    return [str(w.message) for w in caught if "accelerate" in str(w.message)], types


def steps(model, count=3, x=X):
    return [t if t is None else t.numpy() for _ in range(count) for t in step(model, x)]


def count_regions(types):
    return sum(count for name, count in types.items() if "region" in name)


@BOTH_MODES
@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.norm.eval(),
        lambda model: setattr(model.expand.weight, "stop_gradient", False),
        lambda model: setattr(model.depthwise.weight, "stop_gradient", True),
        lambda model: model.eval(),
        lambda model: model.gate.register_forward_post_hook(lambda layer, x, y: y * 2),
        lambda model: setattr(model.norm, "_epsilon", 0.5),
    ],
    ids=["one eval", "thawed", "frozen", "eval with gradients", "a hook", "an attribute"],
)
def test_a_change_takes_effect(change, full_graph):
    def run(model):
        model.expand.weight.stop_gradient = True
        before = steps(model, 2)
        change(model)
        return before + steps(model, 2)

    said, types = compare(Block, run, full_graph)
    assert not said and (count_regions(types) >= 2) == modes.HAS_PIR


@NEEDS_GRAPHS
@BOTH_MODES
def test_validation_runs_in_regions_and_each_graph_is_made_once(full_graph):
    def run(model):
        results = []
        for _ in range(3):
            model.train()
            results += steps(model, 1)
            model.eval()
            with paddle.no_grad():
                results.append(model(paddle.to_tensor(X)))
        return results

    said, types = compare(Block, run, full_graph)
    assert not said and (count_regions(types), types["conv2d"]) == (2, 0)


class Branches(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2D(3, 4, 3), nn.Sequential(nn.Conv2D(3, 4, 3), nn.ReLU())

    def forward(self, x):
        y = self.first(x) if x.mean() > 0 else self.second(x)
        return y * 2


@NEEDS_GRAPHS
def test_validation_has_regions_inside_branches():
    @paddle.no_grad()
    def run(model):
        return [model(paddle.to_tensor(X + shift)) for shift in (1, -1)]

    said, types = compare(Branches, run)
    assert not said and (count_regions(types), types["conv2d"]) == (2, 0)


class Around(nn.Layer):
    def __init__(self, function=lambda model, y: y, wrap=lambda layer: layer):
        super().__init__()
        self.conv, self.norm = wrap(nn.Conv2D(3, 4, 3, bias_attr=False)), nn.BatchNorm2D(4)
        self.function, self.calls = function, 0

    def forward(self, x):
        return self.function(self, self.norm(self.conv(x).tanh()))


def assigns(model, y):
    z = y * 3
    z[:, 0] = z[:, 1] * 2
    return z.sin() + y


def counts(model, y):
    model.calls += 1
    return y * model.calls


def keeps_a_loss(model, y):
    model.penalty = y.square().mean()
    return y


def draws(model, y):
    return y * np.random.rand()


def draws_nothing(model, y):
    return y + 0 * random.random()


def differs(model, y):
    return y * (1 if paddle.in_dynamic_mode() else 1.05)


def cannot_be_traced(model, y):
    return y * float(np.asarray(y.numpy()).std())


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Around(wrap=nn.utils.weight_norm), "Around.conv has weight_norm"),
        (lambda: Around(wrap=nn.utils.spectral_norm), "Around.conv has spectral_norm"),
        (lambda: Around(counts), "it changes Around.calls at every call"),
        (lambda: Around(keeps_a_loss), "it changes Around.penalty at every call"),
        (lambda: Around(draws), "it calls numpy.random.rand"),
        (lambda: Around(differs), "output 0 differs by 5.0%"),
        (lambda: Around(cannot_be_traced), "a trial step raises"),
    ],
    ids=[
        "weight_norm",
        "spectral_norm",
        "a counter",
        "a kept loss",
        "numpy",
        "a wrong number",
        "an error",
    ],
)
def test_a_wrong_graph_gives_way_to_dygraph_with_one_warning(make, cause):
    said, _ = compare(make, steps)
    assert [cause in each and "Around.forward runs in dygraph" in each for each in said] == [
        True
    ] * modes.HAS_PIR, said


@BOTH_MODES
def test_assignment_to_a_slice(full_graph):
    """Paddle's versions differ in whether they get it right."""
    said, _ = compare(lambda: Around(assigns), steps, full_graph)
    assert len(said) <= 1 and all("assigns to a slice" in each for each in said), said


@pytest.mark.parametrize("wrap", [nn.utils.weight_norm, nn.utils.spectral_norm])
def test_reparametrised_weights_in_the_default_mode(wrap):
    assert len(compare(lambda: Around(wrap=wrap), steps, False)[0]) <= 1


def drops(model, y):
    y = F.dropout(y, 0.3) * (paddle.rand([4, 1, 1, 1]) + 0.5)
    return F.dropout(y.tanh(), 0.2)


@BOTH_MODES
def test_checking_changes_no_statistics_gradients_or_random_state(full_graph):
    def run(model):
        model.norm.eval()
        earlier = steps(model, 1)
        model.norm.train()  # so a check comes while there are gradients to keep
        return earlier + steps(model, 2)

    assert not compare(lambda: Around(drops), run, full_graph)[0]


class Cache:
    def __init__(self):
        self.keys, self.latest, self.total = [], collections.deque(maxlen=5), paddle.zeros([1])


class Remembers(nn.Conv2D):
    def forward(self, x, cache):
        cache.keys.append(nn.functional.conv2d(x, self.weight))
        cache.latest.append(1), cache.total.add_(paddle.ones([1]))
        return paddle.concat(cache.keys)


@BOTH_MODES
def test_checking_changes_no_object_that_a_call_reaches(full_graph):
    @paddle.no_grad()
    def run(model):
        cache = Cache()
        results = [model(paddle.to_tensor(X), cache) for _ in range(2)]
        return [*results, cache.total, [len(cache.latest)]]

    compare(lambda: Remembers(3, 4, 3), run, full_graph)


def starts_with_zeros(model, y):
    has_begun, model.has_begun = hasattr(model, "has_begun"), True
    return y * (2 if has_begun else 0)


def test_a_call_that_sets_something_up_runs_in_dygraph_and_the_next_in_a_graph():
    said, types = compare(lambda: Around(starts_with_zeros), steps)
    assert not said and count_regions(types) == modes.HAS_PIR


def test_a_replaced_buffer_takes_effect():
    def run(model):
        model.register_buffer("mask", paddle.ones([4, 1, 1]))
        before = steps(model, 1)
        model.mask = paddle.full([4, 1, 1], 3.0)
        return before + steps(model, 1)

    assert not compare(lambda: Around(lambda model, y: y * model.mask), run)[0]


@NEEDS_GRAPHS
def test_a_number_that_is_set_at_every_step_ends_the_tracing():
    def run(model):
        return [t for n in range(12) for t in setattr(model, "calls", n) or steps(model, 1)]

    said, types = compare(lambda: Around(lambda model, y: y * model.calls), run)
    assert ["change so often" in each for each in said] == [True] and count_regions(types) <= 9


@BOTH_MODES
def test_a_converted_step_steps_once(full_graph):
    def losses(prepare):
        paddle.seed(0)
        model = prepare(randomised(Around()))
        optimizer = paddle.optimizer.Momentum(0.1, parameters=model.parameters())

        def train(x):
            (loss := (model(x) - 1).square().mean()).backward()
            optimizer.step(), optimizer.clear_grad()
            return loss

        if prepare is pe.accelerate:
            train = paddle.jit.to_static(train, full_graph=full_graph)
        return [train(paddle.to_tensor(X)) for _ in range(3)]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_close(losses(pe.accelerate), losses(lambda model: model))
    assert any("an optimiser itself" in str(w.message) for w in caught) == modes.HAS_PIR


class TwoHeads(Around):
    def forward(self, x):
        return (y := self.conv(x)) * 2, self.norm(y)


@BOTH_MODES
def test_a_head_that_the_loss_does_not_use_gets_no_gradient(full_graph):
    model = converted(TwoHeads(), full_graph)
    for head in (0, 0, 1):
        model(paddle.to_tensor(X))[head].square().mean().backward()
        assert model.conv.weight.grad is not None
        assert (model.norm.weight.grad is not None) == head


def test_a_function_may_name_a_variable_that_is_not_yet_set():
    pe.accelerate(Block())

    def double(x, is_late=False):
        return later(x) if is_late else x * 2

    assert paddle.jit.to_static(double, full_graph=False)(paddle.ones([1])).item() == 2
    later = None


@NEEDS_GRAPHS
def test_a_step_that_magnifies_rounding_is_not_blamed_on_the_graph():
    """With two samples of one pixel, a norm's gradient is mostly rounding."""
    paddle.seed(0)
    model = converted(paddle.vision.models.mobilenet_v2(scale=0.25, num_classes=3))
    with warnings.catch_warnings(), ops_in_graphs() as types:
        warnings.filterwarnings("error", "accelerate")
        step(model, normal(2, 3, 32, 32))
    assert count_regions(types) == 1


def sized_steps(model):
    sizes = [(4, 18, 21), (4, 12, 21), (3, 15, 9), (4, 18, 21), (1, 22, 22), (2, 10, 30)]
    return [t for n, h, w in sizes for t in steps(model, 1, normal(n, 3, h, w))]


@NEEDS_GRAPHS
def test_all_later_sizes_share_one_trace():
    said, types = compare(Block, sized_steps)
    assert not said and count_regions(types) == 2


@paddle.jit.not_to_static
def area(y):
    return y.shape[2] * y.shape[3]


def by_area(model, y):
    return y / max(area(y), 1)


@NEEDS_GRAPHS
def test_a_model_that_needs_fixed_sizes_is_traced_for_each():
    said, types = compare(lambda: Around(by_area), sized_steps)
    assert not said and count_regions(types) >= 5


@NEEDS_GRAPHS
def test_a_step_is_checked_only_once(monkeypatch):
    checks, find_fault = [], calls.find_fault
    monkeypatch.setattr(calls, "find_fault", lambda *call: checks.append(1) or find_fault(*call))
    for full_graph in (True, False):
        steps(converted(Block(), full_graph), 4)
    assert len(checks) == 2


@BOTH_MODES
def test_a_function_around_a_model(full_graph):
    stock = randomised(Block())
    fast = pe.accelerate(copy.deepcopy(stock))

    def loss(x):
        return fast(x).square().mean()

    loss = paddle.jit.to_static(loss, full_graph=full_graph)
    with ops_in_graphs() as types:
        for is_training in (True, False):
            fast.norm.training = stock.norm.training = is_training
            x = paddle.to_tensor(X)
            assert_close([loss(x), fast.norm._mean], [stock(x).square().mean(), stock.norm._mean])
    assert count_regions(types) == 2 * modes.HAS_PIR


def test_a_wrong_input_raises_and_leaves_the_model_its_graphs():
    model = converted(Block())
    with pytest.raises(ValueError, match="channels"):
        model(paddle.ones([2, 5, 9, 9]))
    with ops_in_graphs() as types:
        step(model, X)
    assert count_regions(types) == modes.HAS_PIR


@pytest.mark.filterwarnings("ignore:accelerate")
@BOTH_MODES
@pytest.mark.parametrize("function", [lambda model, y: y, draws_nothing], ids=["graph", "dygraph"])
def test_an_export_without_a_spec_finds_the_last_call(function, full_graph, tmp_path):
    model = converted(Around(function), full_graph)
    model.eval()
    with paddle.no_grad():
        model(paddle.ones([2, 3, 8, 8]))
        expected = model(paddle.to_tensor(X))
    paddle.jit.save(model, str(tmp_path / "model"))
    assert b"paddle_ext" not in next(tmp_path.glob("model.*[nl]")).read_bytes()
    assert_close(modes.predict(tmp_path / "model", X), [expected], 1e-4)


def test_restore_gives_back_paddles_own_graphs():
    model = converted(Block())
    step(model, X)
    step(pe.restore(model), X)
    assert "paddle_ext" not in str(model.forward.main_program)
