"""Serves and trains PaddlePaddle networks faster on a CPU; box IoU, callbacks and ERNIE guards."""

import sys

__version__ = "0.1.0"

# `python -m paddle_ext` reads this file first. It has to quiet Paddle before importing it, and may
# not need it at all.
if sys.argv[:1] != ["-m"] or getattr(sys, "orig_argv", [""])[-len(sys.argv) :][0] != __name__:
    from ._api import *  # noqa: F403
    from ._api import __all__ as __all__
    from ._api import ext_op as ext_op
