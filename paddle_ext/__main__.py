"""Without a command: builds the ops if needed, checks each, and describes the installation."""

from __future__ import annotations

import argparse
import logging
import os
import shlex
import sys
import warnings
from collections.abc import Callable

from . import _launcher
from ._native import build, c_api, engine, resources


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m paddle_ext", description=__doc__)
    commands = parser.add_subparsers(dest="command")

    run = commands.add_parser("run", help="run a program with each of its CPU predictors optimised")
    _add_precision(run)
    run.add_argument("--threads", type=_threads, help="for each run, whatever the configs say")
    run.add_argument("--accelerate", action="store_true", help="also its Layers and optimisers")
    run.add_argument("--check", action="store_true", help="compare the first calls with stock")
    run.add_argument(
        "--verbose", action="store_true", help="print a line about each model, and a step's profile"
    )
    run.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND [ARGUMENT ...]")

    for name, target, meaning, purpose in (
        ("optimize", "TARGET", "a new folder", "a faster form of an exported model"),
        ("export", "FILE", "by convention NAME.pext", "an exported model as a file for a session"),
    ):
        command = commands.add_parser(name, help=f"write {purpose}, and check its outputs")
        command.add_argument("source", metavar="SOURCE", help="the model's folder or prefix")
        command.add_argument("target", metavar=target, help=meaning)
        _add_precision(command, "int8")
        _add_inputs(command)
        command.add_argument("--no-check", action="store_true", help="do not compare the outputs")

    commands.add_parser("flags", help="print the compiler's and linker's flags for the C API")

    profile = commands.add_parser("profile", help="show where an optimised model's time goes")
    profile.add_argument("model", help="its folder or prefix; a stock one is optimised first")
    _add_inputs(profile)
    return parser


def _threads(word: str) -> int:
    if not word.isdecimal() or not 1 <= int(word) <= c_api.MAX_THREADS:
        raise argparse.ArgumentTypeError(f"it must be from 1 to {c_api.MAX_THREADS}, got {word!r}")
    return int(word)


def _threads_to_train(given: int | None) -> int | None:
    """None leaves it to the variable. It is read here, since importing Paddle sets it to 1."""
    return given or (None if "OMP_NUM_THREADS" in os.environ else resources.usable_cores())


def _add_precision(command: argparse.ArgumentParser, *more: str) -> None:
    command.add_argument(
        "--precision",
        choices=["float32", "int16", *more],
        default="float32",
        help="of the matrix products",
    )


def _add_inputs(command: argparse.ArgumentParser) -> None:
    for flag, metavar, meaning in (
        ("--input", "FILE.npz", "real inputs, saved by numpy.savez under the model's input names"),
        ("--shape", "SHAPE", "of made-up inputs: 1,3,224,224 or NAME=1,3,224,224"),
    ):
        command.add_argument(
            flag, nargs="+", action="extend", default=[], metavar=metavar, help=meaning
        )


def main(words: list[str] | None = None) -> int:
    parser = _parser()
    given = parser.parse_args(words)
    if given.command == "run":
        if not (program := given.words[given.words[:1] == ["--"] :]):
            parser.error("run needs a command, such as: run paddleocr ocr -i page.png")
        names = ("precision", "threads", "check", "verbose")
        training = {"threads": _threads_to_train(given.threads), "verbose": given.verbose}
        options = {name: getattr(given, name) for name in names}
        return _launcher.run(program, accelerate=given.accelerate and training, **options)
    if given.command == "flags":
        return _reporting_errors(lambda: print(shlex.join(engine.flags_for_c())))

    os.environ.setdefault("GLOG_minloglevel", "2")
    logging.disable(logging.INFO)  # Paddle gives the root logger a handler
    warnings.filterwarnings("ignore", module=r"paddle\.")

    from . import _self_check
    from .inference import command, exported, profiling

    if given.command is None:
        return _self_check.main()
    if given.command == "profile":
        return _reporting_errors(
            lambda: print(profiling.profile(given.model, given.input, given.shape))
        )

    @exported.speaking_as(given.command)
    def convert() -> None:
        form, checks = command.FORMS[given.command], not given.no_check
        command.convert(
            form, given.source, given.target, given.precision, given.input, given.shape, checks
        )

    return _reporting_errors(convert)


def _reporting_errors(work: Callable[[], None]) -> int:
    try:
        work()
    except (build.BuildError, MemoryError, OSError, ValueError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
