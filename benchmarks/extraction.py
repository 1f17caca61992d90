"""Feature extraction on one core, decoding included, against OpenVINO's forward pass alone."""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from benchmarks.harness import RealData, Rows, require
from dgflow.backbones.description import Encoding, Origin
from dgflow.backbones.extractor import Extractor
from dgflow.backbones.networks import load_backbone
from dgflow.backbones.weights import fetch_weights
from dgflow.core.timing import timed
from dgflow.jobs.device import precision_on


class Case(NamedTuple):
    """A backbone, and the number of images to time it on."""

    library: str
    model: str
    n_images: int


COLUMNS = ("Backbone", "Precision", "OpenVINO (images/s)", "dgflow (images/s)", "Ratio")
CASES = (
    Case("timm", "resnet18.a1_in1k", n_images=32),
    Case("transformers", "facebook/dinov2-small", n_images=8),
)
# OpenVINO is credited with the faster of these.
PEER_BATCH_SIZES = (1, 8)
IMAGE_SIZE = 224
ROUNDS = 9


def run(test_data: RealData) -> Rows:
    """Yield one row for each backbone."""
    all_files = test_data.pacs_images()
    for case in CASES:
        stride = len(all_files) // case.n_images
        yield compare_speeds(case, all_files[::stride][: case.n_images])


def compare_speeds(case: Case, files: list[Path]) -> list[str]:
    """Check that dgflow and OpenVINO give the same features, and return their speeds as a row."""
    weights = fetch_weights(Origin(case.library, case.model, "", "main"), None)
    backbone = load_backbone(Encoding(case.library, case.model), weights, None)
    images = decode_images(files)
    peers = [compile_with_openvino(backbone, images, size) for size in PEER_BATCH_SIZES]

    precision = precision_on(torch.device("cpu"), "auto")
    threads = 1
    extractor = Extractor(backbone, "cpu", threads, None, precision=precision)
    extract_with_dgflow = partial(extractor, files, Path.read_bytes, lambda count: None)

    # These first calls also warm every contender up.
    contenders: list[Callable[[], Any]] = [*peers, extract_with_dgflow]
    features = [torch.from_numpy(extract()) for extract in contenders]
    cosines = torch.cosine_similarity(features[0], features[-1])
    require(cosines.min() > 0.995, f"{case.model}'s features")

    # The contenders take turns, so that other load on the machine slows them equally.
    rounds = []
    for _ in range(ROUNDS):
        rounds.append([timed(extract).seconds for extract in contenders])
    *peer_seconds, our_seconds = np.median(rounds, axis=0)
    peer_speed = len(files) / min(peer_seconds)
    our_speed = len(files) / our_seconds
    return [
        f"`{case.model}`",
        precision,
        f"{peer_speed:.1f}",
        f"{our_speed:.1f}",
        f"{our_speed / peer_speed:.2f}×",
    ]


def decode_images(files: list[Path]) -> torch.Tensor:
    """Return the images as a tensor of shape (images, 3, height, width), with values up to 1."""
    resized = []
    for file in files:
        image = Image.open(file).convert("RGB")
        resized.append(image.resize((IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.BILINEAR))
    pixels = torch.from_numpy(np.array(resized)).permute(0, 3, 1, 2)
    return (pixels / 255).contiguous()


def compile_with_openvino(
    backbone: torch.nn.Module, images: torch.Tensor, batch_size: int
) -> Callable[[], Any]:
    """Return a function that gives the images' features. It uses bfloat16 if the CPU has it."""
    # OpenVINO sends usage statistics unless this module cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    batches = [batch.numpy() for batch in images.split(batch_size)]
    with warnings.catch_warnings(action="ignore"):
        model = openvino.convert_model(backbone, example_input=images[:batch_size])
    model.reshape(list(batches[0].shape))
    network = openvino.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": 1})
    return lambda: np.concatenate([network(batch)[0] for batch in batches])
