"""Synthetic photos and features, and training trials that use them."""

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

N_DOMAINS = 3
N_CLASSES = 7
SEARCH_SEED = 0


def photo(seed: int, size: tuple[int, int]) -> bytes:
    """Return a JPEG file of this width and height.

    It shows smooth colours with some grain, which makes it about as slow to decode as a real photo.
    """
    width, height = size
    rng = np.random.default_rng(seed)
    coarse_colours = Image.fromarray(rng.integers(240, size=(12, 16, 3), dtype=np.uint8))
    smooth_colours = np.asarray(coarse_colours.resize(size, Image.Resampling.BILINEAR))
    grain = rng.integers(16, size=(height, width, 1), dtype=np.uint8)

    file = io.BytesIO()
    Image.fromarray(smooth_colours + grain).save(file, "JPEG", quality=90)
    return file.getvalue()


def make_labels(n_rows: int) -> torch.Tensor:
    """Return labels that cycle through the classes."""
    return torch.arange(n_rows) % N_CLASSES


def features(n_rows: int, shape: tuple[int, ...], like: torch.Tensor) -> Features:
    """Return labelled examples that are Gaussian around a centre for each class, after a ReLU.

    Each example has the given `shape`, and the dtype and device of the tensor `like`.
    """
    generator = torch.Generator().manual_seed(0)
    centres = torch.randn(N_CLASSES, *shape, generator=generator)
    noise = torch.randn(n_rows, *shape, generator=generator)
    labels = make_labels(n_rows)
    x = (0.2 * centres[labels] + noise).relu()
    return Features(x.to(like), labels)


def built_in(*module_names: str) -> Algorithm:
    """Return a built-in algorithm with any add-ons, such as `built_in("erm", "swad")`."""
    modules = [
        importlib.import_module(f"dgflow.training.algorithms.{name}") for name in module_names
    ]
    return Algorithm.of(*modules, name="+".join(module.NAME for module in modules))


@dataclass(frozen=True)
class Search:
    """DomainBed's random search for hyperparameters, without a project or a dataset.

    Parameters
    ----------
    algorithm : Algorithm
        The algorithm that every trial trains with.
    examples : Examples
        The training examples. Each third of them is treated as a domain.
    new_model : callable
        Returns an untrained network.
    overrides : mapping
        Hyperparameter values that replace the random ones.
    by_class : bool
        Whether penalties on the variance of risk compare classes instead of domains.
    samples_domains : bool
        Whether each batch comes from a random two of the three domains, and not from all.
    """

    algorithm: Algorithm
    examples: Examples
    new_model: Callable[[], Classifier]
    overrides: Mapping[str, Override] = field(default_factory=dict)
    by_class: bool = False
    samples_domains: bool = False

    def trial(self, number: int) -> Trial:
        """Return a new, untrained trial. The same number always gives the same trial."""
        space = {**SPACES["other"], **self.algorithm.search}
        hp = draw_hyperparameters(space, self.overrides, SEARCH_SEED, number)
        sampler = self._make_sampler(int(hp["batch_size"]))
        seed_generators(number)
        model = self.new_model()
        # The domains get unequal weights, so that code which ignored them would be noticed.
        anchor = torch.arange(2.0, 2 + N_DOMAINS, dtype=torch.float64)
        return Trial(
            self.algorithm, hp, model, self.examples, sampler, anchor, number, self.by_class
        )

    def _make_sampler(self, batch_size: int) -> Sampler:
        rows_by_domain = np.array_split(np.arange(len(self.examples.labels)), N_DOMAINS)
        if self.samples_domains:
            return SubsetSampler(rows_by_domain, [batch_size] * (N_DOMAINS - 1))
        return Sampler(rows_by_domain, [batch_size] * N_DOMAINS)
