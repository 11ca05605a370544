"""Unedited trainers, as they come and under ``run --accelerate``, on drawn pictures.

PADDLE_REPOSITORIES names a folder with checkouts of PaddleClas, PaddleDetection and PaddleSeg. Run
``tox -e ernie,trainers --notest`` first. PaddleNLP's Trainer needs no checkout.
"""

from __future__ import annotations

import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from . import harness

ROOT = Path(__file__).parent.parent
RUN = ["-m", "paddle_ext", "run", "--accelerate"]
STEPS, BATCH, SIDE = 8, 8, 320


class Job(NamedTuple):
    name: str
    repository: str
    environment: str
    command: str  # {data} and {out} are folders


JOBS = [
    Job(
        "PaddleClas, PP-HGNetV2-B0",
        "PaddleClas",
        "trainers",
        """tools/train.py -c ppcls/configs/ImageNet/PPHGNetV2/PPHGNetV2_B0.yaml
        -o Global.device=cpu -o Global.epochs=1 -o Global.print_batch_step=1 -o Global.seed=1
        -o Global.eval_during_train=False -o Global.output_dir={out} -o AMP.use_amp=False
        -o Optimizer.lr.learning_rate=0.001 -o Optimizer.lr.warmup_epoch=0 -o Arch.pretrained=False
        -o DataLoader.Train.dataset.image_root={data} -o DataLoader.Train.loader.num_workers=0
        -o DataLoader.Train.dataset.cls_label_path={data}/classes.txt
        -o DataLoader.Train.sampler.batch_size=8""",
    ),
    Job(
        "PaddleDetection, PP-YOLOE+ S",
        "PaddleDetection",
        "trainers",
        """tools/train.py -c {data}/detection.yml --enable_ce True -o use_gpu=False epoch=1
        log_iter=1 save_dir={out} pretrain_weights= worker_num=0""",
    ),
    Job(
        "PaddleSeg, PP-LiteSeg",
        "PaddleSeg",
        "trainers",
        """tools/train.py --config configs/quick_start/pp_liteseg_optic_disc_512x512_1k.yml
        --device cpu --iters 8 --log_iters 1 --seed 1 --save_dir {out} --learning_rate 0.001
        --opts model.backbone.pretrained=None train_dataset.dataset_root={data}
        train_dataset.train_path={data}/masks.txt""",
    ),
    Job("PaddleNLP, ERNIE of 6x768", "", "ernie", "tests/models/ernie_trainer.py {out} 6 768 8"),
]


def _draw(folder: Path, repositories: Path) -> None:
    """Noise with a bright box, in each trainer's format."""
    rng, images, boxes = np.random.default_rng(0), [], []
    for i in range(STEPS * BATCH):
        picture, mask = (
            rng.integers(0, 99, (SIDE, SIDE, 3), "uint8"),
            np.zeros((SIDE, SIDE), "uint8"),
        )
        x, y, width, height = rng.integers(40, SIDE // 2, 4).tolist()
        picture[y : y + height, x : x + width, i % 3] = 255
        mask[y : y + height, x : x + width] = 1
        Image.fromarray(picture).save(folder / f"{i}.jpg")
        Image.fromarray(mask).save(folder / f"{i}.png")
        images.append({"id": i, "file_name": f"{i}.jpg", "width": SIDE, "height": SIDE})
        box = {"bbox": [x, y, width, height], "area": width * height, "iscrowd": 0}
        boxes.append({"id": i + 1, "image_id": i, "category_id": i % 3, **box})
    categories = [{"id": i, "name": str(i)} for i in range(3)]
    (folder / "boxes.json").write_text(
        json.dumps({"images": images, "annotations": boxes, "categories": categories})
    )
    (folder / "classes.txt").write_text("".join(f"{i}.jpg {i % 3}\n" for i in range(len(images))))
    (folder / "masks.txt").write_text("".join(f"{i}.jpg {i}.png\n" for i in range(len(images))))
    base = repositories / "PaddleDetection/configs/ppyoloe/ppyoloe_plus_crn_s_80e_coco.yml"
    steps = [
        {"BatchRandomResize": {"target_size": [SIDE], "keep_ratio": False}},
        {"NormalizeImage": {"norm_type": "none"}},
        {"Permute": {}},
        {"PadGT": {}},
    ]
    detection = {
        "_BASE_": [str(base)],
        "num_classes": 3,
        "TrainDataset": {"dataset_dir": str(folder), "image_dir": "", "anno_path": "boxes.json"},
        "TrainReader": {"batch_size": BATCH, "batch_transforms": steps, "use_shared_memory": False},
    }
    (folder / "detection.yml").write_text(json.dumps(detection))  # JSON is YAML


def train(
    job: Job, repositories: Path, data: Path, launcher: Sequence[str]
) -> tuple[float, list[float]]:
    """The median seconds from one logged loss to the next, and the losses."""
    python, times, losses, log = str(ROOT / ".tox" / job.environment / "bin/python"), [], [], []
    with tempfile.TemporaryDirectory() as out:
        words = [word.format(data=data, out=out) for word in job.command.split()]
        folder = repositories / job.repository if job.repository else ROOT
        paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, "PYTHONPATH": paths}
        environment.pop("OMP_NUM_THREADS", None)  # importing Paddle has set it to 1
        with subprocess.Popen(
            [*([python, *launcher] if launcher else []), python, "-u", *words],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as trainer:
            for line in trainer.stdout or ():
                log.append(line)
                if (found := re.search(r"\bloss: (\d+\.\d+)", line)) and len(losses) < STEPS:
                    times.append(time.perf_counter())
                    losses.append(float(found[1]))
    if trainer.returncode or len(losses) < STEPS:
        raise RuntimeError(f"{job.name} failed:\n{''.join(log[-40:])}")
    if "--verbose" in launcher:
        print(*(line for line in log if "%" in line and "loss" not in line), sep="")
    return statistics.median(np.diff(times)), losses


def speed() -> None:
    repositories, rows, ratios = Path(os.environ["PADDLE_REPOSITORIES"]).resolve(), [], []
    with tempfile.TemporaryDirectory() as data:
        _draw(Path(data), repositories)
        for job in JOBS:
            (stock, expected), (alone, _), (ours, losses) = (
                train(job, repositories, Path(data), launcher)
                for launcher in ([], [*RUN, "--threads", "1"], RUN)
            )
            ratios.append((stock / alone, stock / ours))
            errors = np.abs(np.divide(losses, expected) - 1)
            times = [f"{t * 1e3:.0f}" for t in (stock, alone, ours)] + [
                f"{r:.1f}x" for r in ratios[-1]
            ]
            rows.append([job.name, *times, f"{errors[0]:.2%}", f"{errors.max():.2%}"])
    header = [
        "trainer",
        "stock",
        "one thread",
        "default",
        "speed of one",
        "of default",
        "first loss differs by",
        "any by at most",
    ]
    harness.table("ms for a whole step, with its data and its optimiser", header, rows)
    for name, own in zip(("one thread", "default threads"), zip(*ratios)):
        print(f"\n{name}: {harness.summary(own)}")
