import copy
import logging
import pickle
import warnings
from unittest import mock

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F

import paddle_ext as pe
from paddle_ext import _paddle
from tests.support import modes, process
from tests.training.twins import assert_close, step

X = np.random.default_rng(0).standard_normal((2, 4, 9, 10), "float32")


class Doubled(nn.Conv2D):
    def forward(self, x):
        return 2 * super().forward(x)

    if not modes.HAS_PIR:  # Paddle 2.6 cannot convert a bare super()

        def forward(self, x):
            return 2 * super(Doubled, self).forward(x)  # noqa: UP008


class Standardised(nn.Conv2D):
    def forward(self, x):
        return F.conv2d(x, self.weight - self.weight.mean(), groups=self._groups)


def network():
    return nn.Sequential(
        nn.Conv2D(4, 8, 3, padding=1, groups=4, padding_mode="reflect"),
        Doubled(8, 8, 3, stride=2, padding="SAME", dilation=2, groups=8, bias_attr=False),
        nn.Conv2D(8, 4, 1, groups=2),
        Standardised(4, 4, 3, groups=4, bias_attr=False),
    )


def our_calls(model, x=X):
    with mock.patch.object(_paddle, "run_eager_op", wraps=_paddle.run_eager_op) as eager:
        model(paddle.to_tensor(x, stop_gradient=False))
    return sum("depthwise" in call.args[0] for call in eager.call_args_list)


def test_results_and_gradients_are_kept():
    stock = network()
    fast = pe.accelerate(copy.deepcopy(stock))
    results = []
    for model in (stock, fast):
        y = model(paddle.to_tensor(X))
        y.square().sum().backward()
        results.append([y, *(parameter.grad for parameter in model.parameters())])
    for expected, result in zip(*results):
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)
    assert (our_calls(stock), our_calls(fast)) == (0, 3)


def test_the_model_keeps_its_identity():
    model, seen = network(), []
    model[0].register_forward_post_hook(lambda layer, x, y: seen.append(y.shape))
    layers, state, text = model.sublayers(), model.state_dict(), repr(model)
    assert pe.accelerate(model) is model
    assert all(a is b for a, b in zip(layers, model.sublayers()))
    assert [(k, id(v)) for k, v in model.state_dict().items()] == [
        (k, id(v)) for k, v in state.items()
    ]
    assert isinstance(model[1], Doubled)
    assert repr(model) == text
    model(paddle.to_tensor(X))
    assert seen == [[2, 8, 9, 10]]


def test_twice_is_once_and_restore_undoes_it():
    model = pe.accelerate(pe.accelerate(network()))
    clone = copy.deepcopy(model)
    assert pe.restore(model) is model
    assert [type(layer) for layer in model] == [nn.Conv2D, Doubled, nn.Conv2D, Standardised]
    assert (our_calls(model), our_calls(clone)) == (0, 3)


def test_types_stay_so_tools_that_look_them_up_work():
    from paddle.quantization import PTQ, QAT, QuantConfig, observers, quanters

    def layers_after_tools(model):
        quanter, observer = quanters.FakeQuanterWithAbsMaxObserver(), observers.AbsmaxObserver()
        trained = QAT(QuantConfig(quanter, quanter)).quantize(model)
        model.eval()
        calibrated = PTQ(QuantConfig(observer, observer)).quantize(model)
        return [[type(layer) for layer in m.sublayers()] for m in (model, trained, calibrated)]

    stock = nn.Sequential(nn.Conv2D(4, 4, 3, groups=4))
    assert layers_after_tools(pe.accelerate(copy.deepcopy(stock))) == layers_after_tools(stock)


@pytest.mark.parametrize(
    "clone",
    [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))][: 2 + modes.PICKLES_LAYERS],
)
@pytest.mark.parametrize("kind", [nn.Conv2D, Doubled])
def test_a_copy_is_accelerated_and_stands_alone(kind, clone):
    layer = pe.accelerate(kind(4, 4, 3, groups=4))
    expected, copied = layer(paddle.to_tensor(X)), clone(layer)
    layer._stride = [2, 2]
    assert (type(copied), our_calls(copied), our_calls(pe.restore(layer))) == (kind, 1, 0)
    np.testing.assert_array_equal(copied(paddle.to_tensor(X)), expected)


@pytest.mark.parametrize(
    "layer", [lambda: pe.accelerate(nn.Conv2D(8, 8, 3, groups=8)), lambda: pe.DepthwiseConv2D(8, 3)]
)
@pytest.mark.parametrize("mode", ["dygraph", "to_static"])
def test_a_divisor_of_the_channels_is_refused(layer, mode):
    with pytest.raises(ValueError, match="x must have the layer's 8 channels, got 4"):
        modes.run(mode, layer(), X)


def test_a_program_refuses_a_divisor_of_its_channels(static_mode, tmp_path):
    """In the predictor, which does not check what it is fed."""
    with modes.program(static_mode) as (main, startup):
        x = paddle.static.data("x", [None, 8, 9, 10])
        y = F.conv2d(x, paddle.static.create_parameter([8, 1, 3, 3], "float32"), groups=8)
        pe.accelerate(main)
        executor = paddle.static.Executor()
        executor.run(startup)
        paddle.static.save_inference_model(str(tmp_path / "m"), [x], [y], executor)
    with pytest.raises(ValueError, match="x must have the layer's 8 channels, got 4"):
        modes.predict(tmp_path / "m", X)


@pytest.mark.parametrize(
    "layer",
    [
        (4, 64, 3, 1, 0, 1, 4),
        (3, 21, 4, 4, 0, 1, 3),
        (4, 4, 3, 8, 0, 1, 4),
    ],
    ids=str,
)
def test_layers_that_paddle_runs_faster_are_left(layer):
    with pytest.warns(UserWarning, match="nothing was taken.*Paddle does faster"):
        assert our_calls(pe.accelerate(nn.Conv2D(*layer)), X[:, : layer[0]]) == 0


def test_warns_only_when_it_finds_nothing_to_take():
    with pytest.warns(UserWarning, match="nothing was taken.*no kernel for Embedding"):
        pe.accelerate(nn.Sequential(nn.Embedding(3, 4), nn.Tanh()))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "accelerate")
        pe.accelerate(pe.accelerate(network()))


def test_logs_one_line_and_detail_on_request(caplog):
    def model():
        return nn.Sequential(*network(), nn.BatchNorm2D(4, data_format="NHWC"))

    with caplog.at_level(logging.INFO, "paddle_ext"):
        pe.accelerate(model())
    assert caplog.messages == ["accelerate: swapped 4 and left 1"]
    with caplog.at_level(logging.DEBUG, "paddle_ext"):
        pe.accelerate(model())
    assert "accelerate: 4: left (channels last)" in caplog.messages


def test_other_devices_keep_paddles_convolution(monkeypatch):
    model = network()
    expected = model(paddle.to_tensor(X))
    monkeypatch.setattr(_paddle, "device_of", lambda x: "gpu")
    monkeypatch.setattr(_paddle, "is_dense_on_cpu", lambda x: False)
    np.testing.assert_array_equal(pe.accelerate(model)(paddle.to_tensor(X)), expected)
    assert our_calls(model) == 0


@pytest.mark.parametrize("function", [pe.accelerate, pe.restore])
def test_other_objects_are_refused(function):
    with pytest.raises(TypeError, match=r"must be a paddle\.nn\.Layer.* got dict"):
        function({})


@pytest.mark.parametrize("full_graph", [True, False])
def test_to_static(full_graph):
    stock = network()
    fast = paddle.jit.to_static(pe.accelerate(copy.deepcopy(stock)), full_graph=full_graph)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "accelerate")
        assert_close(step(fast, X), step(stock, X), 1e-4)


def test_saved_model_runs_and_trains_in_a_new_process(tmp_path):
    model = network()
    y, dx = modes.run("dygraph", model, X, upstream=np.ones((2, 4, 3, 3), "float32"))
    np.savez(tmp_path / "io.npz", x=X, y=y, dx=dx)
    spec = paddle.static.InputSpec([None, 4, None, None])
    paddle.jit.save(pe.accelerate(model), str(tmp_path / "model"), [spec])
    graph = tmp_path / ("model.json" if modes.HAS_PIR else "model.pdmodel")
    assert b"paddle_ext_depthwise_conv2d" in graph.read_bytes()
    code = """
        import numpy as np, paddle, paddle_ext as pe
        from tests.support.modes import HAS_PIR, predict
        pe.load_ops()
        io = np.load("io.npz")
        x = paddle.to_tensor(io["x"], stop_gradient=False)
        model = paddle.jit.load("model")
        model.train()
        y = model(x)
        y.sum().backward()
        np.testing.assert_allclose(y, io["y"], atol=1e-4)
        if HAS_PIR:  # on Paddle 2.6, a stock model loses its gradients here too
            np.testing.assert_allclose(x.grad, io["dx"], atol=1e-4)
        np.testing.assert_allclose(predict("model", io["x"])[0], io["y"], atol=1e-4)
    """
    process.python(code, cwd=tmp_path)


def op_types(main):
    return [
        node.type.removeprefix("legacy.")
        for nodes in _paddle.read_graph(main).blocks
        for node in nodes
    ]


@pytest.mark.parametrize("when", ["before minimize", "after minimize", "after a run"])
def test_program_trains_alike_and_keeps_the_fetch_list(static_mode, when):
    def train(accelerate):
        with modes.program(static_mode) as (main, startup):
            x = paddle.static.data("x", [None, 4, 9, 10])
            weight, other = (
                paddle.static.create_parameter(
                    shape, "float32", default_initializer=nn.initializer.Assign(np.resize(X, shape))
                )
                for shape in ([8, 1, 3, 3], [8, 1, 2, 2])
            )
            hidden = F.conv2d(x, weight, padding=1, groups=4)
            held = {"output": (F.conv2d(hidden, other, padding="SAME", dilation=2, groups=8),)}
            loss = paddle.mean(paddle.pow(held["output"][0], 2))
            accelerate(main, "before minimize")
            _, gradients = paddle.optimizer.SGD(0.01).minimize(loss)
            accelerate(main, "after minimize")
            executor = paddle.static.Executor()
            executor.run(startup)
            executor.run(main, {"x": X}, [loss])
            accelerate(main, "after a run")
            fetch = [loss, hidden, held["output"][0], *(gradient for _, gradient in gradients)]
            return executor.run(main, {"x": X}, fetch), [t for t in op_types(main) if "conv" in t]

    expected, _ = train(lambda main, now: None)
    results, types = train(lambda main, now: now == when and pe.accelerate(pe.accelerate(main)))
    assert types == ["paddle_ext_depthwise_conv2d"] * 2 + ["paddle_ext_depthwise_conv2d_grad"] * 2
    for result, value in zip(results, expected):
        np.testing.assert_allclose(result, value, atol=1e-4)


def test_program_with_control_flow_and_a_dense_convolution():
    with modes.program(modes.DEFAULT_IR) as (main, _):
        x = paddle.static.data("x", X.shape)
        dense, depthwise = paddle.ones([4, 4, 1, 1]), paddle.ones([4, 1, 1, 1])
        y = paddle.static.nn.cond(
            paddle.full([1], True, "bool"),
            lambda: F.conv2d(x, depthwise, groups=4),
            lambda: F.conv2d(x, dense),
        )
        (result,) = paddle.static.Executor().run(pe.accelerate(main), {"x": X}, [y])
    assert [t for t in op_types(main) if "conv" in t] == ["paddle_ext_depthwise_conv2d", "conv2d"]
    np.testing.assert_array_equal(result, X)


def test_threads_are_safe_in_forked_loader_workers():
    code = """
        import paddle, paddle_ext as pe
        pe.set_num_threads(2)
        def total():
            y = pe.depthwise_conv2d(paddle.ones([4, 32, 66, 66]), paddle.ones([32, 1, 3, 3]))
            return y.numpy().mean()
        class Totals(paddle.io.Dataset):
            def __len__(self): return 4
            def __getitem__(self, index): return total()
        loader = paddle.io.DataLoader(Totals(), num_workers=2, timeout=60)
        print(total(), *(batch.item() for batch in loader))
    """
    assert process.python(code).split() == ["9.0"] * 5


def test_warns_about_a_loaded_model(tmp_path, caplog):
    spec = [paddle.static.InputSpec([1, 2, 4, 4])]
    paddle.jit.save(nn.Conv2D(2, 2, 3, groups=2), str(tmp_path / "model"), spec)
    pe.accelerate(paddle.jit.load(str(tmp_path / "model")))
    assert "paddle.jit.load gives a fixed graph" in caplog.text
