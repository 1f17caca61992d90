"""What an algorithm is given at each step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dgflow.training.sampling import Rows

State = dict[str, Any]
"""What an algorithm keeps from step to step; empty at first."""


class Layout(NamedTuple):
    """Where each domain's examples stand in a batch: one block a domain, perhaps padded."""

    averaging: Tensor
    """(domains, rows): each domain's mean as a weighting of the rows; padding weighs nothing."""
    pooling: Tensor
    """(rows,): the same for the mean over all examples."""
    position: Tensor
    """(rows,): each row's place in its domain's block."""
    anchor: Tensor
    """(domains,): the domains' shares of the training data, or the user's anchor."""
    sources: Tensor
    """(domains, source domains): which each block is, one-hot. A batch may hold only a sample."""

    @classmethod
    def of(cls, sizes: Sequence[int], blocks: Sequence[int], anchor: Tensor) -> "Layout":
        domain = np.repeat(np.arange(len(blocks)), blocks)
        position = np.concatenate([np.arange(block) for block in blocks])
        real = position < np.take(sizes, domain)
        membership = (domain == np.arange(len(blocks))[:, None]) & real
        weightings = (membership / np.array(sizes)[:, None], real / real.sum(), position)
        averaging, pooling, places = (torch.from_numpy(array).to(anchor) for array in weightings)
        return cls(averaging, pooling, places, anchor, torch.ones_like(anchor).diag())

    def sampled(self, sources: Rows | Tensor, anchor: Tensor) -> "Layout":
        """The same blocks, filled from these of the source domains. `anchor` has them all."""
        chosen = torch.as_tensor(sources, device=anchor.device)
        which = (chosen[:, None] == torch.arange(len(anchor), device=anchor.device)).to(anchor)
        shares = anchor.gather(0, chosen)
        return self._replace(anchor=shares / shares.sum(), sources=which)


@dataclass(frozen=True)
class Batch:
    x: Tensor
    y: Tensor
    step: int
    layout: Layout
    draws: Mapping[str, Tensor]
    """What the algorithm's `draw` function returned for this step."""
    by_class: bool = False
    """Whether penalties on the variance of risk compare classes, not domains."""

    @property
    def domain(self) -> Tensor:
        """Each row's domain, numbered among all the sources."""
        return self.layout.sources.argmax(dim=1)[self.layout.averaging.argmax(dim=0)]

    def split(self) -> list["Batch"]:
        """A batch for each of its domains."""
        sizes, parts = (self.layout.averaging > 0).sum(dim=1).tolist(), []
        blocks = zip(self.x.split(sizes), self.y.split(sizes), self.layout.sources, strict=True)
        for x, y, source in blocks:
            layout = Layout.of([len(y)], [len(y)], source.new_ones(1))._replace(
                sources=source[None]
            )
            parts.append(replace(self, x=x, y=y, layout=layout))
        return parts

    def risk(self, network: Callable[[Tensor], Tensor]) -> Tensor:
        """The network's mean cross-entropy on it."""
        return self.mean(self.losses(network(self.x)))

    def losses(self, logits: Tensor) -> Tensor:
        """Each row's cross-entropy."""
        return functional.cross_entropy(logits, self.y, reduction="none")

    def mean(self, values: Tensor) -> Tensor:
        return self.layout.pooling @ values

    def domain_means(self, values: Tensor) -> Tensor:
        return self.layout.averaging @ values

    def by_domain(self, values: Tensor) -> Tensor:
        """The rows of a balanced batch, shaped (domains, rows of each, ...)."""
        return values.unflatten(0, (len(self.layout.anchor), -1))


@dataclass(eq=False)
class Network:
    """A featuriser, dropout included, and an affine head. Stacked trials offer only this much."""

    features: Callable[[Tensor], Tensor]
    head_weight: Tensor
    head_bias: Tensor

    def classify(self, features: Tensor) -> Tensor:
        return functional.linear(features, self.head_weight, self.head_bias)

    def __call__(self, x: Tensor) -> Tensor:
        return self.classify(self.features(x))
