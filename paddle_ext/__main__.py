"""Without a command: builds the ops if needed, checks each, and describes the installation."""

from __future__ import annotations

import argparse
import sys

from . import _self_check
from .inference import command


def main() -> int:
    parser = argparse.ArgumentParser("python -m paddle_ext", description=__doc__)
    optimize = parser.add_subparsers(dest="command").add_parser(
        "optimize", help="write a faster form of an exported model, and check its outputs"
    )
    optimize.add_argument("source", help="the model's folder or prefix")
    optimize.add_argument("target", help="a new folder")
    arguments = parser.parse_args()
    if arguments.command is None:
        return _self_check.main()
    return command.main(arguments.source, arguments.target)


if __name__ == "__main__":
    sys.exit(main())
