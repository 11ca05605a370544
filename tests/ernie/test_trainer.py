import re
import sys

import numpy as np

from tests.support import process


def test_paddlenlps_trainer_unedited(tmp_path):
    program = "tests/models/ernie_trainer.py"
    words = "-m", "paddle_ext", "run", "--accelerate", "--verbose", sys.executable
    runs = (
        process.start(*words, program, tmp_path / "ours", 2, 64, 6),
        process.start(program, tmp_path / "stock", 2, 64, 6),
    )
    ours, stock = ("".join(process.finish(run)) for run in runs)
    losses = [np.float32(re.findall(r"\bloss: (\d+\.\d+)", log)) for log in (ours, stock)]
    assert len(losses[0]) == 6 and "our kernels" in ours and "Paddle's adamw" not in ours
    np.testing.assert_allclose(*losses, 1e-3)
