"""The time and the peak memory of a process that opens a model and answers once."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from paddle_ext._native.build import cache_dir

from . import harness
from .network_models import Network, build, prepare

ROUNDS = 7
RESNET = Network("ResNet50")

_PROGRAM = """
import sys, numpy as np
x = np.ones({shape}, "float32")
{serving}
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
_OURS = """
from paddle_ext.runtime import Session
session = Session(sys.argv[1])
session.run({session.inputs[0].name: x})
"""
_ONNXRUNTIME = """
import onnxruntime
onnxruntime.disable_telemetry_events()
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
session.run(None, {session.get_inputs()[0].name: x})
"""
_PREDICTOR = """
import sys, time, numpy as np
from paddle.inference import Config, create_predictor
start = time.perf_counter()
config = Config(sys.argv[1] + ".json", sys.argv[1] + ".pdiparams")
config.disable_glog_info()
config.disable_mkldnn()  # with which stock fails on the detector, and starts more slowly
predictor = create_predictor(config)
ready = time.perf_counter()
x = np.ones({shape}, "float32")
predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(x)
predictor.run()
print(ready - start, time.perf_counter() - start)
"""


def _once(serving: str, file: Path, shape: tuple[int, ...]) -> tuple[float, float]:
    """Seconds and MiB."""
    command = [sys.executable, "-c", _PROGRAM.format(shape=shape, serving=serving), str(file)]
    start = time.perf_counter()
    kibibytes = int(subprocess.check_output(command).split()[-1])
    return time.perf_counter() - start, kibibytes / 1024


def _export_resnet(file: Path) -> None:
    import paddle_ext

    prepare(RESNET, ())
    paddle_ext.export(RESNET.path("stock"), file)


def _export_a_gibibyte(file: Path) -> None:
    import paddle

    import paddle_ext

    layers = [each for _ in range(64) for each in (paddle.nn.Linear(2048, 2048), paddle.nn.ReLU())]
    stock = str(file.with_suffix(""))
    paddle.jit.save(paddle.nn.Sequential(*layers), stock, [paddle.static.InputSpec([1, 2048])])
    paddle_ext.export(stock, file)


def cost() -> None:
    """Every engine has its default settings, and its file in the page cache."""
    with tempfile.TemporaryDirectory() as folder:
        resnet, large = Path(folder, "resnet.pext"), Path(folder, "large.pext")
        with harness.process() as pool:
            pool.submit(_export_resnet, resnet).result()
            pool.submit(_export_a_gibibyte, large).result()
        onnx = RESNET.path("onnx").with_suffix(".onnx")
        cases = {
            "ResNet-50, ours": (_OURS, resnet, RESNET.shape),
            "ResNet-50, onnxruntime": (_ONNXRUNTIME, onnx, RESNET.shape),
            "1 GiB of weights, ours": (_OURS, large, (1, 2048)),
            "NumPy alone": ("", resnet, RESNET.shape),
        }
        rounds = [[_once(*case) for case in cases.values()] for _ in range(ROUNDS)]
    best = [tuple(map(min, zip(*runs))) for runs in zip(*rounds)]
    rows = [[name, f"{seconds:.2f}", f"{mib:.0f}"] for name, (seconds, mib) in zip(cases, best)]
    harness.table("A process that opens a model and answers once", ["", "s", "peak MiB"], rows)
    time_share, memory_share = (ours / theirs for ours, theirs in zip(*best[:2]))
    print(f"\nOf onnxruntime's: {time_share:.2f} of the time, {memory_share:.2f} of the memory")


def _export_the_detector(file: Path) -> None:
    import paddle

    import paddle_ext

    spec = [paddle.static.InputSpec([1, 3, None, None])]
    paddle.jit.save(build("PPOCRV6MediumDet"), stock := str(file.with_suffix("")), spec)
    paddle_ext.export(stock, file)


def a4_page() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with harness.process() as pool:
            pool.submit(_export_the_detector, file := Path(folder, "detector.pext")).result()
        seconds, mib = _once(_OURS, file, (1, 3, 2336, 1664))
    print(f"\nPP-OCRv6 medium detection of an A4 page at 200 dpi: {seconds:.1f} s, {mib:.0f} MiB")


def _start(network: Network, *launcher: str) -> tuple[float, ...]:
    """Seconds after the import of Paddle, until the predictor exists and until it has answered."""
    program = _PREDICTOR.format(shape=network.shape)
    command = [sys.executable, *launcher, "-Wignore", "-c", program, str(network.path("stock"))]
    printed = subprocess.check_output(command, stderr=subprocess.DEVNULL)
    return tuple(map(float, printed.split()[-2:]))


def under_run() -> None:
    """It empties the cache of models."""
    launcher, rows = ("-m", "paddle_ext", "run", sys.executable), []
    for network in (Network("MobileNetV2"), RESNET, Network("PPOCRV6MediumDet", (1, 3, 640, 640))):
        with harness.process() as pool:
            pool.submit(prepare, network, ()).result()
        shutil.rmtree(cache_dir() / "models", ignore_errors=True)
        first = _start(network, *launcher)
        rounds = [(_start(network), _start(network, *launcher)) for _ in range(3)]
        stock, later = (tuple(map(min, zip(*runs))) for runs in zip(*rounds))
        rows.append([network, *(f"{a:.2f}, {b:.2f}" for a, b in (stock, first, later))])
    title = "Seconds until a predictor exists, and until its first answer"
    harness.table(title, ["", "stock", "run, the first time", "run, later"], rows)
