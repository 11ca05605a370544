"""Where ``optimize_predictors`` keeps models, who can read them, and what happens if that fails."""

import os

import pytest

from paddle_ext.inference.predictors import cache
from tests.inference.test_predictors import PROGRAM
from tests.support import process

pytestmark = pytest.mark.slow

PRELUDE = f"""{PROGRAM}
import contextlib, os, shutil, signal, stat, threading, warnings, paddle_ext as pe
from pathlib import Path
from unittest import mock
from paddle_ext.inference.predictors import conversion

graph, parameters = sys.argv[1:]
models = Path(os.environ["PADDLE_EXT_CACHE_DIR"], "models")
pe.optimize_predictors()

def is_ours(predictor):
    return steps_of(predictor)[0] > 0
"""


@pytest.mark.any_paddle
def test_the_oldest_entry_makes_room_and_its_user_keeps_it(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 3500)
    (content := tmp_path / "content").write_bytes(bytes(1000))
    held = []
    for age, key in enumerate("abcd"):
        cache.store(entry := tmp_path / "models" / key, content)
        held.append(cache.load(entry))
        os.utime(entry, (age, age))
    assert sorted(path.name for path in entry.parent.iterdir()) == ["b", "c", "d"]
    assert held[0].read() == bytes(1000)


@pytest.mark.any_paddle
@pytest.mark.parametrize("files", ["stock_files", "whole_files"])
def test_a_damaged_entry_is_made_again(files, environment, request):
    code = """
opened(graph, parameters)
(entry,) = models.iterdir()
with mock.patch.object(conversion, "_convert") as convert:
    assert is_ours(opened(graph, parameters)) and not convert.called
whole = entry.read_bytes()
entry.write_bytes(whole[: len(whole) // 2] + b"damage" + whole[len(whole) // 2 + 6 :])
assert is_ours(opened(graph, parameters)) and b"damage" not in entry.read_bytes()
"""
    process.python(PRELUDE + code, *request.getfixturevalue(files), env=environment)


def test_a_model_in_memory_never_reaches_a_disk(stock_files, environment, tmp_path):
    code = """
def files():
    folders = models, Path(os.environ["TMPDIR"])
    return [path for top in folders for path in top.rglob("*") if path.is_file() and not path.is_symlink()]

config, contents = Config(), [Path(path).read_bytes() for path in (graph, parameters)]
config.set_model_buffer(contents[0], len(contents[0]), contents[1], len(contents[1]))
seen, done = [], threading.Event()

def watch():
    while not done.wait(0.01):
        with contextlib.suppress(OSError):
            seen.extend(files())

(watcher := threading.Thread(target=watch)).start()
predictor = create_predictor(config)
done.set(), watcher.join()
assert is_ours(predictor) and is_ours(predictor.clone()) and not files() and not seen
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
assert len(paths) == 2 and not any(path.stat().st_mode & 0o077 for path in paths)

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
def test_a_failure_that_is_transient_is_not_remembered(whole_files, environment):
    """The fault is injected: the converter is killed."""
    code = """
with mock.patch.object(conversion, "_START", "import os; os.kill(os.getpid(), 9)"):
    assert not is_ours(opened(graph, parameters))
assert is_ours(opened(graph, parameters))
"""
    process.python(PRELUDE + code, *whole_files, env=environment)


@pytest.mark.any_paddle
@pytest.mark.parametrize(
    ("fault", "is_ours"),
    [
        ("checking.run = lambda *_: time.sleep(60)", True),
        ("checking.run = lambda *_: os.abort()", True),
        (
            "checking.on_a_session = lambda file: lambda x: [y + 1 for y in Session(file).run(x)]",
            False,
        ),
    ],
)
def test_only_a_mismatch_means_stock(fault, is_ours, whole_files, environment):
    """The faults are injected: stock is too slow to check, or crashes, or our results are wrong."""
    code = f"""
import time
inject = "import os, time; from paddle_ext.inference import checking; from paddle_ext.runtime import Session; {fault}"
conversion._START = conversion._START.replace("main(**", inject + "; main(**")
start = time.monotonic()
assert is_ours(opened(graph, parameters)) == {is_ours} and time.monotonic() < start + 50
"""
    process.python(PRELUDE + code, *whole_files, env=environment)


@pytest.mark.any_paddle
def test_a_worker_that_is_forked_while_a_thread_converts(whole_files, environment):
    code = """
is_inside, may_go_on, parent = threading.Event(), threading.Event(), os.getpid()

def paused(*arguments, convert=conversion._convert):
    if os.getpid() == parent:
        is_inside.set()
        may_go_on.wait()
    return convert(*arguments)

conversion._convert = paused
thread = threading.Thread(target=opened, args=(graph, parameters))
thread.start()
is_inside.wait()
if (child := os.fork()) == 0:
    signal.alarm(60)
    os._exit(0 if is_ours(opened(graph, parameters)) else 1)
status = os.waitpid(child, 0)[1]
may_go_on.set()
thread.join()
assert status == 0
"""
    process.python(PRELUDE + code, *whole_files, env=environment)
