"""The network in training, and all that an algorithm can do with it."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from dgflow.training.batch import Network
from dgflow.training.learner import Tensors, Trainable
from dgflow.training.optimiser import Adam, AdamSettings
from dgflow.training.stages import recording_stages

Dropout = Callable[[Tensor], Tensor]


class Classifier(nn.Module):
    """Always in evaluation mode, which freezes batch-norm statistics; `Trial` applies dropout."""

    def __init__(
        self, body: nn.Module, width: int, classes: int, mixed_precision: bool = False
    ) -> None:
        super().__init__()
        self.body, self.head = body, nn.Linear(width, classes)
        self.mixed_precision = mixed_precision
        self.eval()

    def forward(self, x: Tensor) -> Tensor:
        """The features."""
        precision: AbstractContextManager[Any] = (
            torch.autocast(x.device.type, torch.bfloat16) if self.mixed_precision else nullcontext()
        )
        with precision:
            return self.body(x).to(self.head.weight.dtype)


class TwoLayers(Classifier):
    """The head that is trained on frozen features."""


def two_layer_network(
    inputs: int, hidden: int, classes: int, mixed_precision: bool = False
) -> TwoLayers:
    body = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU())
    return TwoLayers(body, hidden, classes, mixed_precision)


@dataclass(eq=False, repr=False)
class LiveNetwork(Network, Trainable):
    """The model under its own weights or, from `at` and `copy`, under others."""

    optimiser: Adam
    _model: Classifier
    _dropout: Dropout
    _initial: Tensors

    @classmethod
    def of(cls, model: Classifier, settings: AdamSettings, dropout: Dropout) -> "LiveNetwork":
        head, optimiser = (model.head.weight, model.head.bias), Adam(model.parameters(), settings)
        initial = [parameter.detach().clone() for parameter in model.parameters()]
        return cls(lambda x: dropout(model(x)), *head, optimiser, model, dropout, initial)

    @property
    def width(self) -> int:
        """The number of features."""
        return self.head_weight.shape[1]

    @property
    def pretrained(self) -> "LiveNetwork":
        """Frozen as it was before training, and without dropout."""
        return replace(self, _dropout=lambda features: features).at(self._initial)

    def named_parameters(self) -> dict[str, Tensor]:
        return self._named(self.parameters())

    def stages(self, x: Tensor) -> list[Tensor]:
        """What each stage of the backbone gives, with channels last; and then the features."""
        with recording_stages(self._model.body) as inner:
            features = self.features(x)
        return [*(stage.to(features.dtype) for stage in inner), features]

    def at(self, weights: Iterable[Tensor]) -> "LiveNetwork":
        """The network under these weights. Gradients flow back into whatever made them."""
        named = self._named(weights)
        return replace(
            self,
            features=lambda x: self._dropout(functional_call(self._model, named, (x,))),
            head_weight=named["head.weight"],
            head_bias=named["head.bias"],
            optimiser=Adam(named.values(), self.optimiser.settings),
        )

    def copy(self) -> "LiveNetwork":
        """With weights of its own, and a new Adam of the same settings."""
        pairs = zip(self.weights(), self.parameters(), strict=True)
        return self.at(copied.requires_grad_(own.requires_grad) for copied, own in pairs)

    def _named(self, weights: Iterable[Tensor]) -> dict[str, Tensor]:
        return dict(zip(dict(self._model.named_parameters()), weights, strict=True))
