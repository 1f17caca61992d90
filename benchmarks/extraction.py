"""Extraction on one core, decoding included, against OpenVINO's bare forward pass at its best."""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image

from benchmarks.harness import RealData, Rows, require, timed
from dgflow.backbones.description import Encoding, Origin
from dgflow.backbones.extractor import Extractor
from dgflow.backbones.networks import load_backbone
from dgflow.backbones.weights import fetch_weights
from dgflow.jobs.device import precision_on

COLUMNS = ("Backbone", "Precision", "OpenVINO (images/s)", "dgflow (images/s)", "Ratio")
BACKBONES = (("timm", "resnet18.a1_in1k", 32), ("transformers", "facebook/dinov2-small", 8))
ROUNDS = 9


def compiled(backbone: torch.nn.Module, images: torch.Tensor, batch_size: int) -> Callable[[], Any]:
    """It takes bfloat16 by itself, where the CPU has it."""
    # Without this module it sends no usage statistics.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    batches = [batch.numpy() for batch in images.split(batch_size)]
    with warnings.catch_warnings(action="ignore"):
        model = openvino.convert_model(backbone, example_input=images[:batch_size])
    model.reshape(list(batches[0].shape))
    network = openvino.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": 1})
    return lambda: np.concatenate([network(batch)[0] for batch in batches])


def run(real: RealData) -> Rows:
    precision = precision_on(torch.device("cpu"), "auto")
    for library, model, count in BACKBONES:
        files = sorted((real / "pacs_sample").glob("*/*/*"))[:: 280 // count][:count]
        opened = (Image.open(file).convert("RGB") for file in files)
        pixels = np.array([image.resize((224, 224), Image.Resampling.BILINEAR) for image in opened])
        images = (torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255).contiguous()
        weights = fetch_weights(Origin(library, model, "", "main"), None)
        backbone = load_backbone(Encoding(library, model), weights, None)
        works = [compiled(backbone, images, batch_size) for batch_size in (1, 8)]
        extractor = Extractor(backbone, "cpu", 1, None, precision=precision)
        works.append(partial(extractor, files, lambda file: file.read_bytes(), lambda count: None))
        *peers, own = (torch.from_numpy(work()) for work in works)
        require(torch.cosine_similarity(peers[0], own).min() > 0.995, f"{model}'s features")
        # In turns, so that each meets the same load from others.
        seconds = np.median([[timed(work)[0] for work in works] for _ in range(ROUNDS)], axis=0)
        theirs, ours = count / min(seconds[:-1]), count / seconds[-1]
        yield [model, precision, f"{theirs:.1f}", f"{ours:.1f}", f"{ours / theirs:.2f}×"]
