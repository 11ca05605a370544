"""``optimize``, on Layers."""

import collections
import copy
import os
import pickle
import types
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.static import InputSpec

import paddle_ext as pe
from paddle_ext.inference.layer import tracing
from tests.inference.support import (
    Calling,
    assert_agree,
    count_packed_models,
    export,
    noise,
    small_network,
    steps,
)
from tests.support import modes, process

X = paddle.to_tensor(noise(2, 3, 12, 17))
ANY_SIZE = [InputSpec([None, 3, None, None])]
DOUBLE = pe.numpy_op(InputSpec([None] * 4), name="test_optimize.double")(lambda x: 2 * x)
Pair = collections.namedtuple("Pair", "total rank")


class Structured(nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2D(3, 4, 1)

    def forward(self, batch, gain=1.0, mask=None):
        y = self.conv(batch["image"]) * gain + batch["offsets"][0]
        return {
            "twice": [y, y],
            "input": batch["image"],
            "pair": Pair(y.sum(), y.argmax(1)),
            "no": None,
            "text": "a",
        }


class Branching(nn.Layer):
    def __init__(self):
        super().__init__()
        self.before, self.inside, self.after = (nn.Conv2D(3, 3, 1) for _ in range(3))

    def forward(self, x):
        y = self.before(x)
        if x.mean() > 0:
            y = self.inside(y)
        count = paddle.zeros([1])
        while count < 2:
            y, count = y * 0.5, count + 1
        return self.after(y) + y


def test_gives_the_outputs_of_eval_and_leaves_the_model_alone():
    model = small_network()
    expected = model(X)
    model.train()
    before = [set(vars(layer)) for layer in model.sublayers(True)]
    fast = pe.optimize(model)
    with steps() as labels:
        result = fast(paddle.to_tensor(X, stop_gradient=False))
    assert_agree([result], [expected])
    assert result.stop_gradient and any(label.startswith("depthwise") for label in labels)
    assert model.training and before == [set(vars(layer)) for layer in model.sublayers(True)]


@pytest.mark.parametrize("spec", [None, ANY_SIZE])
def test_is_frozen_when_it_is_made(spec):
    model = small_network()
    expected, fast = model(X), pe.optimize(model, spec)
    model[0].weight.set_value(paddle.zeros_like(model[0].weight))
    assert_agree([fast(X)], [expected])


def test_keeps_the_structure_of_arguments_and_outputs():
    model, batch = Structured(), {"image": X, "offsets": [paddle.ones([1])]}
    fast = pe.optimize(model)
    for options in ({}, {"gain": 2.0}, {"gain": 1.0}):
        result, expected = fast(batch=batch, **options), model(batch, **options)
        assert (list(result), type(result["pair"])) == (list(expected), Pair)
        assert (result.pop("no"), result.pop("text")) == (expected.pop("no"), expected.pop("text"))
        assert_agree(paddle.utils.flatten(result), paddle.utils.flatten(expected))


def test_without_a_spec_it_is_traced_again_only_when_a_size_first_changes():
    model = small_network()
    fast = pe.optimize(model)
    with mock.patch.object(tracing, "trace", wraps=tracing.trace) as trace:
        for width in (8, 8, 9, 30, 8):
            x = paddle.to_tensor(noise(1, 3, 8, width))
            assert_agree([fast(x)], [model(x)])
    assert trace.call_count == 2  # width 8, and any width


class Looping(nn.Layer):
    def forward(self, x):
        return [x[i] + 1 for i in range(x.shape[0])]


@pytest.mark.parametrize(
    "model",
    [
        Calling(eval("lambda x: x / x.shape[0]")),  # without source, so export cannot convert it
        Calling(lambda x: paddle.stack(paddle.unbind(x + 1))),
        Looping(),
        nn.AdaptiveAvgPool2D((2, None)),
    ],
    ids=["unconverted", "unbind", "loop", "pool"],
)
def test_a_model_that_must_know_its_sizes(model):
    fast = pe.optimize(model)
    for size, scale in ((2, 0), (3, 0), (2, 1), (3, 1)):
        x = paddle.to_tensor(noise(size, 3, 4, size)) * scale
        assert_agree(*(paddle.utils.flatten(each(x)) for each in (fast, model)))


@pytest.mark.parametrize(
    "model",
    [
        Calling(eval("lambda x: x.exp() if x.shape[0] > 2 else x.tanh()")),
        Calling(lambda x: nn.functional.softmax(x.mean([2, 3], keepdim=True).squeeze())),
        Calling(lambda x: x.exp().squeeze(0) + 1),
    ],
    ids=["branch", "squeeze", "squeeze the batch"],
)
@pytest.mark.parametrize("batches", [(3, 1, 3), (1, 3, 1)])
def test_an_earlier_size_still_gives_its_result(model, batches):
    fast = pe.optimize(model)
    for batch in batches:
        x = paddle.to_tensor(noise(batch, 3, 4, 5))
        assert_agree([fast(x)], [model(x)])


def test_a_size_that_is_returned_stays_a_number():
    fast = pe.optimize(Calling(lambda x: (x.exp(), x.shape[3])))
    widths = [fast(X[..., :width])[1] for width in (5, 6, 7)]
    assert widths == [5, 6, 7] and set(map(type, widths)) == {int}


def test_an_argument_that_is_changed_between_calls():
    fast = pe.optimize(Calling(lambda pair: pair[0] * pair[1].gain))
    settings = types.SimpleNamespace()
    for settings.gain in (2.0, 3.0):
        assert_agree([fast([X, settings])], [X * settings.gain])


def test_prelu_of_a_single_number():
    model, x = nn.PReLU(), paddle.to_tensor(-2.0)
    assert_agree([pe.optimize(model)(x)], [model(x)])


def test_the_order_of_a_dict_counts():
    model = Calling(lambda batch: paddle.concat(list(batch.values())))
    fast = pe.optimize(model)
    for batch in ({"b": X, "a": -X}, {"a": -X, "b": X}):
        assert_agree([fast(batch)], [model(batch)])


def test_the_last_row_and_the_empty_slice_from_it():
    begin = -1 if modes.HAS_PIR else 0  # Paddle 2.6 exports no slice that ends before it begins
    model = Calling(lambda x: [x.exp()[:, -1], paddle.slice(x.exp(), [1], [begin], [0])])
    assert_agree(pe.optimize(model)(X), model(X))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers(kind):
    model = nn.Sequential(nn.Linear(17, 4), kind(4, 5))
    model.eval()
    assert_agree(*(paddle.utils.flatten(each(X[0])) for each in (pe.optimize(model), model)))


class Decorated(nn.Linear):
    @paddle.jit.to_static(full_graph=True)
    def forward(self, x):
        return x @ self.weight


@pytest.mark.parametrize(
    "make", [lambda: paddle.jit.to_static(nn.Linear(17, 2)), lambda: Decorated(17, 2)]
)
def test_a_model_under_to_static(make):
    model = make()
    expected, fast = X @ model.weight, pe.optimize(model)
    model.weight.set_value(paddle.zeros_like(model.weight))
    assert_agree([fast(X)], [expected])


def test_tensors_inside_another_object_are_left_to_the_model():
    fast = pe.optimize(Calling(lambda x: types.SimpleNamespace(y=x + 1)))
    with pytest.warns(UserWarning, match="it returns a SimpleNamespace; return tensors"):
        assert_agree([fast(X).y], [X + 1])


def test_a_bare_shape_is_no_spec():
    with pytest.raises(ValueError, match="must take a tensor"):
        pe.optimize(nn.ReLU(), [[1, 3]])


@pytest.mark.parametrize(
    "x", [X[:, :2], X[0], X.astype("float64")], ids=["channels", "rank", "dtype"]
)
def test_an_input_outside_the_spec_is_refused(x):
    fast = pe.optimize(nn.Conv2D(3, 3, 1), ANY_SIZE)
    with pytest.raises(
        ValueError, match=r"must be like \(float32 \[-1, 3, -1, -1\]\).* got \(float"
    ):
        fast(x)


def test_control_flow():
    model = Branching()
    fast = pe.optimize(model, ANY_SIZE)
    for x in (X + 1, X - 1):
        assert_agree([fast(x)], [model(x)])


def test_float64_stays_with_paddle():
    model, x = nn.Conv2D(3, 3, 1), X.astype("float64")
    model.to(dtype="float64")
    with steps() as labels:
        np.testing.assert_array_equal(pe.optimize(model)(x).numpy(), model(x).numpy(), strict=True)
    assert not labels


def test_a_model_that_calls_back_into_python():
    model = Calling(lambda x: DOUBLE(x.exp()).tanh())
    with steps() as labels:
        assert_agree([pe.optimize(model)(X)], [model(X)])
    assert len(labels) == 2


def test_takes_our_own_convolution():
    model = pe.accelerate(
        nn.Sequential(pe.DepthwiseConv2D(3, 3, depth_multiplier=2), nn.Conv2D(6, 6, 3, groups=6))
    )
    with steps() as labels:
        assert_agree([pe.optimize(model)(X)], [model(X)])
    assert sum("3x3" in label for label in labels) == 2


def test_can_be_exported(tmp_path):
    model = small_network()
    fast = pe.optimize(model, ANY_SIZE)
    paddle.jit.save(fast, str(tmp_path / "model"), ANY_SIZE)
    predictor = modes.open_predictor(tmp_path / "model")
    with steps() as labels:
        assert_agree(modes.predict(predictor, X.numpy()), [model(X)])
    assert labels and predictor.get_input_names() == ["input"]
    assert_agree([paddle.jit.load(str(tmp_path / "model"))(X), fast(X)], [model(X)] * 2)


def test_exporting_before_the_first_call_says_what_to_do(tmp_path):
    with pytest.raises(ValueError, match="give input_spec to optimize or call it once first"):
        paddle.jit.save(pe.optimize(small_network()), str(tmp_path / "model"), ANY_SIZE)


def test_threads_may_share_it_from_the_first_call():
    model = small_network()
    fast, inputs = pe.optimize(model, ANY_SIZE), [X * scale for scale in range(40)]
    with ThreadPoolExecutor(12) as pool:
        assert_agree(list(pool.map(fast, inputs)), [model(x) for x in inputs])


def test_it_can_be_traced_on_any_thread():
    model = small_network()
    fast, inputs = pe.optimize(model), [X[:1], X, X[:1]]
    with ThreadPoolExecutor(1) as pool:
        assert_agree(list(pool.map(fast, inputs)), [model(x) for x in inputs])


def test_what_is_already_a_graph_is_refused(tmp_path):
    loaded = paddle.jit.load(str(export(small_network(), tmp_path / "model", [1, 3, 8, 8])))
    with pytest.raises(TypeError, match="give its files to optimize_saved"):
        pe.optimize(loaded)
    with pytest.raises(TypeError, match="an optimised model cannot be"):
        pe.optimize(pe.optimize(small_network()))


def test_copies_and_pickles_run_on_our_kernels():
    model = small_network()
    fast = pe.optimize(model, ANY_SIZE)
    for twin in (copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        with steps() as labels:
            assert_agree([twin(X)], [model(X)])
        assert labels


def test_its_threads_and_packed_weights_go_with_it():
    def held():
        return count_packed_models(), len(os.listdir("/proc/self/task"))

    before = held()
    fast = pe.optimize(small_network())
    fast(X)
    assert held()[0] == before[0] + 1
    del fast
    assert held()[0] == before[0] and held()[1] <= before[1]


def test_it_runs_in_a_child_that_is_forked_after_a_call():
    code = """
        import os, signal, paddle, paddle_ext as pe
        from tests.support.process import workers

        class Network(paddle.nn.Conv2D):
            def forward(self, x):  # float64 stays with Paddle, which multiplies on OpenMP's threads
                y = paddle.nn.Conv2D.forward(self, x).reshape([-1, 248]).astype("float64")
                return paddle.matmul(y, y, transpose_y=True).astype("float32")

        fast, x = pe.optimize(Network(8, 8, 3)), paddle.randn([2, 8, 64, 64])
        paddle.matmul(paddle.ones([500, 500]), paddle.ones([500, 500]))  # starts OpenMP's threads
        expected = fast(x)
        if os.fork() == 0:
            signal.alarm(60)
            print(paddle.allclose(fast(x), expected).item(), len(workers()), flush=True)
            os._exit(0)
        os.wait()
    """
    env = {"OMP_NUM_THREADS": 2, "KMP_INIT_AT_FORK": "FALSE"}  # importing sklearn sets the second
    assert process.python(code, env=env).endswith("True 1\n")


@pytest.mark.parametrize(
    ("arguments", "text"),
    [(["model.json"], "optimize_saved takes"), ([nn.ReLU(), ANY_SIZE[0]], "must be a list")],
)
def test_bad_arguments(arguments, text):
    with pytest.raises(TypeError, match=text):
        pe.optimize(*arguments)
