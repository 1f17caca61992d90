"""The batch and the network that an algorithm's `loss` receives at each step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dgflow.core.errors import DgflowError
from dgflow.training.hooks import RECORDED_TERMS
from dgflow.training.losses import loss_for
from dgflow.training.sampling import Rows
from dgflow.training.trial_info import TrialInfo

State = dict[str, Any]
"""What an algorithm keeps from step to step. It is empty at first."""


class Layout(NamedTuple):
    """Says which rows of a batch belong to which domain.

    A batch has one block of rows for each domain. When trials are stacked, a block may end in
    padding rows, which get a weight of zero.

    Attributes
    ----------
    averaging : shape (domains, rows)
        `averaging @ values` is the mean of `values` within each domain.
    pooling : shape (rows,)
        `pooling @ values` is the mean of `values` over all examples.
    position : shape (rows,)
        Each row's index within its block.
    anchor : shape (domains,)
        The domains' shares of the training data, or the weights that the user set as `anchor`.
    sources : shape (domains, source domains)
        A one-hot matrix that gives the source domain of each block. It is the identity unless a
        batch holds only a sample of the source domains.
    """

    averaging: Tensor
    pooling: Tensor
    position: Tensor
    anchor: Tensor
    sources: Tensor

    @classmethod
    def of(cls, sizes: Sequence[int], padded_sizes: Sequence[int], anchor: Tensor) -> "Layout":
        """Lay out `sizes[d]` examples of each domain d, in a block of `padded_sizes[d]` rows.

        The tensors get the device and the dtype of `anchor`.
        """
        domains = np.arange(len(padded_sizes))
        domain_of_row = np.repeat(domains, padded_sizes)
        position = np.concatenate([np.arange(size) for size in padded_sizes])
        is_example = position < np.take(sizes, domain_of_row)
        membership = (domain_of_row == domains[:, None]) & is_example
        averaging = membership / np.array(sizes)[:, None]
        pooling = is_example / is_example.sum()
        return cls(
            averaging=torch.from_numpy(averaging).to(anchor),
            pooling=torch.from_numpy(pooling).to(anchor),
            position=torch.from_numpy(position).to(anchor),
            anchor=anchor,
            sources=torch.ones_like(anchor).diag(),
        )

    def sampled(self, sources: Rows | Tensor, anchor: Tensor) -> "Layout":
        """Return this layout with its blocks filled from a sample of the source domains.

        `sources` has the index of each block's domain, and `anchor` has the weights of all the
        source domains.
        """
        indices = torch.as_tensor(sources, device=anchor.device)
        all_indices = torch.arange(len(anchor), device=anchor.device)
        one_hot = (indices[:, None] == all_indices).to(anchor)
        shares = anchor.gather(0, indices)
        return self._replace(anchor=shares / shares.sum(), sources=one_hot)


@dataclass(frozen=True)
class Batch:
    """The examples of one training step, one domain after another.

    Attributes
    ----------
    x, y
        The inputs, and their class indices. In a regression, `y` has the standardised labels.
    step
        The number of the step, from 0. It is a tensor if the loss is static and stacked.
    layout
        Which rows belong to which domain.
    draws
        What the algorithm's `draw` hook returned for this step.
    by_class
        Whether penalties on the variance of risk compare classes instead of domains.
    """

    x: Tensor
    y: Tensor
    step: int
    layout: Layout
    draws: Mapping[str, Tensor]
    by_class: bool = False

    @property
    def domain(self) -> Tensor:
        """Each row's domain, as an index among all the source domains."""
        domain_of_block = self.layout.sources.argmax(dim=1)
        block_of_row = self.layout.averaging.argmax(dim=0)
        return domain_of_block[block_of_row]

    def split(self) -> list["Batch"]:
        """Return one batch for each domain in this batch."""
        sizes = (self.layout.averaging > 0).sum(dim=1).tolist()
        blocks = zip(self.x.split(sizes), self.y.split(sizes), self.layout.sources, strict=True)
        batches = []
        for x, y, source in blocks:
            layout = Layout.of([len(y)], [len(y)], anchor=source.new_ones(1))
            layout = layout._replace(sources=source[None])
            batches.append(replace(self, x=x, y=y, layout=layout))
        return batches

    def risk(self, network: Callable[[Tensor], Tensor]) -> Tensor:
        """Return the network's mean loss on this batch."""
        return self.mean(self.losses(network(self.x)))

    def losses(self, logits: Tensor) -> Tensor:
        """Return each row's cross-entropy, or in a regression its squared error."""
        return loss_for(self.y).values(logits, self.y)

    def mean(self, values: Tensor) -> Tensor:
        """Return the mean of `values` over the rows, ignoring padding."""
        return self.layout.pooling @ values

    def domain_means(self, values: Tensor) -> Tensor:
        """Return the mean of `values` over each domain's rows, ignoring padding."""
        return self.layout.averaging @ values

    def by_domain(self, values: Tensor) -> Tensor:
        """Reshape the rows of a balanced batch to (domains, rows per domain, ...)."""
        domains = len(self.layout.anchor)
        return values.unflatten(0, (domains, -1))


@dataclass(eq=False)
class Network:
    """A featuriser and a linear head. Calling it returns logits.

    In a regression there is one "logit" for each row, which is its standardised prediction.

    This is all that a stacked trial offers. A trial that trains alone offers a `LiveNetwork`.

    Attributes
    ----------
    features
        A function from inputs to features, which includes dropout.
    head_weight, head_bias
        The parameters of the head, shaped (outputs, features) and (outputs,).
    trial
        The seed, number and split of the trial that is training it.
    logged
        What `log` has been given during this step, keyed by name.
    """

    features: Callable[[Tensor], Tensor]
    head_weight: Tensor
    head_bias: Tensor
    trial: TrialInfo = field(default=TrialInfo(), kw_only=True)
    logged: dict[str, Tensor | float] = field(default_factory=dict, kw_only=True)

    def classify(self, features: Tensor) -> Tensor:
        """Return the logits for these features."""
        return functional.linear(features, self.head_weight, self.head_bias)

    def __call__(self, x: Tensor) -> Tensor:
        return self.classify(self.features(x))

    def log(self, **terms: Tensor | float) -> None:
        """Add some of the algorithm's own numbers to its learning curves.

        Call it at every step. The curves keep the values from each checkpoint's step, as they do
        for the training loss.

        Parameters
        ----------
        **terms
            Each is a number, or a tensor of one number. Pass a tensor as it is, because `.item()`
            would make the CPU wait for a GPU.

        Examples
        --------
        >>> def loss(network, batch, hp, state):
        ...     risk = batch.risk(network)
        ...     penalty = network.head_weight.square().sum()
        ...     network.log(risk=risk, penalty=penalty)
        ...     return risk + hp["lambda"] * penalty
        """
        for name, value in terms.items():
            if name in RECORDED_TERMS:
                raise DgflowError(
                    f"the algorithm logs `{name}`, which dgflow already records. Use another name."
                )
            if isinstance(value, np.ndarray | np.generic) and value.size == 1:
                value = value.item()
            if isinstance(value, Tensor) and value.numel() == 1:
                # The algorithm may go on to change the tensor in place, as in `loss += penalty`.
                self.logged[name] = value.detach().clone().reshape(())
            elif isinstance(value, Real):
                self.logged[name] = float(value)
            else:
                raise DgflowError(
                    f"the algorithm logs `{name}`, which is not a single number. "
                    "Log a mean, such as `batch.mean(values)`, or give each number its own name."
                )
