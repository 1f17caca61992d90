"""Scores a network's outputs at a checkpoint, domain by domain."""

from statistics import fmean
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dgflow.data.dataset import Dataset, Partition
from dgflow.data.splits import Split
from dgflow.evaluation.cross_validation import sample_stride
from dgflow.evaluation.decision import shifted_values
from dgflow.evaluation.metrics import (
    MetricValues,
    Outputs,
    Probabilities,
    mean_over_groups,
    score_by_domain,
    score_by_group,
)
from dgflow.evaluation.tasks import task_of
from dgflow.evaluation.temperature import Floats
from dgflow.experiments.run import VALIDATION_GROUPS, VALIDATION_LABELS
from dgflow.networks.jobs import Scores
from dgflow.networks.targets import Target
from dgflow.training.hooks import Validation
from dgflow.training.losses import are_classes, loss_for


def validation_of(step: int, logits: Tensor, labels: Tensor, domain: Tensor) -> Validation:
    """Return each domain's loss and accuracy, as an algorithm's `after_validation` is told them."""

    def mean_by_domain(values: Tensor) -> tuple[float, ...]:
        return tuple(values[domain == index].double().mean().item() for index in domain.unique())

    losses = loss_for(labels).values(logits, labels)
    accuracies = mean_by_domain(logits.argmax(dim=1) == labels) if are_classes(labels) else None
    return Validation(step, mean_by_domain(losses), accuracies)


class Scoring:
    """The examples that a network is scored on, and the role of each.

    They are the held-back part of each source domain, and all of each held-out domain. Every
    attribute that is an array has one entry for each of them.

    Attributes
    ----------
    target : Target
        What the network learns to predict, which is fitted on the training examples.
    rows : array of int
        Their rows in the dataset.
    labels, domain : arrays
    is_test_part : array of bool
        Whether an example is in the smaller part of its domain, which is never trained on.
    is_source : array of bool
        Whether it is from a source domain.
    is_target : array of bool
        Whether it is from a test domain.
    is_validation : array of bool
        Whether it selects checkpoints. Those of the validation domains do, or else the sources'.
    class_counts : list of int
        The number of training examples of each class.
    """

    def __init__(
        self, dataset: Dataset, partition: Partition, split: Split, target: Target
    ) -> None:
        self.domains = dataset.domains
        self.task = task_of(dataset.classes)
        self.target = target
        self.split = split
        is_held_out = dataset.within(split.held_out) & ~partition.leaking
        is_in_source = dataset.within(split.sources(dataset.domains))
        is_held_back = partition.test & is_in_source
        self.class_counts = self.task.class_counts(dataset.label[partition.train & is_in_source])
        self.rows = np.flatnonzero(is_held_back | is_held_out)
        self.labels = dataset.label[self.rows]
        self.domain = dataset.domain[self.rows]
        self.is_test_part = partition.test[self.rows]
        self.is_source = ~is_held_out[self.rows]
        self.is_target = dataset.within(split.test)[self.rows]
        self.is_validation = self.is_source
        if split.validation:
            self.is_validation = dataset.within(split.validation)[self.rows]

    @property
    def validation_sample(self) -> NDArray[np.intp]:
        """The positions of the validation examples whose probabilities are stored."""
        positions = np.flatnonzero(self.is_validation)
        return positions[:: sample_stride(len(positions))]

    def source_losses(self, logits: Tensor) -> Tensor:
        """Return the loss of each example from a source domain, given the logits of all."""
        labels = torch.from_numpy(self.target.encode(self.labels))
        return loss_for(labels).values(logits, labels)[torch.from_numpy(self.is_source)]

    def scores(self, step: int, loss: float | None, encoded_predictions: NDArray[Any]) -> Scores:
        """Return a checkpoint's scores on each part of each domain."""
        predictions = self.target.decode(encoded_predictions)
        example_scores = self.target.example_scores(predictions, self.labels)
        train = {}
        test = {}
        whole = {}
        for index in np.unique(self.domain):
            name = self.domains[index]
            in_domain = self.domain == index
            test[name] = float(example_scores[in_domain & self.is_test_part].mean())
            if name in self.split.held_out:
                train[name] = float(example_scores[in_domain & ~self.is_test_part].mean())
                whole[name] = float(example_scores[in_domain].mean())
        if self.split.validation:
            validation = fmean(whole[name] for name in self.split.validation)
        else:
            validation = fmean(test[name] for name in test if name not in self.split.held_out)
        pooled = float(example_scores[self.is_source].mean())
        return Scores(step, loss, train, test, whole, validation, pooled)

    def validation(self, step: int, validation_logits: Tensor) -> Validation:
        """Return what an algorithm is told, from the logits of the validation examples alone."""
        labels = torch.from_numpy(self.target.encode(self.labels[self.is_validation]))
        domain = torch.from_numpy(self.domain[self.is_validation])
        return validation_of(step, validation_logits, labels, domain)

    def validation_values(self, validation_logits: Tensor, temperature: float = 1) -> MetricValues:
        """Return each metric's validation value, from the logits of those examples alone."""
        rows = self.is_validation
        outputs = self.target.validation_outputs(validation_logits)
        by_domain = score_by_group(
            self.labels[rows], outputs, self.domain[rows], temperature=temperature
        )
        return mean_over_groups(by_domain)

    def shifted_values(self, probabilities: Probabilities, temperature: float) -> MetricValues:
        """Return the validation values of the metrics that use offsets, each with its own."""
        outputs = Outputs(self.labels, probabilities, self.domain).at(self.validation_sample)
        calibrated = outputs.with_temperature(temperature)
        return shifted_values(calibrated, self.class_counts, self.task.metrics)

    def test_values(
        self, target_probabilities: Probabilities, temperature: float
    ) -> dict[str, MetricValues]:
        """Return the metrics on each test domain, from the probabilities of its examples alone."""
        labels = self.labels[self.is_target]
        domain = self.domain[self.is_target]
        return score_by_domain(
            labels, target_probabilities, domain, self.domains, temperature=temperature
        )

    def temperature(self, logits: Floats) -> float:
        """Fit a temperature on the sources' held-back parts. A network that has diverged gets 1."""
        source_logits = logits[self.is_source]
        if not np.isfinite(source_logits).all():
            return 1
        return self.task.fit_temperature(source_logits, self.labels[self.is_source])

    def arrays(self, with_validation_sample: bool) -> dict[str, NDArray[Any]]:
        """Return the arrays that tell a reader of the run which examples were scored."""
        arrays: dict[str, NDArray[Any]] = {
            "rows": self.rows,
            "labels": self.labels,
            "domain": self.domain,
            "is_test": self.is_test_part,
        }
        if with_validation_sample:
            arrays[VALIDATION_LABELS] = self.labels[self.validation_sample]
            arrays[VALIDATION_GROUPS] = self.domain[self.validation_sample]
        return arrays
