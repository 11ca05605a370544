"""``optimize_predictors``, ``run``, their cache, and ``profile``."""

import gc
import os
import re
import shutil
import signal
import sys

import numpy as np
import paddle
import pytest

import paddle_ext as pe
from paddle_ext.__main__ import main
from paddle_ext._native.build import cache_dir
from paddle_ext.inference.predictors import cache
from tests.inference.graphs import RandomGraph
from tests.inference.support import export_function
from tests.inference.test_saved import contents
from tests.support import modes, process

# A program that knows nothing of us, until it has its predictor.
PROGRAM = """
import sys, numpy as np
from paddle.inference import Config, create_predictor

def opened(graph, parameters):
    config = Config(graph, parameters)
    config.set_cpu_math_library_num_threads(10)
    return create_predictor(config)

def steps_of(predictor):
    from tests.inference.support import noise, steps
    from tests.support.modes import predict

    with steps() as labels:
        total = predict(predictor, noise(1, 32, 60, 60))[0].sum()
    return len(labels), float(total)
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The paths of its two files."""

    def network(x):
        return RandomGraph(0).pointwise(paddle.sin(RandomGraph(0).pointwise(x, 48))).abs()

    folder = tmp_path_factory.mktemp("user's model")
    export_function(modes.DEFAULT_IR, network, folder / "model", [None, 32, None, None])
    return folder / ("model.json" if modes.HAS_PIR else "model.pdmodel"), folder / "model.pdiparams"


@pytest.fixture
def environment(tmp_path):
    """A cache of its own, which holds the built ops."""
    (folder := tmp_path / "cache").mkdir()
    pe.load_ops()
    for library in cache_dir().glob("*.so"):
        (folder / library.name).symlink_to(library)
    return {"PADDLE_EXT_CACHE_DIR": folder}


def run(*words, **options):
    return process.start("-m", "paddle_ext", "run", *words, **options)


def test_two_programs_start_at_once_and_their_children_are_covered(model, environment, tmp_path):
    (script := tmp_path / "serve.py").write_text(
        f"{PROGRAM}\nprint(*steps_of(opened(*sys.argv[1:])))"
    )
    parent = "import subprocess, sys; subprocess.run([sys.executable, *sys.argv[1:]], check=True)"
    before = contents(model[0].parent)
    programs = [
        run(sys.executable, script, *model, env=environment),
        run(sys.executable, "-c", parent, script, *model, env=environment),
    ]
    first, second = (process.finish(program)[0].split() for program in programs)
    assert first == second and int(first[0]) > 1
    assert len(list(environment["PADDLE_EXT_CACHE_DIR"].glob("models/*/entry.json"))) == 1
    assert contents(model[0].parent) == before


def test_a_pool_is_still_a_class(model, environment):
    code = """
from paddle.inference import PredictorPool

class Pool(PredictorPool):
    pass

pool = Pool(Config(*sys.argv[1:]), 2)
print(steps_of(pool.retrieve(1))[0] > 0)
"""
    program = run(sys.executable, "-c", PROGRAM + code, *model, env=environment)
    assert process.finish(program)[0].split() == ["True"]


def test_each_kind_of_config(model, environment, tmp_path):
    export_function(
        modes.DEFAULT_IR,
        lambda x: paddle.atan2(x, RandomGraph(0).weight(2)),
        tmp_path / "odd" / "model",
        [2],
    )
    code = """
import os, warnings, paddle.inference, paddle_ext as pe
from pathlib import Path
from unittest import mock
from tests.support.modes import HAS_PIR, predictor_config

graph, parameters, folder = sys.argv[1:]
count, expected = steps_of(opened(graph, parameters))
assert count == 0

def is_ours(predictor, tolerance=1e-5):
    count, total = steps_of(predictor)
    assert abs(total / expected - 1) < tolerance
    return count > 0

pe.optimize_predictors()
predictor = opened(graph, parameters)
assert is_ours(predictor) and is_ours(predictor.clone()) and pe.get_num_threads() == 1
pool = paddle.inference.PredictorPool(Config(graph, parameters), 2)
assert is_ours(pool.retrieve(1))
if HAS_PIR:
    predictor.run(inputs=[paddle.ones([1, 32, 2, 2])])

in_memory, files = Config(), [Path(path).read_bytes() for path in (graph, parameters)]
in_memory.set_model_buffer(files[0], len(files[0]), files[1], len(files[1]))
assert is_ours(create_predictor(in_memory))

with mock.patch.object(Config, "use_gpu", lambda _: True):
    assert not is_ours(opened(graph, parameters))

pe.optimize_saved(Path(graph).parent, f"{folder}/fast")
assert is_ours(create_predictor(predictor_config(f"{folder}/fast/model")))

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for _ in range(2):
        create_predictor(predictor_config(f"{folder}/odd/model"))
(warning,) = [str(each.message) for each in caught if "optimize" in str(each.message)]
assert "runs as stock: none of its ops has a kernel here" in warning

pe.optimize_predictors(precision="int16")
assert steps_of(opened(graph, parameters)) != steps_of(predictor)
"""
    process.python(PROGRAM + code, *model, tmp_path, env=environment)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="this process has one core")
def test_a_predictor_gets_the_threads_that_its_config_asks_for(model, environment):
    code = """
import os, paddle_ext as pe

def has_used_threads():
    pe.set_num_threads(2)
    if (child := os.fork()) == 0:
        os._exit(pe.get_num_threads())
    pe.set_num_threads(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1

pe.optimize_predictors()
cores = os.sched_getaffinity(0)
os.sched_setaffinity(0, [min(cores)])
steps_of(opened(*sys.argv[1:]))
print(has_used_threads())
os.sched_setaffinity(0, cores)
steps_of(opened(*sys.argv[1:]).clone())
print(has_used_threads())
"""
    assert process.python(PROGRAM + code, *model, env=environment).split() == ["False", "True"]


@pytest.mark.any_paddle
class TestTheCommand:
    def test_arguments_and_status_pass_through(self):
        words = ["--precision", "a b", "$HOME; *", "", "--", "-h"]
        code = "import sys; print(sys.argv[1:], 'paddle' in sys.modules); sys.exit(7)"
        assert process.finish(run(sys.executable, "-c", code, *words), 7)[0] == f"{words} False\n"

    def test_signals_reach_it_with_their_usual_effect(self):
        program = run("sh", "-c", "echo ready; exec sleep 60")
        assert program.stdout.readline() == "ready\n"
        program.send_signal(signal.SIGPIPE)
        process.finish(program, -signal.SIGPIPE)

    def test_the_users_sitecustomize_still_runs(self, tmp_path):
        (tmp_path / "sitecustomize.py").write_text("mine = True")
        code = "import sitecustomize; print(sitecustomize.mine)"
        env = {"PYTHONPATH": f"{tmp_path}:{process.ROOT}"}
        assert process.finish(run(sys.executable, "-c", code, env=env))[0] == "True\n"

    def test_a_command_that_does_not_exist(self):
        assert "cannot start no such" in process.finish(run("no such"), 127)[1]


@pytest.mark.any_paddle
class TestTheCache:
    @staticmethod
    def entry(root, key, fills):
        def fill(folder):
            fills.append(key)
            (folder / "weights").write_bytes(bytes(1000))
            return {"key": key}

        return cache.entry(root, key, fill)

    @pytest.mark.parametrize(
        "damage",
        [
            lambda folder: (folder / "weights").write_bytes(bytes(999) + b"1"),
            lambda folder: (folder / "weights").unlink(),
            lambda folder: (folder / "entry.json").write_text("[]"),
            lambda folder: (folder / "entry.json").write_bytes(b"\xff"),
            shutil.rmtree,
        ],
    )
    def test_only_a_damaged_entry_is_made_again(self, damage, tmp_path):
        fills = []
        for _ in range(2):
            held = self.entry(tmp_path, "a", fills)
        damage(held.folder)
        assert self.entry(tmp_path, "a", fills).facts == {"key": "a"} and fills == ["a", "a"]

    def test_the_oldest_entry_that_is_not_in_use_makes_room(self, tmp_path, monkeypatch):
        monkeypatch.setattr(cache, "MOST_BYTES", 3500)
        _in_use = self.entry(tmp_path, "a", [])
        for age, key in enumerate("abcd"):
            os.utime(self.entry(tmp_path, key, []).folder, (age, age))
            gc.collect()
        assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "c", "d", "lock"]


def test_int8_is_refused():
    with pytest.raises(ValueError, match="int8 needs samples"):
        pe.optimize_predictors(precision="int8")


def test_a_profile_names_our_steps_and_paddles(model, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("paddle_ext.inference.profiling._SECONDS", 0)
    monkeypatch.setattr("logging.disable", int)
    np.savez(tmp_path / "real.npz", np.ones((1, 32, 5, 6), "float32"))
    assert main(["profile", str(model[0]), "--input", str(tmp_path / "real.npz")]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert any("Paddle's sin" in line for line in lines)
    first, *_ = [
        line for line in lines if re.search(r"conv1x1 1x48x5x6: \S*(parameter|conv2d)_\d", line)
    ]
    assert float(first.split()[0]) > 0 and lines[-1].endswith("in all")
