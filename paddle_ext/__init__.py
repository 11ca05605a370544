"""Serves and trains PaddlePaddle networks faster on a CPU; box IoU, callbacks and ERNIE guards."""

import sys

__version__ = "0.1.0"


def _is_the_command() -> bool:
    if sys.argv[:1] != ["-m"] or sys.platform != "linux":
        return False
    with open("/proc/self/cmdline", "rb") as file:  # Python 3.9 has no sys.orig_argv
        return file.read().split(b"\0")[-1 - len(sys.argv)] in (b"paddle_ext", b"-mpaddle_ext")


# `python -m paddle_ext` reads this file first. It has to quiet Paddle before importing it, and may
# not need it at all.
if not _is_the_command():
    from ._api import *  # noqa: F403
    from ._api import __all__ as __all__
    from ._api import ext_op as ext_op
