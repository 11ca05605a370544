"""Runs Python in a new process, and looks at this one."""

import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def start(*arguments, env=None, cwd=ROOT, **options):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": str(ROOT), **{k: str(v) for k, v in (env or {}).items()}},
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process, status=0):
    """Waits for the process, checks its exit status, and returns (stdout, stderr)."""
    try:
        out, err = process.communicate(timeout=500)
    finally:
        process.kill()
    assert process.returncode == status, f"{out}\n{err}"
    return out, err


def python(code, *arguments, **options):
    """Runs code to success and returns what it printed."""
    return finish(start("-c", textwrap.dedent(code), *arguments, **options))[0]


def workers():
    """The folders in /proc of this process's threads that belong to the engine's pool."""
    found = []
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # another has just ended
            found += [task] * ((task / "comm").read_text() == "paddle_ext\n")
    return found
