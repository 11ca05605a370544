"""Where ``optimize_predictors`` keeps models, who can read them, and what happens if that fails."""

import os
import shutil

import pytest

from paddle_ext.inference.held import HeldFiles
from paddle_ext.inference.predictors import cache
from tests.inference.test_predictors import PROGRAM
from tests.support import process

pytestmark = pytest.mark.slow

PRELUDE = f"""{PROGRAM}
import os, shutil, signal, stat, threading, warnings, paddle_ext as pe
from pathlib import Path
from unittest import mock
from paddle_ext.inference.predictors import conversion

graph, parameters = sys.argv[1:]
models = Path(os.environ["PADDLE_EXT_CACHE_DIR"], "models")
pe.optimize_predictors()

def is_ours(predictor):
    return steps_of(predictor)[0] > 0
"""


def stored(folder):
    entry = cache.Entry(HeldFiles.in_memory({"weights": bytes(1000)}), {"name": folder.name})
    cache.store(folder, entry)
    return cache.load(folder)


@pytest.mark.any_paddle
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
def test_a_damaged_entry_is_missing_and_can_be_stored_again(damage, tmp_path):
    assert stored(tmp_path / "a")
    damage(tmp_path / "a")
    assert cache.load(tmp_path / "a") is None and stored(tmp_path / "a").facts == {"name": "a"}


@pytest.mark.any_paddle
def test_the_oldest_entry_makes_room_and_its_user_keeps_it(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 3500)
    entries = []
    for age, key in enumerate("abcd"):
        entries.append(stored(tmp_path / key))
        os.utime(tmp_path / key, (age, age))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b", "c", "d"]
    assert dict(entries[0].files.contents()) == {"weights": bytes(1000)}


def test_a_model_in_memory_never_reaches_a_disk(stock_files, environment, tmp_path):
    code = """
def files():
    folders = models, Path(os.environ["TMPDIR"])
    return [path for top in folders for path in top.rglob("*") if path.is_file() and not path.is_symlink()]

def watched(*arguments, optimise=conversion._optimise):
    facts = optimise(*arguments)
    held = [os.readlink(path) for path in Path("/proc/self/fd").iterdir() if path.exists()]
    assert not files() and not [name for name in held if os.environ["TMPDIR"] in name and "deleted" in name]
    return facts

config, contents = Config(), [Path(path).read_bytes() for path in (graph, parameters)]
config.set_model_buffer(contents[0], len(contents[0]), contents[1], len(contents[1]))
with mock.patch.object(conversion, "_optimise", watched):
    predictor = create_predictor(config)
assert is_ours(predictor) and is_ours(predictor.clone()) and not files()
"""
    (tmp_path / "temporary").mkdir()
    env = {**environment, "TMPDIR": tmp_path / "temporary"}
    process.python(PRELUDE + code, *stock_files, env=env)


def test_the_cache_is_its_owners_alone_and_may_be_deleted(stock_files, environment):
    code = """
os.umask(0)
models.mkdir(0o755)
predictor = opened(graph, parameters)
paths = [models, *models.rglob("*")]
assert len(paths) > 3 and not any(path.stat().st_mode & 0o077 for path in paths)

shutil.rmtree(models)
assert is_ours(predictor.clone())

models.touch()  # so that nothing can be stored
predictor = opened(graph, parameters)
if (child := os.fork()) == 0:
    import atexit
    atexit._run_exitfuncs()
    os._exit(0)
os.waitpid(child, 0)
assert is_ours(predictor.clone())
"""
    process.python(PRELUDE + code, *stock_files, env=environment)


@pytest.mark.any_paddle
def test_a_failure_that_is_transient_is_not_remembered(stock_files, environment):
    """The faults are injected: a child is killed, and stock Paddle runs out of time."""
    code = """
import time
from paddle_ext.inference import checking

with mock.patch.object(conversion, "rewrite", lambda *_: os.kill(os.getpid(), signal.SIGKILL)):
    assert not is_ours(opened(graph, parameters))
with mock.patch.object(checking, "MOST_SECONDS", 0.1), mock.patch.object(checking, "run", lambda *_: time.sleep(9)):
    assert not is_ours(opened(graph, parameters))
assert is_ours(opened(graph, parameters))
"""
    process.python(PRELUDE + code, *stock_files, env=environment)


@pytest.mark.any_paddle
def test_a_worker_that_is_forked_while_a_thread_optimises(stock_files, environment):
    code = """
is_inside, may_go_on, parent = threading.Event(), threading.Event(), os.getpid()

def paused(*arguments, isolated=conversion.isolated):
    if os.getpid() == parent:
        is_inside.set()
        may_go_on.wait()
    return isolated(*arguments)

conversion.isolated = paused
thread = threading.Thread(target=opened, args=(graph, parameters))
thread.start()
is_inside.wait()
if (child := os.fork()) == 0:
    signal.alarm(60)
    pe.optimize_predictors(precision="int16")
    os._exit(0 if is_ours(opened(graph, parameters)) else 1)
status = os.waitpid(child, 0)[1]
may_go_on.set()
thread.join()
assert status == 0
"""
    process.python(PRELUDE + code, *stock_files, env=environment)
