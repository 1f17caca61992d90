"""Train one trial of one algorithm on images, updating the backbone as well as the head."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import torch

from dgflow.backbones.loading import Images
from dgflow.backbones.networks import load_backbone
from dgflow.core.parquet import read_chunks
from dgflow.data.dataset import Dataset
from dgflow.data.manifest import image_bytes
from dgflow.inputs.examples import image_folder
from dgflow.inputs.jobs import FetchedWeights
from dgflow.jobs.context import JobContext
from dgflow.jobs.device import choose_kernels, claim_device, precision_on
from dgflow.jobs.index import Index
from dgflow.networks.jobs import FineTune
from dgflow.networks.loading import load_algorithm
from dgflow.networks.resume import ResumeFile, interrupted_precision
from dgflow.networks.sweep import Sweep
from dgflow.training.network import Classifier

BYTES_PER_GB = 1e9


def finetune(spec: FineTune, context: JobContext) -> None:
    """Run one fine-tuning trial, from its checkpoint if it was interrupted, and store it."""
    runtime = context.runtime
    device = claim_device(runtime.device)
    choose_kernels(device, runtime.deterministic)
    weights = FetchedWeights.read(context.input("weights")).weights
    dataset = Index.read(context.input("manifests")).read_dataset()
    if not spec.keeps_outputs:  # The run belongs to one of the papers' studies.
        dataset.require_every_source(spec.split)
    read_image = _image_reader(dataset, image_folder(runtime, context.names.dataset))

    backbone = load_backbone(spec.encoding, weights, runtime.backbones[context.names.backbone].path)
    image_size = backbone.image_size
    with torch.no_grad():
        width = backbone(torch.zeros(1, 3, image_size, image_size)).shape[1]
    if device.type == "cuda":
        backbone.to(memory_format=torch.channels_last)

    precision = interrupted_precision(context) or precision_on(device, context.request.precision)
    is_mixed = precision == "bfloat16"
    new_model = partial(Classifier, backbone, width, len(dataset.classes), mixed_precision=is_mixed)

    labels = torch.from_numpy(dataset.label)
    workers = context.threads - 1
    cache_bytes = BYTES_PER_GB * runtime.image_cache_gb
    pixel_range = spec.encoding.pixel_range
    images = Images(read_image, labels, image_size, device, workers, cache_bytes, pixel_range)

    resume = ResumeFile.of(context, precision)
    algorithm = load_algorithm(spec.algorithm, runtime)
    run, arrays = Sweep(spec, algorithm, dataset, images, new_model, device).run(resume)
    context.write(replace(run, weights=weights, mixed_precision=is_mixed), arrays, precision)
    resume.path.unlink(missing_ok=True)


def _image_reader(dataset: Dataset, folder: Path) -> Callable[[int], bytes]:
    """Return a function that gives the encoded image of one row of the dataset."""
    chunks = [chunk for manifest in dataset.files for chunk in read_chunks(manifest)]
    manifests = pa.concat_tables(chunks)

    def read_image(row: int) -> bytes:
        (example,) = manifests.slice(dataset.stored_at[row], 1).to_pylist()
        return image_bytes(example, folder)

    return read_image
