"""Where a trial's examples come from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from dgflow.core.transfer import sent_to
from dgflow.training.sampling import Rows

Request = tuple[Rows, int | None]
"""Rows to load, and a seed for their augmentation; None for no augmentation."""


class Examples(Protocol):
    labels: Tensor
    rows_per_evaluation: int

    def load(self, requests: Iterable[Request]) -> Iterator[Tensor]: ...


@dataclass
class Features:
    """Examples that are vectors, already on the device."""

    x: Tensor
    labels: Tensor
    rows_per_evaluation: int = 1024

    def load(self, requests: Iterable[Request]) -> Iterator[Tensor]:
        for rows, _ in requests:
            yield self.x.index_select(0, sent_to(self.x.device, torch.from_numpy(rows)))


def plain_blocks(examples: Examples, rows: Rows) -> Iterator[tuple[Tensor, Tensor]]:
    """Their inputs and labels, a few at a time, without augmentation."""
    size = examples.rows_per_evaluation
    blocks = [rows[start : start + size] for start in range(0, len(rows), size)]
    for x, block in zip(examples.load((block, None) for block in blocks), blocks, strict=True):
        yield x, sent_to(x.device, examples.labels[torch.from_numpy(block)])


class Sources:
    """The training examples of the source domains, as `before_training` is given them."""

    def __init__(self, examples: Examples, pools: Sequence[Rows], classes: int) -> None:
        self._examples, self._pools = examples, pools
        self.domains, self.classes = len(pools), classes
        self.sizes = [len(pool) for pool in pools]

    def examples(self, domain: int) -> Iterator[tuple[Tensor, Tensor]]:
        """All of one domain's inputs and labels, a few at a time, without augmentation."""
        return plain_blocks(self._examples, self._pools[domain])
