"""Trains one trial of one algorithm on images, backbone and all."""

from dataclasses import replace
from functools import partial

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
from dgflow.networks.resume import ResumeFile
from dgflow.networks.sweep import Sweep
from dgflow.training.network import Classifier


def finetune(spec: FineTune, context: JobContext) -> None:
    device = claim_device(context.runtime.device)
    choose_kernels(device, context.runtime.deterministic)
    weights = FetchedWeights.read(context.input("weights")).weights
    corpus = Dataset.read(Index.read(context.input("manifests")).by_domain)
    folder = image_folder(context.runtime, context.names.dataset)
    listed = pa.concat_tables(chunk for manifest in corpus.files for chunk in read_chunks(manifest))

    def read(row: int) -> bytes:
        return image_bytes(listed.slice(corpus.stored_at[row], 1).to_pylist()[0], folder)

    backbone = load_backbone(
        spec.encoding, weights, context.runtime.backbones[context.names.backbone].path
    )
    size = backbone.image_size
    with torch.no_grad():
        width = backbone(torch.zeros(1, 3, size, size)).shape[1]
    if device.type == "cuda":
        backbone.to(memory_format=torch.channels_last)
    # Beside the output and not one itself, or Snakemake would delete it when the job fails.
    checkpoint = context.output.with_suffix(".resume")
    precision = precision_on(device, context.request.precision)
    if context.request.precision == "auto":
        # A trial goes on as it began, even on other hardware.
        begun = (
            p for p in ("float32", "bfloat16") if ResumeFile(checkpoint, context.key(p)).fits()
        )
        precision = next(begun, precision)
    mixed = precision == "bfloat16"
    new_model = partial(Classifier, backbone, width, len(corpus.classes), mixed_precision=mixed)
    labels = torch.from_numpy(corpus.label)
    cache_bytes, pixel_range = 1e9 * context.runtime.image_cache_gb, spec.encoding.pixel_range
    images = Images(read, labels, size, device, context.threads - 1, cache_bytes, pixel_range)
    resume = ResumeFile(checkpoint, context.key(precision), context.request.earlier_key)
    algorithm = load_algorithm(spec.algorithm, context.runtime)
    run, arrays = Sweep(spec, algorithm, corpus, images, new_model, device).run(resume)
    context.write(replace(run, weights=weights, mixed_precision=mixed), arrays, precision)
    resume.path.unlink()
