"""``optimize_saved`` and its command: files, formats, errors, and serving the result."""

import os
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional as F
from paddle.nn.quant.format import LinearDequanter, LinearQuanter

import paddle_ext as pe
import paddle_ext.dataflow as df
from paddle_ext.__main__ import main
from paddle_ext._ir import text
from paddle_ext._paddle.saved_models import SavedModel
from paddle_ext.inference.comparison import disagreement
from paddle_ext.inference.files import MANIFEST
from paddle_ext.inference.regions import replace_regions
from tests.inference.graphs import RandomGraph
from tests.inference.support import (
    assert_agree,
    count_packed_models,
    export,
    export_function,
    noise,
    optimised,
    plain_predictor,
    small_network,
)
from tests.support import modes, process

X = noise(2, 3, 12, 17)
GRAPH = "inference.json" if modes.HAS_PIR else "inference.pdmodel"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    model, folder = small_network(), tmp_path_factory.mktemp("exported")
    export(model, folder / "inference", [None, 3, None, None])
    (folder / "inference.yml").write_text("labels: [猫]", encoding="utf-8")
    (folder / "fonts").mkdir()
    (folder / "fonts" / "sans.ttf").write_bytes(b"\0")
    return folder, model(paddle.to_tensor(X)).numpy()


@pytest.fixture
def source(exported, tmp_path):
    return Path(shutil.copytree(exported[0], tmp_path / "O'Neil's {model} 模型"))


def command(*words):
    with warnings.catch_warnings(), mock.patch("logging.disable"), mock.patch.dict(os.environ):
        return main(["optimize", *map(str, words)])


def contents(folder):
    return {
        path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")
    }


@pytest.mark.parametrize("spelling", [str, Path, lambda p: p / "inference", lambda p: p / GRAPH])
def test_the_target_has_the_sources_names(source, exported, spelling, tmp_path):
    before, target = contents(source), tmp_path / "new" / "fast"
    pe.optimize_saved(spelling(source), str(target))
    is_folder = Path(spelling(source)).is_dir()
    assert set(contents(target)) - {Path(MANIFEST)} == {
        path for path in before if is_folder or "fonts" not in path.parts
    }
    assert (
        contents(source) == before
        and contents(target)[Path("inference.yml")] == before[Path("inference.yml")]
    )
    stock, fast = (modes.open_predictor(folder / "inference") for folder in (source, target))
    assert (fast.get_input_names(), fast.get_output_names()) == (
        stock.get_input_names(),
        stock.get_output_names(),
    )
    loaded = paddle.jit.load(str(target / "inference"))
    assert_agree([*modes.predict(fast, X), loaded(paddle.to_tensor(X))], [exported[1]] * 2)


def test_both_formats_with_stock_ops_around_a_region(static_mode, tmp_path):
    def network(x):
        graph = RandomGraph(0)
        first, last = (paddle.lgamma(graph.weight(8, n, 1, 2, low=1)) for n in (3, 8))
        return F.conv2d(F.relu(graph.depthwise(F.conv2d(x, first))), last)

    source = export_function(static_mode, network, tmp_path / "stock" / "model", X.shape)
    target, report = optimised(source)
    assert report.regions == 1
    assert "left 2 conv2d: its weight is not a constant" in str(report)
    assert_agree(modes.predict(target, X), modes.predict(plain_predictor(source), X))


def test_an_attribute_that_we_do_not_know_leaves_its_op(source):
    model = SavedModel(source / GRAPH)
    conv = next(node for node in model.graph.blocks[0] if node.type == "conv2d")
    conv.attributes["novel"] = True
    ((op, _, reason),) = replace_regions(model.graph, model.arrays, lambda _: [])[1].left
    assert op == "conv2d" and "'novel'" in reason


def test_a_result_can_be_replaced_and_optimised_again(source, exported, tmp_path):
    for origin, target in ((source, "fast"), (source, "fast"), (tmp_path / "fast", "again")):
        pe.optimize_saved(origin, tmp_path / target)
    assert_agree(modes.predict(tmp_path / "again" / "inference", X), [exported[1]])


def truncate(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:700])


def add_model(folder):
    shutil.copy(folder / GRAPH, folder / f"other{Path(GRAPH).suffix}")


@pytest.mark.parametrize(
    ("damage", "error", "text"),
    [
        (truncate(GRAPH), ValueError, f"{GRAPH} is damaged"),
        (lambda folder: (folder / GRAPH).write_text(""), ValueError, f"{GRAPH} is damaged"),
        (truncate("inference.pdiparams"), ValueError, "pdiparams is truncated"),
        (
            lambda folder: (folder / "inference.pdiparams").unlink(),
            FileNotFoundError,
            "inference.pdiparams",
        ),
        (lambda folder: (folder / GRAPH).unlink(), FileNotFoundError, "has no .json or .pdmodel"),
        (shutil.rmtree, FileNotFoundError, "has no .json or .pdmodel"),
        (add_model, ValueError, "give the prefix of one"),
    ],
)
def test_a_bad_source_is_named_and_nothing_is_written(source, damage, error, text, tmp_path):
    damage(source)
    before = contents(tmp_path)
    with pytest.raises(error, match=text):
        pe.optimize_saved(source, tmp_path / "fast")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("target", [".", "..", "../link", "../copy", "fonts", "inference.yml"])
def test_a_target_that_would_lose_files_is_refused(source, target, tmp_path):
    (tmp_path / "link").symlink_to(source)
    shutil.copytree(source, tmp_path / "copy")
    before = contents(tmp_path)
    with pytest.raises(
        (ValueError, FileExistsError), match=r"must not be, or hold, the source|would be lost"
    ):
        pe.optimize_saved(source, source / target)
    assert contents(tmp_path) == before


def test_a_failed_write_keeps_the_earlier_result(source, tmp_path):
    pe.optimize_saved(source, tmp_path / "fast")
    before = contents(tmp_path)
    with (
        mock.patch.object(SavedModel, "write", side_effect=OSError("disk full")),
        pytest.raises(OSError),
    ):
        pe.optimize_saved(source, tmp_path / "fast")
    assert contents(tmp_path) == before


def test_a_loop_that_never_ends_on_made_up_inputs(tmp_path, capsys, monkeypatch):
    def function(x):
        return paddle.static.nn.while_loop(lambda y: y.sum() > 0, lambda y: [y.abs()], [x * 2])[0]

    monkeypatch.setattr("paddle_ext.inference.checking._SECONDS_FOR_A_LOOP", 0.5)
    source = export_function(modes.DEFAULT_IR, function, tmp_path / "a" / "model", [None, None])
    assert command(source, tmp_path / "fast") == 0
    assert "NOT checked" in capsys.readouterr().out


@pytest.mark.skipif(not modes.HAS_PIR, reason="Paddle 2.6 refuses it")
def test_an_einsum_that_broadcasts_the_axis_that_it_sums(tmp_path):
    def function(x):
        return paddle.einsum("bchw,bchw->bw", x.exp(), x.mean(1, True))

    source = export_function(modes.DEFAULT_IR, function, tmp_path / "a" / "model", X.shape)
    assert_agree(modes.predict(optimised(source)[0], X), modes.predict(plain_predictor(source), X))


def test_on_another_thread(static_mode, tmp_path):
    source = export_function(static_mode, F.relu, tmp_path / "stock" / "model", X.shape)
    with ThreadPoolExecutor(1) as pool:
        target, report = pool.submit(optimised, source).result()
    assert report.regions == 1
    assert_agree(modes.predict(target, X), modes.predict(source, X))


@pytest.mark.parametrize("axis", [None, 0])
def test_a_squeeze_whose_rank_depends_on_the_batch(axis, tmp_path):
    def function(x):
        return paddle.tanh(paddle.squeeze(paddle.exp(x), axis) * 0.1)

    source = export_function(modes.DEFAULT_IR, function, tmp_path / "a" / "model", [None, 3, 1])
    target, _ = optimised(source)
    for x in (noise(1, 3, 1), noise(2, 3, 1)):
        assert_agree(modes.predict(target, x), modes.predict(plain_predictor(source), x))


def test_a_layer_that_is_used_many_times_is_stored_once(tmp_path):
    layers = [paddle.nn.Linear(200, 200), paddle.nn.Tanh()]
    source = export(paddle.nn.Sequential(*layers * 6), tmp_path / "stock" / "model", [2, 200])
    target, _ = optimised(source)
    stock, fast = (prefix.with_suffix(".pdiparams").stat().st_size for prefix in (source, target))
    assert fast < 1.1 * stock
    assert_agree(modes.predict(target, noise(2, 200)), modes.predict(source, noise(2, 200)))


def test_optimising_twice_says_so(source):
    _, report = optimised(optimised(source / "inference")[0])
    assert "it is already optimised" in str(report)
    with pytest.raises(ValueError, match="already optimised, so its precision is set"):
        pe.optimize_saved(optimised(source / "inference")[0], source / "a", precision="int16")


def test_the_command(source, tmp_path):
    out, err = process.finish(
        process.start("-m", "paddle_ext", "optimize", source, tmp_path / "fast")
    )
    assert "into 1 region(s): " in out and "left no op" in out and "outputs agree" in out
    assert not err


def test_the_command_on_a_model_with_nothing_to_take(tmp_path, capsys):
    source = export_function(modes.DEFAULT_IR, paddle.stanh, tmp_path / "stock" / "model", [2, 3])
    assert [command(source, tmp_path / "fast") for _ in range(2)] == [0, 0]
    assert "outputs agree" in capsys.readouterr().out


def test_the_command_writes_nothing_when_the_outputs_differ(source, tmp_path, capsys):
    with mock.patch.object(
        text, "_spelt", lambda value, spelt=text._spelt: spelt(0.3 if value == 0.5 else value)
    ):
        assert command(source, tmp_path / "fast") == 1
    assert "the outputs differ" in capsys.readouterr().err and not (tmp_path / "fast").exists()


def test_the_command_checks_on_what_it_is_given(source, tmp_path, capsys):
    np.savez(tmp_path / "real.npz", X)
    assert (
        command(source, tmp_path / "a", "--input", tmp_path / "real.npz", "--shape", "3,3,5,9") == 0
    )
    out = capsys.readouterr().out
    assert "[2, 3, 12, 17]" in out and "[3, 3, 5, 9]" in out
    assert command(source, tmp_path / "b", "--no-check") == 0
    assert "agree" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--shape", "1,4,8,8"], "the shape [-1, 3, -1, -1]"),
        (["--shape", "large"], "must be like 1,3,224,224"),
        (["--input", __file__], "saved with numpy.savez"),
    ],
)
def test_the_command_names_a_bad_option(source, words, complaint, tmp_path, capsys):
    assert command(source, tmp_path / "fast", *words) == 1
    assert complaint in capsys.readouterr().err


def test_the_command_on_a_source_that_paddle_cannot_run(tmp_path, capsys):
    def function(x):
        return paddle.stanh(x).reshape([7, -1])

    source = export_function(modes.DEFAULT_IR, function, tmp_path / "a" / "model", [None, 3])
    assert command(source, tmp_path / "fast", "--shape", "2,3") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("optimize: Paddle cannot run")


@pytest.mark.parametrize(("changed", "is_accepted"), [(1, True), (5000, False)])
def test_a_tie_in_an_argmax_is_no_difference(changed, is_accepted):
    labels = np.zeros((1, 512, 1024), "int64")
    results = labels.copy()
    results.flat[:changed] = 1
    assert (disagreement(lambda _: [labels], [X], [labels], [results]) is None) == is_accepted


def test_a_rerun_keeps_what_the_user_added_or_edited(source, tmp_path):
    pe.optimize_saved(source, fast := tmp_path / "fast")
    (fast / "assets").mkdir()
    (fast / "assets" / "mine.txt").write_text("mine")
    (fast / "inference.yml").write_text("edited")
    (source / "fonts" / "sans.ttf").write_text("newer")
    with pytest.warns(UserWarning, match="kept the target's own inference.yml, and"):
        pe.optimize_saved(source, fast)
    names = ("assets/mine.txt", "inference.yml", "fonts/sans.ttf")
    assert [(fast / name).read_text() for name in names] == ["mine", "edited", "newer"]


def test_the_users_files_outlive_a_rename_and_an_archive(source, tmp_path):
    pe.optimize_saved(source, fast := tmp_path / "fast")
    (fast / "inference.yml").rename(fast / "old.yml")
    pe.optimize_saved(source, fast)
    (fast / "mine.txt").write_text("mine")
    for path in fast.rglob("*"):
        os.utime(path, (1e9, 1e9))  # as git archive leaves them
    before = contents(fast)
    pe.optimize_saved(source, fast)
    assert contents(fast) == before and Path("old.yml") in before


def test_a_copy_of_a_result_still_follows_its_source(source, tmp_path):
    pe.optimize_saved(source, tmp_path / "fast")
    shutil.copytree(tmp_path / "fast", tmp_path / "copy", copy_function=shutil.copyfile)
    (source / "inference.yml").write_text("newer")
    pe.optimize_saved(source, tmp_path / "copy")
    assert (tmp_path / "copy" / "inference.yml").read_text() == "newer"


def test_the_working_directory_as_the_target(source, tmp_path, monkeypatch):
    (source / "latest").symlink_to("nowhere")
    (tmp_path / "fast").mkdir()
    monkeypatch.chdir(tmp_path / "fast")
    for _ in range(2):
        pe.optimize_saved(source, ".")
        assert sorted(os.listdir()) == sorted([*os.listdir(source), MANIFEST])


def test_private_files_stay_private(source, tmp_path):
    for path in source.glob("*.*"):
        path.chmod(0o600)
    pe.optimize_saved(source, tmp_path / "fast")
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "fast").glob("*.*")} == {0o600}


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:-99] + b"\1" * 99]
)
def test_damaged_weights_are_never_served(source, damage):
    target, _ = optimised(source / "inference")
    weights = target.with_suffix(".pdiparams")
    weights.write_bytes(damage(weights.read_bytes()))
    # Paddle leaves the rest of a short tensor unset, and this process has held the right numbers.
    code = """
        import sys, numpy, pytest, paddle_ext
        from tests.support import modes

        paddle_ext.load_ops()
        with pytest.raises((ValueError, RuntimeError), match="damaged"):
            modes.predict(sys.argv[1], numpy.ones((1, 3, 9, 9), "float32"))
    """
    process.python(code, target)


@pytest.mark.parametrize(
    ("x", "text"),
    [
        (X[:, :2].copy(), "x must have 3 channels, got 2"),
        (X[0], r"must have shape \[-1, -1, -1, -1\]"),
        (X.astype("float64"), "takes float32, got float64"),
    ],
)
def test_a_wrong_input_is_named(source, x, text, exported):
    predictor = modes.open_predictor(optimised(source / "inference")[0])
    with pytest.raises(ValueError, match=text):
        modes.predict(predictor, x)
    assert_agree(modes.predict(predictor, X), [exported[1]])


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        ("network 2", "network 3", "has version 3.* upgrade paddle_ext"),
        ("conv 0", "conv 9", "damaged at node 3.* not yet defined"),
        ("offset=16 shape=16", "offset=16 shape=99", "beyond the .* weights"),
        ("hardswish 3", "softswish 3", "needs the op 'softswish'.* upgrade paddle_ext"),
        (" slope=", " slant=", "damaged at node 4.* numbers for slope"),
    ],
)
def test_a_damaged_graph_is_named(source, old, new, text):
    target, _ = optimised(source / "inference")
    stored = target.with_name(GRAPH).read_bytes()
    target.with_name(GRAPH).write_bytes(stored.replace(old.encode(), new.encode(), 1))
    with pytest.raises(ValueError, match=text):
        modes.predict(target, X)


def test_clones_run_at_once_on_many_widths(source):
    stock, first = (
        plain_predictor(source / "inference"),
        modes.open_predictor(optimised(source / "inference")[0]),
    )
    inputs = [noise(1, 3, 16, width) for width in range(8, 60)]
    expected = [modes.predict(stock, x)[0] for x in inputs]
    modes.predict(first, X)
    models, clones = count_packed_models(), [first.clone() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(lambda clone: [modes.predict(clone, x)[0] for x in inputs], clones):
            assert_agree(results, expected)
    assert count_packed_models() == models


def test_models_with_one_graph_keep_their_own_weights(tmp_path):
    """Each is likely to be loaded where the one before it was."""
    for index in range(4):
        model = small_network()
        target, _ = optimised(export(model, tmp_path / str(index) / "model", [None, 3, None, None]))
        assert_agree(modes.predict(target, X), [model(paddle.to_tensor(X))])


def test_new_weights_in_a_loaded_model_are_used(tmp_path):
    models, x = [small_network(), small_network()], paddle.to_tensor(X)
    first, second = (
        paddle.jit.load(str(optimised(export(model, tmp_path / str(i) / "model", X.shape))[0]))
        for i, model in enumerate(models)
    )
    first(x)
    first.parameters()[0].set_value(second.parameters()[0])
    assert_agree([first(x)], [models[1](x)])


def test_runs_as_a_dataflow_node(source, exported):
    node = df.FlowNode(1, 1)
    node.add_process_point(
        df.GraphProcessPoint(df.Framework.PADDLE, optimised(source / "inference")[0])
    )
    data = df.FlowData()
    graph = df.FlowGraph([node(data)])
    df.init()
    try:
        graph.feed({data: X})
        assert_agree(graph.fetch()[0], [exported[1]])
    finally:
        df.finalize()


class Quantised(nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv, scales = nn.Conv2D(3, 4, 1), [0.5, 1.0, 2.0, 3.0]
        self.of_x, self.of_weight = (
            nn.Sequential(
                *(kind(s, [0.0] * len(s), axis) for kind in (LinearQuanter, LinearDequanter))
            )
            for s, axis in (([2.5], None), (scales, 0))
        )

    def forward(self, x):
        return F.conv2d(self.of_x(x), self.of_weight(self.conv.weight))


def test_the_command_accepts_a_quantised_model_which_keeps_its_rounding(tmp_path):
    (model := Quantised()).eval()
    source = export(model, tmp_path / "stock" / "model", X.shape)
    assert command(source, tmp_path / "fast") == 0
    assert_agree(modes.predict(tmp_path / "fast" / "model", X), [model(paddle.to_tensor(X))])
