"""Runs a function in a forked child, where an abort, a hang or a side effect harms nobody."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import pickle
import resource
import signal
import warnings
from collections.abc import Callable
from typing import IO, NoReturn, TypeVar

from .._native.library import is_loaded, library
from .._native.settings import set_num_threads
from .._paddle.predictors import use_one_thread

Result = TypeVar("Result")

_PR_SET_PDEATHSIG = 1
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE)
MOST_SECONDS = 600  # for one piece of work


class Failed(Exception):
    """The function raised, crashed or ran out of time. The message is one line."""

    def __init__(self, message: str, is_transient: bool = False) -> None:
        """It is transient if the machine could be the cause, so that another try could succeed."""
        super().__init__(message)
        self.is_transient = is_transient


def one_line(error: BaseException) -> str:
    """Paddle buries its own line under a traceback."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
    is_traceback = "Traceback" in str(error) or lines[0].startswith("In ")
    causes = [line for line in lines if "Error: " in line or line.startswith("(")]
    line = causes[-1] if is_traceback and causes else lines[0]
    return f"{line if isinstance(error, Failed) else f'{type(error).__name__}: {line}':.400}"


def allow_seconds(seconds: float) -> None:
    """Restarts the time limit. Only a function that :func:`isolated` runs may call it."""
    signal.setitimer(signal.ITIMER_REAL, seconds)


def isolated(function: Callable[[], Result], seconds: float = MOST_SECONDS) -> Result:
    """Returns a copy of the function's result, or raises Failed. What it prints is dropped."""
    # Not a pipe, which a fork on another thread would hold open. Nor on disk: it may hold weights.
    with open(os.memfd_create("answer"), "w+b") as answer:
        if (child := _fork()) == 0:
            _serve(function, seconds, answer)
        status = _wait_for(child)
        answer.seek(0)
        try:
            result, failure = pickle.load(answer)
        except (EOFError, pickle.UnpicklingError):
            raise _failure_of(status) from None
    if failure:
        raise Failed(*failure)
    return result  # type: ignore[no-any-return]


def _failure_of(status: int) -> Failed:
    number = os.WTERMSIG(status) if os.WIFSIGNALED(status) else 0
    if number in _CRASHES:
        return Failed("Paddle crashed")
    cause = "Paddle did not finish" if number == signal.SIGALRM else "the child process was killed"
    return Failed(cause, is_transient=True)


def _fork() -> int:
    """The child never collects old garbage: freeing an executor would wait for lost threads."""
    if is_loaded():  # a process that only converts has no threads to guard against, nor a compiler
        library().paddle_ext_forget_threads_at_forks()
    with warnings.catch_warnings(), contextlib.ExitStack() as undo:
        warnings.simplefilter("ignore")  # Python's, about threads: the child needs none of them
        if gc.isenabled():  # it could run in Python's own handlers of the fork
            undo.callback(gc.enable)
            gc.disable()
        if is_loaded():
            library().paddle_ext_quieten_next_fork()
        if (child := os.fork()) == 0:
            gc.freeze()
        return child


def _wait_for(child: int) -> int:
    try:
        return os.waitpid(child, 0)[1]
    except ChildProcessError:  # the program reaps its children itself
        return 0
    except BaseException:
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
        raise


def _serve(function: Callable[[], object], seconds: float, answer: IO[bytes]) -> NoReturn:
    try:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # or it may outlive a server
        silence = os.open(os.devnull, os.O_WRONLY)
        for stream in (1, 2):
            os.dup2(silence, stream)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGALRM, signal.SIGTERM, *_CRASHES):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
        allow_seconds(seconds)
        warnings.simplefilter("ignore")
        use_one_thread()
        set_num_threads(1)
        try:
            content = pickle.dumps((function(), None))
        except Exception as error:
            is_transient = isinstance(error, (OSError, MemoryError)) or getattr(
                error, "is_transient", False
            )
            content = pickle.dumps((None, (one_line(error), is_transient)))
        answer.write(content)
        answer.flush()
    finally:
        os._exit(0)
