"""The build cache, on a library small enough to compile many times."""

import ctypes
import os
import signal
import sys
import time

import paddle
import pytest

from paddle_ext._native import build
from tests.support import process

BUILD = "import sys, pathlib; from paddle_ext._native.build import build; print(build('tiny', pathlib.Path(sys.argv[1]), []))"


@pytest.fixture
def sources(tmp_path, monkeypatch):
    monkeypatch.setenv("PADDLE_EXT_CACHE_DIR", str(tmp_path / "O'Neil's $(cache) 缓存"))
    root = tmp_path / "my sources"
    root.mkdir()
    (root / "answer.h").write_text("constexpr int kAnswer = 1;")
    (root / "tiny.cc").write_text(
        '#include "answer.h"\nextern "C" int answer() { return kAnswer; }'
    )
    # Paddle 2.6 refuses a library that does not link it, and its headers are slow to compile.
    (root / "link.cc").write_text(
        "namespace paddle { namespace pybind { void EnableTensorOperantsToPhiMode(); } }\n"
        "auto* link_paddle = &paddle::pybind::EnableTensorOperantsToPhiMode;"
    )
    return root


def answer(library):
    return ctypes.CDLL(str(library).strip()).answer()


def test_after_a_killed_build_three_cold_starts_compile_once(sources):
    victim = process.start("-c", BUILD, sources, start_new_session=True)
    while not list(build.cache_dir().glob("*.build-*/*")):
        assert victim.poll() is None
        time.sleep(0.01)
    os.killpg(victim.pid, signal.SIGKILL)
    process.finish(victim, -signal.SIGKILL)

    results = [process.finish(p) for p in [process.start("-c", BUILD, sources) for _ in range(3)]]
    assert [answer(out) for out, _ in results] == [1, 1, 1]
    assert sum(err.count("paddle_ext: compiling") for _, err in results) == 1
    assert not list(build.cache_dir().glob("*.build-*"))


def test_a_changed_header_or_paddle_is_compiled_again(sources, monkeypatch, capfd, tmp_path):
    (tmp_path / "my env").symlink_to(sys.prefix)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "my env/bin/python"))
    first = build.build("tiny", sources, [])
    assert build.build("tiny", sources, []) == first
    assert capfd.readouterr() == ("", f"paddle_ext: compiling tiny once, into {first}\n")

    (sources / "answer.h").write_text("constexpr int kAnswer = 2;")
    second = build.build("tiny", sources, [])
    assert (answer(first), answer(second)) == (1, 2)

    monkeypatch.setattr(paddle, "__version__", "9.9.9")
    assert build.build("tiny", sources, []) not in (first, second)


def test_a_compile_error_gives_the_compilers_message(sources):
    (sources / "answer.h").write_text("")
    with pytest.raises(
        build.BuildError, match=r"tiny\.cc:2:\d+: error: .kAnswer. was not declared"
    ):
        build.build("tiny", sources, [])
    assert not list(build.cache_dir().glob("*.so"))


def test_a_missing_compiler_is_named(sources, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-g++")
    with pytest.raises(build.BuildError, match=r"'no-such-g\+\+' was not found. Install g\+\+"):
        build.build("tiny", sources, [])


def test_an_unusable_cache_folder_is_named(sources, monkeypatch):
    monkeypatch.setenv("PADDLE_EXT_CACHE_DIR", str(sources / "tiny.cc" / "cache"))
    with pytest.raises(build.BuildError, match=r"cannot write .* Set PADDLE_EXT_CACHE_DIR"):
        build.build("tiny", sources, [])
