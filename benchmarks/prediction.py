"""Time and peak memory of `dgflow predict --probabilities` on one folder of synthetic images."""

from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    RealData,
    Rows,
    dgflow_command,
    make_config,
    measure,
    project,
    require,
    snakemake,
    write_noise_image,
)

COLUMNS = ("Backbone", "Images", "Time (s)", "Peak memory (MB)")
BACKBONES = ("raw", "resnet18_a1")
IMAGE_COUNTS = (5_000, 50_000)
IMAGE_SIZE = 32
TRAINING_IMAGES_PER_FOLDER = 10


def run(test_data: RealData) -> Rows:
    """Train a small model for each backbone, and yield a row for each model and size of folder."""
    config = make_config(
        "data", "linear", backbones=BACKBONES, seeds=[0], held_out=["a"], log2_c=[0]
    )
    config["backbones"] = {"resnet18_a1": {"image_size": IMAGE_SIZE}}
    with project(config) as folder:
        for index, (domain, label) in enumerate(product("abc", "xy")):
            first = index * TRAINING_IMAGES_PER_FOLDER
            numbers = range(first, first + TRAINING_IMAGES_PER_FOLDER)
            write_images(folder / "data" / domain / label, numbers)
        snakemake(folder, "models")

        n_written = 0
        for n_images in IMAGE_COUNTS:
            write_images(folder / "new", range(n_written, n_images))
            n_written = n_images
            for backbone in BACKBONES:
                yield measure_prediction(folder, backbone, n_images)


def write_images(folder: Path, numbers: range) -> None:
    """Write one image for each number, which is both its name and its seed."""
    for number in numbers:
        write_noise_image(folder / f"{number}.png", IMAGE_SIZE, np.random.default_rng(number))


def measure_prediction(folder: Path, backbone: str, n_images: int) -> list[str]:
    """Label the project's folder "new", and return the cost as a row."""
    model = f"results/models/linear/data/{backbone}.npz"
    measurement = measure(dgflow_command("predict", model, "new", "--probabilities"), folder)
    _header, *predictions = measurement.stdout.splitlines()
    require(len(predictions) == n_images, "there is not one row for each image")
    return [
        f"`{backbone}`",
        f"{n_images:,}",
        f"{measurement.seconds:.0f}",
        f"{measurement.peak_mb:.0f}",
    ]
