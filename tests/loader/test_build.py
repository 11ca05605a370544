"""The build cache, on a library small enough to compile many times."""

import ctypes
import os
import signal
import sys

import paddle
import pytest

from paddle_ext._native import build, resources
from paddle_ext._native.library import paddle_host
from tests.support import process

BUILD = "import sys, pathlib; from paddle_ext._native.build import *; print(build('tiny', read_sources(pathlib.Path(sys.argv[1]))))"


@pytest.fixture
def sources(tmp_path, monkeypatch):
    monkeypatch.setenv("PADDLE_EXT_CACHE_DIR", str(tmp_path / "O'Neil's $(cache) 缓存"))
    root = tmp_path / "my sources"
    root.mkdir()
    (root / "answer.h").write_text("constexpr int kAnswer = 1;")
    (root / "tiny.cc").write_text(
        '#include "answer.h"\nextern "C" int answer() { return kAnswer; }'
    )
    return root


def compiled(sources):
    return build.build("tiny", build.read_sources(sources), host=paddle_host())


def answer(library):
    return ctypes.CDLL(str(library).strip()).answer()


@pytest.mark.any_paddle
def test_after_a_killed_build_three_cold_starts_compile_once(sources, monkeypatch):
    (stall := sources.parent / "stall").write_text(
        '#!/bin/sh\n[ -z "$STALL" ] || read _ < "$STALL"\nexec g++ "$@"\n'
    )
    stall.chmod(0o755)
    monkeypatch.setenv("CXX", str(stall))
    os.mkfifo(pipe := sources.parent / "pipe")
    victim = process.start("-c", BUILD, sources, env={"STALL": pipe}, start_new_session=True)
    with pipe.open("w"):  # returns once the compiler has started
        os.killpg(victim.pid, signal.SIGKILL)
    process.finish(victim, -signal.SIGKILL)

    results = [process.finish(p) for p in [process.start("-c", BUILD, sources) for _ in range(3)]]
    assert [answer(out) for out, _ in results] == [1, 1, 1]
    assert sum(err.count("paddle_ext: compiling") for _, err in results) == 1


def test_only_what_a_change_of_content_reaches_is_compiled(sources, monkeypatch, capfd):
    def steps():
        library = compiled(sources)
        return answer(library), capfd.readouterr().err.count("steps done")

    (sources / "other $file.cc").write_text("int other;")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert steps() == (1, 3)
    (sources / "tiny.cc").touch()
    assert steps() == (1, 0)
    (sources / "answer.h").write_text("constexpr int kAnswer = 2;")
    assert steps() == (2, 2)
    monkeypatch.setattr(paddle, "__version__", "9.9.9")
    assert steps() == (2, 3)


@pytest.mark.any_paddle
def test_a_log_gets_one_line(sources, capfd):
    compiled(sources)
    assert len(capfd.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize(
    ("memberships", "files", "jobs"),
    [
        ("0::/pod/box", {"pod/box/cpu.max": "max 100000"}, 48),
        ("0::/pod/box", {"pod/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "800000 100000", "memory.max": str(3 << 30)}, 2),
        ("0::/", {"memory.max": str(1 << 30)}, 1),
        (
            "3:cpu,cpuacct:/box",
            {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"},
            2,
        ),
    ],
)
def test_compilers_fit_the_container(memberships, files, jobs, tmp_path, monkeypatch):
    """On a made-up host, and made-up cgroups."""
    for name, text in {"memberships": memberships, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(48))
    monkeypatch.setattr(os, "sysconf", lambda _: 1 << 20)
    assert build.job_count() == jobs


def test_the_standard_is_the_one_that_paddle_asks_for(sources, monkeypatch):
    def newer(cflags, compiler_type, use_std20=False):
        cflags.append("-std=c++20" if use_std20 else "-std=c++17")

    utils = paddle.utils.cpp_extension.extension_utils
    monkeypatch.setattr(utils, "add_std_without_repeat", newer)
    (sources / "answer.h").write_text("constexpr int kAnswer = __cplusplus / 100;")
    assert answer(compiled(sources)) == 2020


@pytest.mark.any_paddle
def test_a_truncated_library_is_built_again(sources):
    library = compiled(sources)
    library.write_bytes(library.read_bytes()[:5000])
    assert answer(compiled(sources)) == 1


@pytest.mark.any_paddle
def test_a_warm_cache_needs_no_compiler(sources, monkeypatch):
    library = compiled(sources)
    monkeypatch.setenv("PATH", "")
    assert compiled(sources) == library


def test_other_systems_are_told_that_linux_is_needed(sources, monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    with pytest.raises(build.BuildError, match="the ops need Linux"):
        compiled(sources)


@pytest.mark.any_paddle
def test_a_compile_error_gives_the_compilers_message(sources):
    (sources / "answer.h").write_text("")
    with pytest.raises(
        build.BuildError, match=r"tiny\.cc:2:\d+: error: .kAnswer. was not declared"
    ):
        compiled(sources)
    assert not list(build.cache_dir().glob("*/libtiny.so"))


def test_a_missing_compiler_is_named(sources, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-g++")
    with pytest.raises(build.BuildError, match=r"'no-such-g\+\+' was not found. Install g\+\+"):
        compiled(sources)


def test_an_unusable_cache_folder_is_named(sources, monkeypatch):
    monkeypatch.setenv("PADDLE_EXT_CACHE_DIR", str(sources / "tiny.cc" / "cache"))
    with pytest.raises(build.BuildError, match=r"cannot write .* Set PADDLE_EXT_CACHE_DIR"):
        compiled(sources)
