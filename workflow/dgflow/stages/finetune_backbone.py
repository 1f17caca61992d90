"""Trains one trial of one algorithm on images, backbone and all."""

import pyarrow as pa
import torch

from dgflow.backbones.augmentation import Images
from dgflow.backbones.networks import load_backbone
from dgflow.core.parquet import read_chunks, read_header
from dgflow.core.store import write_arrays
from dgflow.data.corpus import Corpus
from dgflow.data.manifest import image_bytes
from dgflow.stages.algorithm_file import load_algorithm
from dgflow.stages.device import claim_device
from dgflow.stages.extract_features import image_folder, weights_record
from dgflow.stages.task import Task
from dgflow.studies.neural import Sweep
from dgflow.studies.resume import ResumeFile
from dgflow.training.trial import Classifier


def run(task: Task) -> None:
    settings, device = task.settings, claim_device(task.site["device"])
    manifests, weights = task.inputs_like(".parquet"), weights_record(task)
    assert weights is not None
    corpus, folder = Corpus.read(manifests), image_folder(task, read_header(manifests[0]))
    listed = pa.concat_tables(chunk for manifest in manifests for chunk in read_chunks(manifest))

    def read(row: int) -> bytes:
        return image_bytes(listed.slice(corpus.stored_at[row], 1).to_pylist()[0], folder)

    backbone = load_backbone(
        settings["network"], weights, task.location("backbones", settings["backbone"])
    )
    size = backbone.image_size
    with torch.no_grad():
        width = backbone(torch.zeros(1, 3, size, size)).shape[1]
    mixed = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)

    def new_model() -> Classifier:
        return Classifier(backbone, width, len(corpus.classes), mixed_precision=mixed)

    images = Images(read, torch.from_numpy(corpus.label), size, device, workers=task.threads - 1)
    # Beside the output and not one itself, or Snakemake would delete it when the job fails.
    resume = ResumeFile(task.output.with_suffix(".resume"), task.key)
    details, arrays = Sweep(settings, load_algorithm(task), corpus, images, new_model, device).run(
        resume
    )
    header = task.header("neural_run", **details, weights=weights, mixed_precision=mixed)
    write_arrays(task.output, header, arrays)
    resume.path.unlink()
