"""Loads a trial's examples, whether they are feature vectors or images."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from dgflow.core.errors import DgflowError
from dgflow.core.transfer import to_device
from dgflow.training.hooks import NO_CLASSES
from dgflow.training.losses import are_classes
from dgflow.training.sampling import Rows

LoadRequest = tuple[Rows, int | None]
"""The rows to load, and a seed for their augmentation. A seed of None means no augmentation."""


class Examples(Protocol):
    """A dataset from which a trial can load any rows.

    Attributes
    ----------
    labels
        The class index or the standardised label of every row, on the CPU.
    rows_per_evaluation
        How many rows to pass through the network at once when evaluating.
    """

    labels: Tensor
    rows_per_evaluation: int

    def load(self, requests: Iterable[LoadRequest]) -> Iterator[Tensor]:
        """Yield the inputs for each request, on the device. It may read the requests ahead."""
        ...


@dataclass
class Features:
    """Examples that are feature vectors, already on the device. They are never augmented."""

    x: Tensor
    labels: Tensor
    rows_per_evaluation: int = 1024

    def load(self, requests: Iterable[LoadRequest]) -> Iterator[Tensor]:
        for rows, _ in requests:
            indices = to_device(self.x.device, torch.from_numpy(rows))
            yield self.x.index_select(0, indices)


def evaluation_batches(examples: Examples, rows: Rows) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the inputs and labels of these rows, a batch at a time and without augmentation."""
    size = examples.rows_per_evaluation
    batches = [rows[start : start + size] for start in range(0, len(rows), size)]
    inputs = examples.load((batch_rows, None) for batch_rows in batches)
    for x, batch_rows in zip(inputs, batches, strict=True):
        y = examples.labels[torch.from_numpy(batch_rows)]
        yield x, to_device(x.device, y)


class Sources:
    """The training examples of the source domains, as passed to `before_training`.

    Attributes
    ----------
    domains
        The number of source domains.
    sizes
        The number of training examples in each source domain.
    """

    def __init__(self, examples: Examples, pools: Sequence[Rows], n_outputs: int) -> None:
        self._examples = examples
        self._pools = pools
        self._n_outputs = n_outputs
        self.domains = len(pools)
        self.sizes = [len(pool) for pool in pools]

    @property
    def classes(self) -> int:
        """The number of classes. It is an error to ask for it in a regression."""
        if not are_classes(self._examples.labels):
            raise DgflowError(f"the algorithm reads `sources.classes`, {NO_CLASSES}")
        return self._n_outputs

    def examples(self, domain: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield one domain's inputs and labels, a batch at a time and without augmentation."""
        return evaluation_batches(self._examples, self._pools[domain])
