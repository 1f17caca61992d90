"""ResNet-18 on a GPU, fed by four cores as a job is, against the same passes on ready tensors."""

from functools import partial

import numpy as np
import timm
import torch
from torch.nn.functional import cross_entropy

from benchmarks.harness import MissingData, RealData, Rows, timed
from dgflow.backbones.augmentation import Images
from dgflow.backbones.extractor import Extractor
from dgflow.backbones.networks import IMAGENET, Backbone
from dgflow.training.algorithms import erm
from dgflow.training.loop import train
from dgflow.training.sampling import Sampler
from dgflow.training.search import SPACES, draw_hyperparameters
from dgflow.training.trial import Algorithm, Classifier, Trial

COLUMNS = ("Work", "Bare (images/s)", "dgflow (images/s)", "Ratio")
CORES, SIZE, STEPS, EXTRACTED = 4, 224, 60, 5120


def backbone() -> Backbone:
    """Its weights are random, which costs the same."""
    return Backbone(timm.create_model("resnet18", num_classes=0), IMAGENET, SIZE).eval()


def extraction(files: list[bytes]) -> tuple[float, float]:
    extractor = Extractor(backbone(), "cuda", CORES, None)
    ready = torch.rand(extractor.batch_size, SIZE, SIZE, 3, device="cuda").permute(0, 3, 1, 2)

    @torch.inference_mode()
    def bare() -> None:
        for _ in range(EXTRACTED // len(ready)):
            extractor.backbone(ready).cpu()

    ours = partial(extractor, range(EXTRACTED), lambda row: files[row % len(files)], lambda _: None)
    bare()
    return EXTRACTED / timed(bare)[0], EXTRACTED / timed(ours)[0]


def finetuning(files: list[bytes]) -> tuple[float, float]:
    model = Classifier(backbone(), 512, 7, mixed_precision=True).cuda()
    ready, labels = torch.rand(96, 3, SIZE, SIZE, device="cuda"), torch.arange(len(files)) % 7
    optimiser, y = torch.optim.Adam(model.parameters(), 5e-5), labels[:96].cuda()

    def bare() -> None:
        for _ in range(STEPS):
            cross_entropy(model.head(model(ready)), y).backward()
            optimiser.step()
            optimiser.zero_grad()
        torch.cuda.synchronize()

    sampler = Sampler(np.array_split(np.arange(len(files)), 3), [32] * 3)
    hp = draw_hyperparameters(SPACES["other"], {}, 0, 0)
    trial = Trial(Algorithm.of(erm), hp, model, sampler, torch.ones(3), seed=0)
    images = Images(files.__getitem__, labels, SIZE, torch.device("cuda"), CORES - 1)

    def ours() -> None:
        list(train([trial], images, range(STEPS)))
        torch.cuda.synchronize()

    bare()
    return STEPS * 96 / timed(bare)[0], STEPS * 96 / timed(ours)[0]


def run(real: RealData) -> Rows:
    if not torch.cuda.is_available():
        raise MissingData("there is no GPU")
    files = [file.read_bytes() for file in sorted((real / "pacs_sample").glob("*/*/*"))]
    for work in (extraction, finetuning):
        bare, ours = work(files)
        yield [work.__name__, f"{bare:,.0f}", f"{ours:,.0f}", f"{ours / bare:.0%}"]
