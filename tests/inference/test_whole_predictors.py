"""Under ``run``, a whole model gets a predictor of our own, on a session."""

import sys

import pytest

from tests.inference.test_predictors import PROGRAM, run
from tests.support import process

pytestmark = pytest.mark.slow


def test_it_needs_no_compiler_and_none_of_paddles_executor(whole_files, environment):
    for ops in environment["PADDLE_EXT_CACHE_DIR"].glob("paddle_ext_ops*"):
        ops.unlink()
    code = """
import os, paddle
from unittest import mock

with mock.patch.object(paddle.base.core, "create_predictor", None):
    for _ in range(2):
        predictor = opened(*sys.argv[1:])
predictor.get_input_handle("x0").copy_from_cpu(np.ones((1, 32, 200, 200), "float32"))
predictor.run()
names = [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]
print(sum("paddle_ext" in name for name in names))
"""
    words = "--verbose", "--threads", "3", sys.executable, "-c", PROGRAM + code, *whole_files
    out, err = process.finish(run(*words, env={**environment, "CXX": "false"}))
    first, second = (line for line in err.splitlines() if line.startswith("paddle_ext"))
    assert "whole, on a session; took" in first and "checked on made-up inputs" in first
    assert "from the cache" in second and out == "2\n"
    assert not list(environment["PADDLE_EXT_CACHE_DIR"].glob("paddle_ext_ops*"))


def test_it_does_all_that_paddles_predictor_does(whole_files, environment):
    code = """
import paddle, paddle.inference, paddle_ext as pe
from tests.inference.support import assert_agree, noise, steps
from tests.support.modes import HAS_PIR

def uses(predictor):
    (name,), (result,) = predictor.get_input_names(), predictor.get_output_names()
    given, made = predictor.get_input_handle(name), predictor.get_output_handle(result)
    x, seen = noise(2, 32, 3, 4), [name, result]

    def note():
        seen.extend([predictor.run(), given.shape(), made.shape(), made.type(), made.lod()])
        seen.append(made.copy_to_cpu())
        made.copy_to_cpu()[:] = 0
        seen.append(made.copy_to_cpu())

    seen += [isinstance(predictor, paddle.inference.Predictor), isinstance(given, paddle.inference.Tensor)]
    given.reshape(x.shape), given.copy_from_cpu(x)
    x *= 2  # it has been copied
    note(), predictor.try_shrink_memory()
    if not paddle.__version__.startswith("3.0"):  # which refuses it
        predictor.clear_intermediate_tensor()
    given.share_external_data(shared := paddle.to_tensor(x[:1]))
    shared.scale_(3.0)
    note()
    if HAS_PIR:
        seen += [y.numpy() for y in predictor.clone().run([paddle.to_tensor(x, place="cpu")])]
    given.copy_from_cpu(x), given.set_lod([[0, 1, 2]])
    note()
    called = []
    predictor.register_output_hook(lambda *_: called.append(True))
    note()
    return [*seen, bool(called)]

def made():
    config = Config(*sys.argv[1:])
    config.disable_mkldnn()
    return create_predictor(config)

expected = uses(made())
pe.optimize_predictors()
with steps() as labels:
    found = uses(made())
assert labels and len(found) == len(expected)
for ours, stock in zip(found, expected):
    if isinstance(stock, np.ndarray):
        assert_agree([ours], [stock])
    else:
        assert ours == stock, (ours, stock)
"""
    process.python(PROGRAM + code, *whole_files, env=environment)


@pytest.mark.any_paddle
def test_a_check_of_the_first_real_calls_hands_a_wrong_model_to_stock(whole_files, environment):
    """The fault is injected into the second predictor, which is right only in its first call."""
    code = """
right, wrong = opened(*sys.argv[1:]), opened(*sys.argv[1:])
_, expected = steps_of(right)
steps_of(wrong)
answer = wrong._backend.run
wrong._backend.run = lambda inputs: [y._replace(array=y.array + 1) for y in answer(inputs)]
for is_tried in (True, False):
    count, total = steps_of(wrong)
    assert abs(total / expected - 1) < 1e-4 and bool(count) == is_tried
assert steps_of(right)[0]
"""
    program = run("--check", sys.executable, "-c", PROGRAM + code, *whole_files, env=environment)
    err = process.finish(program)[1]
    assert err.count("agrees with stock") == 2 and err.count("runs as stock from now on") == 1


def test_a_check_survives_paddledetections_config(whole_files, environment):
    """Stock Paddle 3.3 refuses it."""
    code = """
config = Config(*sys.argv[1:])
config.enable_memory_optim(), config.switch_use_feed_fetch_ops(False)
assert steps_of(create_predictor(config))[0]
"""
    program = run("--check", sys.executable, "-c", PROGRAM + code, *whole_files, env=environment)
    assert "agrees with stock" in process.finish(program)[1]
