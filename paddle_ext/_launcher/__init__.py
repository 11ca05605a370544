"""``python -m paddle_ext run``: becomes a command, with a hook in each of its Python processes."""

from __future__ import annotations

import os
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path


def run(command: Sequence[str], precision: str) -> int:
    """Returns only if the command cannot start, with the status that a shell would give."""
    paths = [str(Path(__file__).parent / "site"), os.environ.get("PYTHONPATH")]
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "PADDLE_EXT_RUN_PRECISION": precision,
    }
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec keeps that
        signal.signal(number, signal.SIG_DFL)
    # This Python's scripts are found even if its environment is not activated.
    folders = [*os.get_exec_path(), str(Path(sys.executable).parent)]
    try:
        os.execve(
            shutil.which(command[0], path=os.pathsep.join(folders)) or command[0],
            list(command),
            environment,
        )
    except OSError as error:
        hint = f"; try: run python {command[0]}" if command[0].endswith(".py") else "."
        print(f"run: cannot start {command[0]}: {error.strerror}{hint}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
