"""Scores a network's answers, domain by domain."""

from statistics import fmean
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgflow.data.dataset import Dataset, Partition
from dgflow.data.splits import Split
from dgflow.evaluation.metrics import Metrics, mean_metrics, metrics_by_group
from dgflow.evaluation.temperature import fitted_temperature
from dgflow.networks.jobs import Scores
from dgflow.training.hooks import Validation


def validation_of(step: int, logits: Tensor, labels: Tensor, domain: Tensor) -> Validation:
    def by_domain(values: Tensor) -> tuple[float, ...]:
        return tuple(values[domain == index].double().mean().item() for index in domain.unique())

    losses = cross_entropy(logits, labels, reduction="none")
    return Validation(step, by_domain(losses), by_domain(logits.argmax(dim=1) == labels))


class Scoring:
    """The examples that are scored: the sources' test splits, and all of the held-out domains."""

    def __init__(self, corpus: Dataset, parts: Partition, split: Split) -> None:
        self.domains, self.split = corpus.domains, split
        is_held_out = corpus.within(split.held_out)
        is_source = corpus.within(split.sources(corpus.domains))
        self.rows = np.flatnonzero(parts.test & is_source | is_held_out)
        self.labels, self.is_test = corpus.label[self.rows], parts.test[self.rows]
        self.domain, self.validates = corpus.domain[self.rows], ~is_held_out[self.rows]
        self.is_target = corpus.within(split.test)[self.rows]
        self.selects = (
            corpus.within(split.validation)[self.rows] if split.validation else self.validates
        )

    def scores(self, step: int, loss: float | None, correct: NDArray[np.bool_]) -> Scores:
        train, test, whole = {}, {}, {}
        for index in np.unique(self.domain):
            name, here = self.domains[index], self.domain == index
            test[name] = float(correct[here & self.is_test].mean())
            if name in self.split.held_out:
                train[name] = float(correct[here & ~self.is_test].mean())
                whole[name] = float(correct[here].mean())
        on_sources = [value for name, value in test.items() if name not in whole]
        validation = fmean([whole[name] for name in self.split.validation] or on_sources)
        pooled = float(correct[self.validates].mean())
        return Scores(step, loss, train, test, whole, validation, pooled)

    def validation(self, step: int, logits: Tensor) -> Validation:
        """From those of the examples that select."""
        labels, domain = torch.from_numpy(self.labels[self.selects]), self.domain[self.selects]
        return validation_of(step, logits, labels, torch.from_numpy(domain))

    def validation_metrics(self, probabilities: NDArray[Any]) -> Metrics:
        """From those of all the scored examples."""
        at = self.selects
        return mean_metrics(metrics_by_group(self.labels[at], probabilities[at], self.domain[at]))

    def test_metrics(self, probabilities: NDArray[Any]) -> dict[str, Metrics]:
        """From those of the test domains' examples."""
        if not self.split.test:
            return {}
        labels, domain = self.labels[self.is_target], self.domain[self.is_target]
        names = (self.domains[index] for index in np.unique(domain))
        return dict(zip(names, metrics_by_group(labels, probabilities, domain), strict=True))

    def temperature(self, logits: NDArray[Any]) -> float:
        """Fitted on the sources' test splits; 1 if the network has diverged."""
        own = logits[self.validates]
        return fitted_temperature(own, self.labels[self.validates]) if np.isfinite(own).all() else 1

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in ("rows", "labels", "domain", "is_test")}
