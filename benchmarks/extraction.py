"""A whole extraction job, start-up to written file, against the backbone's bare forward pass."""

import shutil
from functools import partial

import numpy as np
import timm
import torch
from PIL import Image

from benchmarks.harness import RealData, Rows, linear_study, project, require, snakemake, timed
from dgflow.core.parquet import read_chunks, read_metadata, to_matrix

COLUMNS = ("Images", "Bare pass (images/s)", "dgflow (images/s)", "Ratio", "Ratio without start-up")
COPIES = 9
OUTPUT = "results/features/data/resnet18_a1/{}.parquet"


@torch.inference_mode()
def bare_rate(model: torch.nn.Module, images: torch.Tensor) -> float:
    """The best of the usual batch sizes and memory layouts, on tensors that are ready."""
    rates = []
    for layout in (torch.contiguous_format, torch.channels_last):
        model = model.to(memory_format=layout)
        for size in (8, 32):
            batches = [batch.contiguous(memory_format=layout) for batch in images.split(size)]
            model(batches[0])
            rates.append(len(images) / sum(timed(partial(model, batch))[0] for batch in batches))
    return max(rates)


def run(real: RealData) -> Rows:
    sample = sorted((real / "pacs_sample").glob("*/*/*"))
    with project(linear_study("data", "resnet18_a1", selection=["oracle"])) as folder:
        # One domain of the size of PACS's, and one that is nearly all start-up.
        for domain, files in (("large", sample * COPIES), ("small", sample[:8])):
            for index, file in enumerate(files):
                target = folder / "data" / domain / file.parent.name / f"{index}{file.suffix}"
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)
        snakemake(folder, "features")
        large, small = (
            read_metadata(folder / OUTPUT.format(domain)) for domain in ("large", "small")
        )
        written = next(read_chunks(folder / OUTPUT.format("large"))).slice(0, 256)
        files = [folder / "data" / name for name in written["id"].to_pylist()]
        opened = [Image.open(file).convert("RGB") for file in files]
        pixels = np.array([image.resize((224, 224), Image.Resampling.BILINEAR) for image in opened])
    scaled = (pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    images = torch.from_numpy(scaled).float().permute(0, 3, 1, 2)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    require(
        np.allclose(model(images[:8]).detach(), to_matrix(written["features"])[:8], atol=1e-3),
        "features",
    )
    bare, ours = bare_rate(model, images), large["rows"] / large["seconds"]
    steady = (large["rows"] - small["rows"]) / (large["seconds"] - small["seconds"])
    yield [
        f"{large['rows']:,}",
        f"{bare:.1f}",
        f"{ours:.1f}",
        f"{ours / bare:.0%}",
        f"{steady / bare:.0%}",
    ]
