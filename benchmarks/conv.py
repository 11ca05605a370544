"""Depthwise convolution: layers, threads, layouts, batch scaling and awkward shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from tests.support.shapes import BACKBONE_LAYERS, OCR_AND_DETECTION_LAYERS, Conv, padded

from . import conv_engines as engines
from . import harness, machine
from .harness import micros, summary, table

LAYERS = BACKBONE_LAYERS + OCR_AND_DETECTION_LAYERS


def _bytes(layer: Conv) -> int:
    return 4 * (
        layer.batch * layer.channels * math.prod(layer.size) + math.prod(layer.output_shape)
    )


def _flops(layer: Conv) -> int:
    """Counts only the taps that fall on the image."""
    axes = zip(
        layer.size,
        layer.output_shape[2:],
        layer.kernel,
        layer.stride,
        layer.dilation,
        layer.padding[::2],
    )
    taps = [
        sum(0 <= o * stride + t * dilation - pad < size for o in range(out) for t in range(kernel))
        for size, out, kernel, stride, dilation, pad in axes
    ]
    return 2 * math.prod(layer.output_shape[:2]) * math.prod(taps)


def _layers(backward: bool, threads: int, layers: Sequence[Conv] = LAYERS) -> None:
    ours = {
        "ours": partial(engines.ours, backward=backward),
        "ours NHWC": partial(engines.ours, backward=backward, nhwc=True),
    }
    peers = {
        "Paddle": partial(engines.stock, backward=backward),
        "torch": partial(engines.pytorch, backward=backward),
        "torch NHWC": partial(engines.pytorch, backward=backward, nhwc=True),
        **({} if backward else {"onnxruntime": engines.onnx_runtime}),
    }
    rows = harness.compare(ours, peers, layers, threads)
    ratios = [min(row[name] for name in peers) / row["ours"] for row in rows]

    title = "Forward plus backward" if backward else "Forward"
    passes, lines = 3 if backward else 1, []
    copies = machine.seconds(machine.copy, [_bytes(layer) for layer in layers])
    for layer, row, ratio, copy in zip(layers, rows, ratios, copies):
        floor = passes * max(copy, _flops(layer) / machine.peak_flops()) / threads
        rates = [f"{passes * count(layer) / row['ours'] / 1e9:.1f}" for count in (_flops, _bytes)]
        lines.append(
            [
                layer,
                *map(micros, row.values()),
                f"{ratio:.2f}",
                *rates,
                f"{row['ours'] / floor:.1f}",
            ]
        )
    table(
        f"{title}, {threads} thread{'s' * (threads > 1)} (µs)",
        ["layer", *rows[0], "best peer / ours", "GFLOP/s", "GB/s", "ours / floor"],
        lines,
    )
    print(f"\n- All layers: {summary(ratios)}")
    print(f"- NHWC against torch NHWC: {summary([r['torch NHWC'] / r['ours NHWC'] for r in rows])}")


def forward() -> None:
    _layers(False, 1)


def backward() -> None:
    _layers(True, 1)


def hard_layers() -> None:
    """Large filters at stride 2 or on small planes, and 3x3, where the peers are at their best."""
    cases = [(1, 144, 56, 5, 2), (4, 96, 28, 5, 2), (1, 672, 14, 5, 2), (1, 192, 28, 7, 1)]
    cases += [(2, 384, 14, 7, 1), (1, 256, 20, 9, 1), (1, 96, 36, 9, 1), (16, 512, 9, 3, 1)]
    cases += [(32, 240, 9, 5, 1), (8, 96, 28, 3, 1), (8, 64, 56, 3, 2), (2, 40, 100, 3, 1)]
    for backward in (False, True):
        _layers(backward, 1, [padded(*case) for case in cases])


def two_threads() -> None:
    _layers(False, 2)
    _layers(True, 2)


def small_layers() -> None:
    small = [
        padded(1, channels, size, 3)
        for channels, size in ((8, 7), (64, 7), (128, 10), (16, 40), (64, 20), (96, 20), (960, 7))
    ]
    rivals = {str(threads): partial(engines.ours_on, threads) for threads in (1, 2)}
    rows = harness.compare(rivals, {}, small, 2)
    lines = [[layer, *map(micros, row.values())] for layer, row in zip(small, rows)]
    table("Small layers (µs)", ["layer", "1 thread", "2 threads"], lines)


def avx2() -> None:
    peers = {"NCHW": engines.pytorch, "NHWC": partial(engines.pytorch, nhwc=True)}
    caps = {
        "PADDLE_EXT_CPU_ISA": "avx2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
    }
    rows = harness.compare({"ours": engines.ours}, peers, LAYERS, 1, **caps)
    ratios = [min(row[name] for name in peers) / row["ours"] for row in rows]
    print(f"\n### Both capped at AVX2\n\nForward, against torch's faster layout: {summary(ratios)}")


def scaling() -> None:
    bases = [padded(2, 144, 56, 3), padded(4, 96, 112, 3, 2), padded(8, 256, 14, 5)]
    layers = [base._replace(batch=base.batch * factor) for base in bases for factor in (1, 10)]
    times = [row["ours"] for row in harness.compare({"ours": engines.ours}, {}, layers)]
    copies = machine.seconds(machine.copy, [_bytes(layer) for layer in layers])
    scratch = [
        harness.extra_bytes(engines.ours, layer, padded(1, 1, 3, 3))
        - 4 * math.prod(layer.output_shape)
        for layer in layers
    ]
    table(
        "Ten times the batch",
        ["layer", "our time grows", "a copy's time grows", "KiB beyond the result", "at ten times"],
        [
            [
                layers[i],
                f"{times[i + 1] / times[i]:.1f}x",
                f"{copies[i + 1] / copies[i]:.1f}x",
                scratch[i] // 1024,
                scratch[i + 1] // 1024,
            ]
            for i in range(0, len(layers), 2)
        ],
    )


def calls() -> None:
    """On one pixel, a call is all fixed cost."""
    pixel = [padded(1, 1, 1, 1)]
    rivals = {"ours": engines.ours, "Paddle": engines.stock, "torch": engines.pytorch}
    lines = []
    for job, backward in (("forward", False), ("forward plus backward", True)):
        timed = {name: partial(engine, backward=backward) for name, engine in rivals.items()}
        (row,) = harness.compare(timed, {}, pixel)
        lines.append([job, *(f"{seconds * 1e6:.1f}" for seconds in row.values())])
    table("A whole call on one pixel (µs)", ["job", *rivals], lines)


def awkward_layers() -> None:
    """``accelerate`` must make no layer slower, whether it takes the layer or leaves it."""
    layers = [
        padded(8, 1, (64, 300), (5, 300))._replace(padding=(0,) * 4, multiplier=100),  # TextCNN
        padded(1, 1, 224, 16, 16)._replace(multiplier=192),  # a patch embedding
        padded(4, 1, (1, 16000), (1, 400), (1, 160))._replace(multiplier=257),  # an STFT
        padded(1, 1, 256, 31),
        *(
            padded(4, channels, 56, 3)._replace(multiplier=m)
            for channels, m in ((2, 2), (3, 7), (16, 4), (4, 16))
        ),
        padded(2, 3, 64, 15)._replace(multiplier=7),
        padded(1, 2, (1, 16000), (1, 400), (1, 160))._replace(multiplier=7),
        padded(2, 3, 224, 16, 16)._replace(multiplier=7),
        padded(2, 3, 224, 16, 16),
        padded(1, 2, 200, 51),
        padded(4, 32, 112, 3, 8),
        padded(4, 32, 112, 1, 4),
        padded(4, 64, 28, 3, dilation=12),
        padded(1, 2, 1, 1),
        padded(64, 2, 2, 3),
        padded(1, 1024, 1, 3),
        padded(8, 512, 7, 7)._replace(padding=(0,) * 4),
    ]
    lines = [
        [f"{layer} m{layer.multiplier}", "taken" if engines.is_taken(layer) else "left"]
        for layer in layers
    ]
    for backward in (False, True):
        rivals = {str(fast): partial(engines.as_layer, fast, backward) for fast in (False, True)}
        for line, row in zip(lines, harness.compare(rivals, {}, layers, MKL_DEBUG_CPU_TYPE="5")):
            line.append(f"{row['False'] / row['True']:.2f}")
    table(
        "Awkward layers: stock time / time after accelerate",
        ["layer", "", "forward", "with backward"],
        lines,
    )
