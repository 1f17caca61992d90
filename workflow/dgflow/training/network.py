"""The network in training, and all that an algorithm can do with it."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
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


def two_layer_network(inputs: int, hidden: int, classes: int) -> Classifier:
    return Classifier(nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU()), hidden, classes)


class LiveNetwork(Network, Trainable):
    """The model under its own weights or, from `at` and `copy`, under others."""

    def __init__(
        self,
        model: Classifier,
        settings: AdamSettings,
        dropout: Dropout,
        initial: Tensors,
        weights: Tensors | None = None,
    ) -> None:
        self._model, self._dropout, self._initial = model, dropout, initial
        self._is_own, self._named = weights is None, dict[str, Tensor](model.named_parameters())
        if weights is not None:
            self._named = dict(zip(self._named, weights, strict=True))
        self.optimiser = Adam(self._named.values(), settings)
        super().__init__(self._features, self._named["head.weight"], self._named["head.bias"])

    @property
    def width(self) -> int:
        """The number of features."""
        return self.head_weight.shape[1]

    @property
    def pretrained(self) -> "LiveNetwork":
        """Frozen as it was before training, and without dropout."""
        settings, initial = self.optimiser.settings, self._initial
        return LiveNetwork(self._model, settings, lambda features: features, initial, initial)

    def named_parameters(self) -> dict[str, Tensor]:
        return dict(self._named)

    def stages(self, x: Tensor) -> list[Tensor]:
        """What each stage of the backbone gives, with channels last; and then the features."""
        with recording_stages(self._model.body) as inner:
            features = self.features(x)
        return [*(stage.to(features.dtype) for stage in inner), features]

    def at(self, weights: Iterable[Tensor]) -> "LiveNetwork":
        """The network under these weights. Gradients flow back into whatever made them."""
        settings = self.optimiser.settings
        return LiveNetwork(self._model, settings, self._dropout, self._initial, list(weights))

    def copy(self) -> "LiveNetwork":
        """With weights of its own, and a new Adam of the same settings."""
        pairs = zip(self.weights(), self.parameters(), strict=True)
        return self.at(copied.requires_grad_(own.requires_grad) for copied, own in pairs)

    def _features(self, x: Tensor) -> Tensor:
        if self._is_own:
            return self._dropout(self._model(x))
        return self._dropout(functional_call(self._model, self._named, (x,)))
