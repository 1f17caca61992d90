"""Trains one trial of one algorithm on images, backbone and all."""

from dataclasses import replace
from functools import partial

import pyarrow as pa
import torch

from dgflow.backbones.augmentation import Images
from dgflow.backbones.networks import load_backbone
from dgflow.core.parquet import read_chunks
from dgflow.data.corpus import Corpus
from dgflow.data.manifest import image_bytes
from dgflow.inputs.examples import image_folder
from dgflow.inputs.jobs import FetchedWeights
from dgflow.jobs.device import claim_device
from dgflow.jobs.index import Index
from dgflow.jobs.task import Task
from dgflow.studies.networks.jobs import FineTune
from dgflow.studies.networks.loading import load_algorithm
from dgflow.studies.networks.resume import ResumeFile
from dgflow.studies.networks.sweep import Sweep
from dgflow.training.network import Classifier


def finetune(spec: FineTune, task: Task) -> None:
    device = claim_device(task.site.device)
    weights = FetchedWeights.read(task.input("weights")).weights
    corpus = Corpus.read(Index.read(task.input("manifests")).by_domain)
    folder = image_folder(task.site, task.names.dataset)
    listed = pa.concat_tables(chunk for manifest in corpus.files for chunk in read_chunks(manifest))

    def read(row: int) -> bytes:
        return image_bytes(listed.slice(corpus.stored_at[row], 1).to_pylist()[0], folder)

    backbone = load_backbone(spec.encoding, weights, task.site.backbones[task.names.backbone].path)
    size = backbone.image_size
    with torch.no_grad():
        width = backbone(torch.zeros(1, 3, size, size)).shape[1]
    mixed = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    precision = "bfloat16" if mixed else "float32"
    new_model = partial(Classifier, backbone, width, len(corpus.classes), mixed_precision=mixed)
    labels = torch.from_numpy(corpus.label)
    images = Images(read, labels, size, device, task.threads - 1, spec.encoding.pixel_range)
    # Beside the output and not one itself, or Snakemake would delete it when the job fails.
    checkpoint = task.output.with_suffix(".resume")
    resume = ResumeFile(checkpoint, task.key(precision), task.order.earlier_key)
    algorithm = load_algorithm(spec.algorithm, task.site)
    run, arrays = Sweep(spec, algorithm, corpus, images, new_model, device).run(resume)
    task.write(replace(run, weights=weights, mixed_precision=mixed), arrays, precision)
    resume.path.unlink()
