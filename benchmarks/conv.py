"""Depthwise convolution: layers, threads, layouts, batch scaling and a whole model."""

from __future__ import annotations

import math
from functools import partial

from tests.support.shapes import BACKBONE_LAYERS, OCR_AND_DETECTION_LAYERS, Conv, padded

from . import conv_engines as engines
from . import harness, machine
from .harness import micros, summary, table

LAYERS = BACKBONE_LAYERS + OCR_AND_DETECTION_LAYERS
Ratios = dict[str, list[float]]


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


def _layers(backward: bool, threads: int) -> list[float]:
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
    rows = harness.compare(ours, peers, LAYERS, threads)
    ratios = [min(row[name] for name in peers) / row["ours"] for row in rows]

    title = "Forward plus backward" if backward else "Forward"
    passes, lines = 3 if backward else 1, []
    copies = machine.seconds(machine.copy, [_bytes(layer) for layer in LAYERS])
    for layer, row, ratio, copy in zip(LAYERS, rows, ratios, copies):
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
    split = len(BACKBONE_LAYERS)
    print(f"\n- All layers: {summary(ratios)}")
    print(f"- The first {split} (backbones): {summary(ratios[:split])}")
    print(f"- The rest (OCR and detection): {summary(ratios[split:])}")
    print(f"- NHWC against torch NHWC: {summary([r['torch NHWC'] / r['ours NHWC'] for r in rows])}")
    return ratios


def forward() -> Ratios:
    return {"depthwise forward": _layers(False, 1)}


def backward() -> Ratios:
    return {"forward plus backward": _layers(True, 1)}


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
    (row,) = harness.compare({"wrapper": engines.wrapper_alone}, {}, pixel)
    print(f"\nOur wrapper and dispatch alone, forward: {row['wrapper'] * 1e6:.1f} µs")


def model() -> None:
    jobs = ["inference", "training step, batch 8"]
    ours, stock, free = (
        partial(engines.mobilenet, depthwise=kind) for kind in ("ours", "stock", "free")
    )
    rows = harness.compare({"ours": ours}, {"stock": stock}, jobs)
    lines = [
        [
            job,
            f"{row['stock'] * 1e3:.0f}",
            f"{row['ours'] * 1e3:.0f}",
            f"{row['stock'] / row['ours']:.2f}x",
        ]
        for job, row in zip(jobs, rows)
    ]
    table("MobileNetV2 in dygraph (ms)", ["job", "stock", "accelerated", "speed-up"], lines)
    (row,) = harness.compare({"ours": ours, "free": free}, {"stock": stock}, jobs[:1])
    gains = [f"{row['stock'] / row[name]:.2f}x" for name in ("free", "ours")]
    print(f"\nInference with depthwise layers that cost nothing: {gains[0]}, beside our {gains[1]}")
