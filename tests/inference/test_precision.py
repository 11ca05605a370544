"""int16 and int8. Without VNNI, int8 runs here on the kernel that writes its instruction out."""

import functools

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F

import paddle_ext as pe
from paddle_ext._native.library import library
from paddle_ext._native.settings import INSTRUCTION_SETS, active_isa
from tests.inference.graphs import RandomGraph
from tests.inference.support import export_function, noise, plain_predictor, with_statistics
from tests.inference.test_saved import command
from tests.support import instruction_sets, modes

BOUNDS = {"int16": 1e-3, "int8": 0.04}


@pytest.fixture(params=BOUNDS)
def precision(request):
    library().paddle_ext_insist_on_int8(True)
    yield request.param
    library().paddle_ext_insist_on_int8(False)


def error(result, expected):
    expected = np.float64(expected)
    return np.linalg.norm(np.float64(result) - expected) / np.linalg.norm(expected)


def constant(array):
    start = nn.initializer.Assign(np.float32(array))
    return paddle.static.create_parameter(np.shape(array), "float32", default_initializer=start)


def reduced(folder, function, precision, sample):
    """Functions that run the stock graph and ours, under the active instruction set, and the report."""
    shape = [None, *sample.shape[1:]]
    source = export_function(modes.DEFAULT_IR, function, folder / "stock" / "model", shape)
    samples = [sample] if precision == "int8" else None
    report = pe.optimize_saved(source, folder / "fast", precision=precision, samples=samples)
    stock, ours = plain_predictor(source), {}

    def fast(x):
        if (name := active_isa()) not in ours:
            ours[name] = modes.open_predictor(folder / "fast" / "model")
        return modes.predict(ours[name], np.float32(x))[0]

    return lambda x: modes.predict(stock, np.float32(x))[0], fast, report


def linear(weight, bias=None):
    return lambda x: F.linear(x, constant(weight), None if bias is None else constant(bias))


def attention(graph, x):
    rows = x.flatten(2).transpose([0, 2, 1])
    return F.softmax(paddle.matmul(rows, rows, transpose_y=True) / 40) @ rows


LAYERS = {
    "pointwise": lambda g, x: F.hardswish(g.pointwise(x, 61)) * 2 + 1,
    "residual": lambda g, x: F.gelu(x + g.pointwise(x)),
    "strided": lambda g, x: F.conv2d(x, g.weight(35, 42, 3, 2), g.weight(35), 2, 1),
    "grouped": lambda g, x: F.conv2d(x, g.weight(34, 21, 3, 3), None, 1, 2, 2, groups=2),
    "Winograd": lambda g, x: F.conv2d(x, g.weight(33, 42, 3, 3), padding=1),
    "transposed": lambda g, x: F.conv2d_transpose(x, g.weight(42, 9, 2, 2), stride=2),
    "linear": lambda g, x: F.linear(x.transpose([0, 2, 3, 1]), g.weight(42, 50), g.weight(50)),
    "attention": attention,
}


@pytest.mark.parametrize("name", LAYERS)
def test_each_kind_of_product(name, precision, tmp_path):
    function, x = functools.partial(LAYERS[name], RandomGraph(0)), noise(2, 42, 13, 11)
    stock, fast, report = reduced(tmp_path, function, precision, noise(2, 42, 13, 11, seed=1))
    assert all(layer.precision == precision for layer in report.layers)
    for _ in instruction_sets.each(INSTRUCTION_SETS):
        assert 5e-6 < error(fast(x), stock(x)) < BOUNDS[precision]


@pytest.mark.any_paddle
def test_a_row_keeps_its_bits_in_any_batch_and_chain_on_any_threads(precision, tmp_path):
    graph, x = RandomGraph(0), noise(3, 32, 120, 40)

    def network(x):
        y = graph.pointwise(F.relu(graph.depthwise(F.relu(graph.pointwise(x, 48)))), 32)
        return F.conv2d(y, graph.weight(32, 32, 3, 1), padding=[1, 0])

    _, fast, _ = reduced(tmp_path, network, precision, x)
    alone = fast(x[1:2]).tobytes()
    x[0] *= 1000
    for threads in (1, 2, 5):
        pe.set_num_threads(threads)
        assert fast(x)[1].tobytes() == alone


@pytest.mark.any_paddle
def test_zeros_nan_and_rows_of_any_size(precision, tmp_path):
    weight, bias = noise(70, 40, seed=1), noise(40, seed=2) * 1e-33
    weight += np.sign(weight) * 0.1  # or one might round to 0, and hide an infinity
    stock, fast, _ = reduced(tmp_path, linear(weight, bias), precision, noise(200, 70))
    x = noise(9, 70) * np.float32([1e36, 1e19, 1e-13, 1e-22, 1e-31, 0, 1, 1, 1])[:, None]
    x[6, 69], x[7, 3] = np.nan, -np.inf
    for _ in instruction_sets.each(INSTRUCTION_SETS):
        result, expected = fast(x), stock(x)
        assert max(error(result[i], expected[i]) for i in (0, 1, 2, 3, 4, 8)) < BOUNDS[precision]
        np.testing.assert_array_equal(result[6:8], expected[6:8])
        np.testing.assert_array_equal(result[5], bias)


@pytest.mark.any_paddle
def test_no_sum_overflows_at_full_scale(precision, tmp_path):
    weight, x = np.ones((4096, 17)) * (-1) ** np.arange(17), np.ones((7, 4096), "float32")
    _, fast, _ = reduced(tmp_path, linear(weight), precision, x + 0.3 * noise(*x.shape))
    for _ in instruction_sets.each(INSTRUCTION_SETS):
        np.testing.assert_allclose(fast(x), x @ weight, rtol=3e-3)


def test_tiny_weights_beside_a_large_bias(precision, tmp_path):
    _, fast, _ = reduced(
        tmp_path, linear(noise(64, 16) * 1e-9, np.ones(16)), precision, noise(50, 64)
    )
    np.testing.assert_allclose(fast(noise(3, 64)), 1, rtol=1e-6)


def test_sparse_features_that_no_sample_holds(precision, tmp_path):
    sample, x = (noise(8, 512, seed=seed) > 2.3 for seed in (1, 2))
    stock, fast, _ = reduced(tmp_path, linear(noise(512, 32)), precision, np.float32(sample))
    assert error(fast(x), stock(x)) < 2 * BOUNDS[precision]


@pytest.mark.parametrize("loudest", [1e3, 1e6])
def test_one_loud_channel(precision, loudest, tmp_path):
    loudness = np.float32([loudest, *[1] * 63])
    weight, sample, x = (
        noise(64, 32) / loudness[:, None],
        noise(99, 64, seed=1),
        noise(20, 64, seed=2),
    )
    stock, fast, _ = reduced(tmp_path, linear(weight), precision, sample * loudness)
    assert error(fast(x * loudness), stock(x * loudness)) < BOUNDS[precision]


@pytest.mark.any_paddle
def test_int8_that_runs_as_int16_pays_for_no_mild_gains(tmp_path):
    x, function = noise(99, 64) * np.linspace(1, 3, 64), linear(noise(64, 32))
    instruction_sets.select("avx2") or instruction_sets.select("baseline")
    _, plain, _ = reduced(tmp_path / "int16", function, "int16", x)
    _, calibrated, report = reduced(tmp_path / "int8", function, "int8", np.float32(x))
    assert report.layers[0].precision == "int8" and (plain(x) == calibrated(x)).all()


def test_the_report_says_which_layers_stayed_wider_and_why(tmp_path):
    graph, pairs = RandomGraph(0), np.repeat(noise(32, 40), 2, 0) * (-1) ** np.arange(64)[:, None]

    def network(x):  # the first layer keeps only the small difference within each pair
        y = F.conv2d(x, constant(pairs.T[..., None, None]))
        return graph.pointwise(graph.depthwise(graph.pointwise(y, 48)), 1)

    sample = np.repeat(noise(2, 32, 9, 9), 2, 1) + 0.02 * noise(2, 64, 9, 9, seed=1)
    *_, report = reduced(tmp_path, network, "int8", sample)
    assert [layer[1:] for layer in report.layers] == [
        ("int16", "int8 would lose too much"),
        ("int8", None),
        ("float32", "it is depthwise"),
        ("float32", "it is too thin to gain"),
    ]
    assert "1 layer(s) in int16: int8 would lose too much (at " in str(report)


class TwoInputs(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2D(32, 48, 1), nn.BatchNorm2D(48), nn.ReLU(), nn.Conv2D(48, 32, 1)
        )

    def forward(self, image, shift):
        return self.body(image) + shift


def test_a_layer_keeps_its_calibration_at_other_sizes(precision):
    model, shift = with_statistics(TwoInputs(), noise(2, 32, 5, 5), noise(1)), paddle.zeros([1])
    given = [[noise(1, 32, 9, 9), shift], {"shift": shift, "image": noise(2, 32, 7, 9)}]
    fast = pe.optimize(
        model, precision=precision, samples=iter(given) if precision == "int8" else None
    )
    for size in (4, 6):
        x = paddle.to_tensor(noise(1, 32, size, size, seed=1))
        assert BOUNDS[precision] / 50 < error(fast(x, shift), model(x, shift)) < BOUNDS[precision]


@pytest.mark.parametrize(
    ("options", "kind", "text"),
    [
        ({"precision": "int8"}, ValueError, "int8 needs samples"),
        ({"precision": "int8", "samples": []}, ValueError, "int8 needs samples"),
        ({"precision": "int8", "samples": noise(2, 4)}, TypeError, "must be a list"),
        ({"precision": "int8", "samples": [noise(2, 5)]}, ValueError, r"\[2, 5\]"),
        ({"precision": "int16", "samples": [noise(2, 4)]}, ValueError, "only int8 takes samples"),
        ({"precision": "bfloat16"}, ValueError, "precision must be"),
    ],
)
def test_bad_arguments(options, kind, text, tmp_path):
    source = export_function(
        modes.DEFAULT_IR, linear(noise(4, 4)), tmp_path / "a" / "model", [None, 4]
    )
    with pytest.raises(kind, match=text):
        pe.optimize_saved(source, tmp_path / "fast", **options)
    with pytest.raises(kind, match=text):
        pe.optimize(nn.Linear(4, 4), **options)
    assert not (tmp_path / "fast").exists()


def test_the_command_reports_int8s_own_error_on_any_processor(tmp_path, capsys):
    source = export_function(
        modes.DEFAULT_IR, linear(noise(64, 64)), tmp_path / "a" / "model", [None, 64]
    )
    assert command(source, tmp_path / "fast", "--precision", "int8") == 1
    assert "give them with --input" in capsys.readouterr().err
    np.savez(tmp_path / "real.npz", noise(50, 64, seed=1))
    assert (
        command(source, tmp_path / "fast", "--precision", "int8", "--input", tmp_path / "real.npz")
        == 0
    )
    out = capsys.readouterr().out
    assert "1 layer(s) in int8" in out
    assert 0.003 < float(out.partition("int8 differs from float32 by ")[2].split()[0]) < 0.02
