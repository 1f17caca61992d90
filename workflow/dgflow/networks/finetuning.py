"""Train one algorithm on images, updating the backbone as well as the head."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import torch

from dgflow.backbones.loading import Images
from dgflow.backbones.networks import Backbone, load_backbone
from dgflow.core.errors import DgflowError
from dgflow.core.gpu_memory import BYTES_PER_GB
from dgflow.core.parquet import read_chunks
from dgflow.data.dataset import Dataset
from dgflow.data.manifest import image_bytes
from dgflow.evaluation.tasks import task_of
from dgflow.inputs.examples import image_folder
from dgflow.inputs.jobs import FetchedWeights
from dgflow.jobs.context import JobContext
from dgflow.jobs.device import choose_kernels, claim_device, precision_on
from dgflow.jobs.index import Index
from dgflow.networks.attention import describe_lack_of_attention
from dgflow.networks.jobs import FineTune
from dgflow.networks.loading import load_algorithm
from dgflow.networks.resume import ResumeFile, interrupted_precision
from dgflow.networks.sweep import Sweep
from dgflow.training.network import Classifier
from dgflow.training.recomputation import checkpoint_activations
from dgflow.training.tuning import attention_layers, restrict_training

# A GPU that is short of memory scores this many images at once.
FEWEST_ROWS_PER_EVALUATION = 8


class Networks:
    """Makes the networks of a fine-tuning job, with less use of memory each time that it runs out.

    Parameters
    ----------
    backbone : Backbone
        The pretrained backbone. It stays on the CPU, and each network trains a copy of it.
    images : Images
        The loader of the job's images.
    n_outputs : int
    mixed_precision : bool
    tune : {"all", "attention", "lora"}
        Which of the backbone's weights are trained.
    """

    def __init__(
        self,
        backbone: Backbone,
        images: Images,
        n_outputs: int,
        mixed_precision: bool,
        tune: str = "all",
    ) -> None:
        self._backbone = backbone
        self._images = images
        self._n_outputs = n_outputs
        self._mixed_precision = mixed_precision
        self._tune = tune
        self._checkpoints_activations = False
        self._example = torch.zeros(1, 3, backbone.image_size, backbone.image_size)
        with torch.no_grad():
            self._width = backbone(self._example).shape[1]

    def new(self) -> Classifier:
        """Return the pretrained backbone with an untrained head."""
        body = deepcopy(self._backbone)
        model = Classifier(body, self._width, self._n_outputs, self._mixed_precision)
        if self._tune != "all":
            restrict_training(model, self._tune)
        if self._checkpoints_activations:
            checkpoint_activations(body, self._example)
        if self._images.device.type == "cuda":
            body.to(memory_format=torch.channels_last)
        return model

    def shrink(self) -> bool:
        """Make the next network need less memory, and return whether that was possible."""
        if not self._checkpoints_activations:
            self._checkpoints_activations = True
            print("Out of GPU memory; going on with activation checkpointing")
            return True
        if self._images.rows_per_evaluation > FEWEST_ROWS_PER_EVALUATION:
            self._images.rows_per_evaluation = FEWEST_ROWS_PER_EVALUATION
            print("Out of GPU memory; going on with smaller batches for scoring")
            return True
        return False


def finetune(spec: FineTune, context: JobContext) -> None:
    """Run a fine-tuning job, from its checkpoint if it was interrupted, and store its trials."""
    runtime = context.runtime
    device = claim_device(runtime.device)
    choose_kernels(device, runtime.deterministic)
    weights = FetchedWeights.read(context.input("weights")).weights
    dataset = Index.read(context.input("manifests")).read_dataset()
    if not spec.keeps_outputs:  # The run belongs to one of the papers' studies.
        dataset.require_every_source(spec.split)
    read_image = image_reader(dataset, image_folder(runtime, context.names.dataset))

    backbone = load_backbone(spec.encoding, weights, runtime.backbones[context.names.backbone].path)
    if spec.tune != "all" and not attention_layers(backbone):
        raise DgflowError(describe_lack_of_attention(context.names.backbone, spec.tune))
    image_size = backbone.image_size
    precision = interrupted_precision(context) or precision_on(device, context.request.precision)
    is_mixed = precision == "bfloat16"

    labels = torch.tensor(dataset.label)
    workers = context.threads - 1
    cache_bytes = BYTES_PER_GB * runtime.image_cache_gb
    pixel_range = spec.encoding.pixel_range
    images = Images(read_image, labels, image_size, device, workers, cache_bytes, pixel_range)

    resume = ResumeFile.of(context, precision)
    algorithm = load_algorithm(spec.algorithm, runtime)
    networks = Networks(backbone, images, task_of(dataset.classes).n_outputs, is_mixed, spec.tune)
    sweep = Sweep(spec, algorithm, dataset, images, networks.new, device)
    run, arrays = sweep.run(resume, networks.shrink)
    context.write(replace(run, weights=weights, mixed_precision=is_mixed), arrays, precision)
    resume.path.unlink(missing_ok=True)


def image_reader(dataset: Dataset, folder: Path) -> Callable[[int], bytes]:
    """Return a function that gives the encoded image of one row of the dataset."""
    chunks = [chunk for manifest in dataset.files for chunk in read_chunks(manifest)]
    manifests = pa.concat_tables(chunks)

    def read_image(row: int) -> bytes:
        (example,) = manifests.slice(dataset.stored_at[row], 1).to_pylist()
        return image_bytes(example, folder)

    return read_image
