"""``python -m paddle_ext run``: becomes a command, with a hook in each of its Python processes."""

from __future__ import annotations

import json
import os
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_OPTIONS = "PADDLE_EXT_RUN"


def options() -> Any:
    """What ``run`` was given, in a process that runs under it."""
    return json.loads(os.environ.get(_OPTIONS, "{}"))


def _search_path() -> str:
    """This Python's scripts are found even if its environment is not activated.

    They come first if it is a virtual one, unless another is activated.
    """
    own, usual = [str(Path(sys.executable).parent)], os.get_exec_path()
    comes_first = sys.prefix != sys.base_prefix and "VIRTUAL_ENV" not in os.environ
    return os.pathsep.join(own + usual if comes_first else usual + own)


def run(command: Sequence[str], **options: Any) -> int:
    """Returns only if the command cannot start, with the status that a shell would give.

    The options are those of ``optimize_predictors``, and ``accelerate``: False, or the
    arguments of ``accelerate_everything``.
    """
    paths = [str(Path(__file__).parent / "site"), os.environ.get("PYTHONPATH")]
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        _OPTIONS: json.dumps(options),
    }
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec keeps that
        signal.signal(number, signal.SIG_DFL)
    program = shutil.which(command[0], path=_search_path()) or command[0]
    # Python finds its environment by its first argument, which it would look up in PATH.
    name = command[0] if program == shutil.which(command[0]) else program
    try:
        os.execve(program, [name, *command[1:]], environment)
    except OSError as error:
        hint = f"; try: run python {command[0]}" if command[0].endswith(".py") else "."
        print(f"run: cannot start {command[0]}: {error.strerror}{hint}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
