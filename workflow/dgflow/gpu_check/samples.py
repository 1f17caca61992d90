"""Synthetic photos and features, and trials on them."""

import importlib
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from PIL import Image

from dgflow.training.algorithm import Algorithm
from dgflow.training.examples import Examples, Features
from dgflow.training.network import Classifier
from dgflow.training.sampling import Sampler, SubsetSampler
from dgflow.training.search import SPACES, Override, draw_hyperparameters
from dgflow.training.state import seed_generators
from dgflow.training.trial import Trial

DOMAINS, CLASSES = 3, 7


def photo(seed: int, size: tuple[int, int]) -> bytes:
    """A JPEG of smooth colours with some grain, which is about as slow to decode as a real one."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(240, size=(12, 16, 3), dtype=np.uint8))
    grain = rng.integers(16, size=(*size[::-1], 1), dtype=np.uint8)
    pixels = np.asarray(coarse.resize(size, Image.Resampling.BILINEAR)) + grain
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def labels_of(rows: int) -> torch.Tensor:
    return torch.arange(rows) % CLASSES


def features(rows: int, shape: tuple[int, ...], like: torch.Tensor) -> Features:
    generator, labels = torch.Generator().manual_seed(0), labels_of(rows)
    centres, noise = (torch.randn(n, *shape, generator=generator) for n in (CLASSES, rows))
    return Features((0.2 * centres[labels] + noise).relu().to(like), labels)


def built_in(*modules: str) -> Algorithm:
    """An algorithm and its add-ons, by their files' names."""
    parts = [importlib.import_module(f"dgflow.training.algorithms.{name}") for name in modules]
    return Algorithm.of(*parts, name="+".join(part.NAME for part in parts))


@dataclass(frozen=True)
class Search:
    """DomainBed's random search. Each third of the examples is a domain."""

    algorithm: Algorithm
    examples: Examples
    new_model: Callable[[], Classifier]
    overrides: Mapping[str, Override] = field(default_factory=dict)
    by_class: bool = False
    samples_domains: bool = False

    def trial(self, number: int) -> Trial:
        space = {**SPACES["other"], **self.algorithm.search}
        hp = draw_hyperparameters(space, self.overrides, 0, number)
        pools, size = (
            np.array_split(np.arange(len(self.examples.labels)), DOMAINS),
            hp["batch_size"],
        )
        sizes = [int(size)] * (DOMAINS - self.samples_domains)
        sampler = (SubsetSampler if self.samples_domains else Sampler)(pools, sizes)
        seed_generators(number)
        model, anchor = self.new_model(), torch.arange(2.0, 2 + DOMAINS, dtype=torch.float64)
        return Trial(
            self.algorithm, hp, model, self.examples, sampler, anchor, number, self.by_class
        )
