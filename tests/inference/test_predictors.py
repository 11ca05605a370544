"""``optimize_predictors``, ``run`` and ``profile``."""

import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest

import paddle_ext as pe
from paddle_ext.__main__ import main
from paddle_ext._paddle import configs
from tests.inference import test_fresh_buffers
from tests.inference.graphs import RandomGraph
from tests.inference.support import assert_agree, export_function
from tests.inference.test_saved import contents
from tests.support import modes, process

pytestmark = pytest.mark.slow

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


def run(*words, **options):
    return process.start("-m", "paddle_ext", "run", *words, **options)


def test_two_programs_start_at_once_and_their_children_are_covered(
    stock_files, environment, tmp_path
):
    (script := tmp_path / "serve.py").write_text(
        f"{PROGRAM}\nprint(*steps_of(opened(*sys.argv[1:])))"
    )
    parent = "import subprocess, sys; subprocess.run([sys.executable, *sys.argv[1:]], check=True)"
    before = contents(stock_files[0].parent)
    programs = [
        run(sys.executable, script, *stock_files, env=environment),
        run(sys.executable, "-c", parent, script, *stock_files, env=environment),
    ]
    first, second = (process.finish(program)[0].split() for program in programs)
    assert first == second and int(first[0]) > 1
    assert len(list(environment["PADDLE_EXT_CACHE_DIR"].glob("models/*"))) == 1
    assert contents(stock_files[0].parent) == before


def test_a_pool_is_still_a_class(whole_files, environment):
    code = """
from paddle.inference import PredictorPool

class Pool(PredictorPool):
    pass

pool = Pool(Config(*sys.argv[1:]), 2)
print(steps_of(pool.retrieve(1))[0] > 0)
"""
    program = run(sys.executable, "-c", PROGRAM + code, *whole_files, env=environment)
    assert process.finish(program)[0].split() == ["True"]


def test_three_threads_create_their_first_predictors_at_once(stock_files, environment):
    code = """
from concurrent.futures import ThreadPoolExecutor
from paddle.inference import Predictor

makers = create_predictor, Predictor, create_predictor
with ThreadPoolExecutor(3) as pool:
    predictors = list(pool.map(lambda make: make(Config(*sys.argv[1:])), makers))
print(*(steps_of(each)[0] > 0 for each in predictors))
"""
    program = run(sys.executable, "-c", PROGRAM + code, *stock_files, env=environment)
    assert process.finish(program)[0].split()[-3:] == ["True"] * 3


def test_a_program_keeps_its_config_and_its_liberties(environment, tmp_path):
    code = """
import paddle, paddle_ext as pe
from pathlib import Path
from paddle import nn
from tests.inference import test_fresh_buffers as buffers
from tests.inference.support import assert_agree, export, noise, steps
from tests.support.modes import HAS_PIR, predict, predictor_config

folder = Path(sys.argv[1])
pe.optimize_predictors()

def agrees(model, config, *requests):
    predictor = create_predictor(config)
    Path(config.prog_file()).unlink()
    with steps() as labels:
        for request in requests:
            assert_agree(predict(predictor, *request), buffers.eager(model, request))
    return labels

volumes = nn.Sequential(
    nn.Conv3D(2, 4, 3), nn.Upsample(scale_factor=2, data_format="NCDHW"), nn.Hardswish()
)
config = predictor_config(export(volumes, folder / "volumes", [1, 2, 5, 5, 5]))
config.disable_mkldnn()
assert agrees(volumes, config, [noise(1, 2, 5, 5, 5)])

for kind in (buffers.Canvas, buffers.InABranch):
    source = buffers.exported(model := kind(), folder / kind.__name__)
    assert agrees(model, predictor_config(source), *buffers.REQUESTS)

stored = Path("tests/stored")  # Paddle 2.6 wrote both
config = predictor_config(stored / "loop")
if HAS_PIR:
    config.enable_new_ir(True), config.enable_new_executor()  # as PaddleX does
with steps() as labels:
    predict(create_predictor(config), noise(2, 4))
assert labels
predictor = create_predictor(predictor_config(stored / "canvas"))
for x, rows in buffers.REQUESTS:
    given = [{"x": x, "rows": rows}[name] for name in predictor.get_input_names()]
    assert np.flatnonzero(predict(predictor, *given)[0]).tolist() == rows.tolist()

linear = nn.Sequential(nn.Linear(2000, 3, bias_attr=False), nn.Softmax())
config = predictor_config(export(linear, folder / "linear", [None, 2000]))
config.switch_ir_optim(False)  # or Paddle itself may refuse a vector
assert agrees(linear, config, [noise(2, 2000)], [noise(2000)], [noise(3, 2000)], [noise(2, 1, 2000)])

config = predictor_config(buffers.exported(model := buffers.Canvas(), folder / "undeclared"))
config.switch_ir_optim(False), config.disable_mkldnn()
agrees(model, config, *((x[0], rows[:1]) for x, rows in buffers.REQUESTS))
"""
    process.python(PROGRAM + code, tmp_path, env=environment)


def test_a_copy_of_a_config_keeps_its_deleted_passes(tmp_path):
    source = test_fresh_buffers.exported(model := test_fresh_buffers.InABranch(), tmp_path)
    config = modes.predictor_config(source)
    config.delete_pass("constant_folding_pass")
    predictor = paddle.inference.create_predictor(configs.like(config, Path(config.prog_file())))
    for request in test_fresh_buffers.REQUESTS:
        assert_agree(modes.predict(predictor, *request), test_fresh_buffers.eager(model, request))


def test_each_kind_of_config(stock_files, environment, tmp_path):
    export_function(
        modes.DEFAULT_IR,
        lambda x: paddle.nextafter(x, RandomGraph(0).weight(2)),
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
    process.python(PROGRAM + code, *stock_files, tmp_path, env=environment)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="this process has one core")
def test_a_predictor_gets_the_threads_that_its_config_asks_for(stock_files, environment):
    code = """
import os, paddle_ext as pe
from tests.support.process import workers

pe.optimize_predictors()
cores = os.sched_getaffinity(0)
os.sched_setaffinity(0, [min(cores)])
steps_of(opened(*sys.argv[1:]))
print(bool(workers()))
os.sched_setaffinity(0, cores)
steps_of(opened(*sys.argv[1:]).clone())
print(bool(workers()))
"""
    assert process.python(PROGRAM + code, *stock_files, env=environment).split() == [
        "False",
        "True",
    ]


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

    def test_python_is_that_of_an_environment_that_is_not_activated(self, monkeypatch):
        monkeypatch.delenv("VIRTUAL_ENV", raising=False)
        program = run("python3", "-c", "import sys; print(sys.prefix)", env={"PATH": os.defpath})
        assert process.finish(program)[0].strip() == sys.prefix

    def test_two_module_names_are_ours_unless_the_program_has_them(self, tmp_path):
        (tmp_path / "ext_op.py").write_text("mine = True")
        code = """
import dataflow.flow_func as ff, dataflow, ext_op, paddle_ext.dataflow as ours
from dataflow.data_type import DT_FLOAT
print(dataflow is ours, ff is ours.flow_func, hasattr(ext_op, "mine"), hasattr(ext_op, "rbox_iou"))
"""
        programs = [run(sys.executable, "-c", code, cwd=cwd) for cwd in (process.ROOT, tmp_path)]
        printed = [process.finish(program)[0] for program in programs]
        assert printed == ["True True False True\n", "True True True False\n"]

    def test_a_bad_thread_count(self):
        assert "from 1 to 1024, got '0'" in process.finish(run("--threads", "0", "true"), 2)[1]

    def test_a_command_that_does_not_exist(self):
        assert "cannot start no such" in process.finish(run("no such"), 127)[1]


def test_int8_is_refused():
    with pytest.raises(ValueError, match="int8 needs samples"):
        pe.optimize_predictors(precision="int8")


def test_a_profile_names_our_steps_and_paddles(stock_files, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("paddle_ext.inference.profiling._SECONDS", 0)
    monkeypatch.setattr("logging.disable", int)
    np.savez(tmp_path / "real.npz", np.ones((1, 32, 5, 6), "float32"))
    assert main(["profile", str(stock_files[0]), "--input", str(tmp_path / "real.npz")]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert any("Paddle's stanh" in line for line in lines)
    first, *_ = [
        line for line in lines if re.search(r"conv1x1 1x48x5x6: \S*(parameter|conv2d)_\d", line)
    ]
    assert float(first.split()[0]) > 0 and lines[-1].endswith("in all")


def test_a_profile_of_a_whole_model_has_only_our_steps(capsys, monkeypatch):
    monkeypatch.setattr("paddle_ext.inference.profiling._SECONDS", 0)
    monkeypatch.setattr("logging.disable", int)
    assert main(["profile", str(process.ROOT / "tests/stored/loop")]) == 0
    assert "linear" in (table := capsys.readouterr().out) and "Paddle" not in table


def test_a_profile_of_a_pdmodel_whose_loop_stays_with_paddle(tmp_path):
    """Paddle 2.6 wrote it. A hang would be in native code, so it runs in a process of its own."""
    pe.optimize_saved(process.ROOT / "tests/stored/loop", tmp_path / "fast")
    program = process.start("-m", "paddle_ext", "profile", tmp_path / "fast")
    try:
        table = program.communicate(timeout=100)[0]
    finally:
        program.kill()
    assert "linear" in table and re.search("Paddle's ops together: .*while", table)


@pytest.mark.parametrize("graph", [b"{}", b"\xef\xbb\xbf {}"])
def test_paddle_is_never_given_json_in_memory(graph):
    """It would crash, with or without a byte order mark."""
    config = paddle.inference.Config()
    config.set_model_buffer(graph, len(graph), b"w", 1)
    with pytest.raises(ValueError, match="would crash"):
        configs.open_predictor(config)
