"""Time and peak memory of `dgflow predict --probabilities` on one folder of synthetic images."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import RealData, Rows, linear_study, project, require, snakemake

COLUMNS = ("Backbone", "Images", "Time (s)", "Peak memory (MB)", "Lines of progress")
BACKBONES = ("raw", "resnet18_a1")


def write_images(folder: Path, numbers: range) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        pixels = np.random.default_rng(number).integers(256, size=(32, 32, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png")


def cost(folder: Path, backbone: str, count: int) -> list[str]:
    model, began = f"results/models/linear/data/{backbone}.npz", time.perf_counter()
    command = [sys.executable, "-m", "dgflow", "predict", model, "new", "--probabilities"]
    with (folder / "rows").open("w+") as rows, (folder / "said").open("w+") as said:
        process = subprocess.Popen(command, cwd=folder, stdout=rows, stderr=said)
        usage, seconds = os.wait4(process.pid, 0)[2], time.perf_counter() - began
    lines = [len((folder / name).read_bytes().splitlines()) for name in ("rows", "said")]
    require(lines[0] == count + 1, "there is not one row for each image")
    return [f"{seconds:.0f}", f"{usage.ru_maxrss * 1024 / 1e6:.0f}", str(lines[1])]


def run(real: RealData) -> Rows:
    config = linear_study("data", backbones=BACKBONES, held_out=["a"], log2_c=[0])
    with project(config | {"backbones": {"resnet18_a1": {"image_size": 32}}}) as folder:
        for place, part in enumerate(f"{domain}/{label}" for domain in "abc" for label in "xy"):
            write_images(folder / "data" / part, range(10 * place, 10 * place + 10))
        snakemake(folder, "models")
        for start, count in ((0, 10_000), (10_000, 100_000)):
            write_images(folder / "new", range(start, count))
            for backbone in BACKBONES:
                yield [f"`{backbone}`", f"{count:,}", *cost(folder, backbone, count)]
