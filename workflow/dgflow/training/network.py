"""The network that is being trained, and what an algorithm can do with it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor, nn
from torch.func import functional_call

from dgflow.training.batch import Network
from dgflow.training.determinism import make_gradient_deterministic
from dgflow.training.examples import Examples, evaluation_batches
from dgflow.training.learner import Tensors, Trainable
from dgflow.training.optimiser import Adam, AdamSettings
from dgflow.training.sampling import Rows
from dgflow.training.stages import StageChange, changing_stages, recording_stages
from dgflow.training.trial_info import TrialInfo

Dropout = Callable[[Tensor], Tensor]


class Classifier(nn.Module):
    """A body that computes features, and a linear head that turns them into logits.

    It always stays in evaluation mode, which freezes batch-norm statistics. Dropout is applied
    by the trial.

    Parameters
    ----------
    body
        The module that computes features from inputs.
    width, n_outputs
        The numbers of features and of classes. A regression has one output.
    mixed_precision
        Whether the body computes in bfloat16.

    Attributes
    ----------
    has_frozen_body
        Whether `tune` has frozen most of the body. Algorithms then see only the other parameters,
        so that neither Adam nor an average of weights holds copies of the frozen ones.
    """

    def __init__(
        self, body: nn.Module, width: int, n_outputs: int, mixed_precision: bool = False
    ) -> None:
        super().__init__()
        self.body = body
        self.head = nn.Linear(width, n_outputs)
        self.mixed_precision = mixed_precision
        self.has_frozen_body = False
        self.eval()

    def tuned_parameters(self) -> dict[str, nn.Parameter]:
        """Return the parameters that an algorithm may train, keyed by name."""
        return {
            name: parameter
            for name, parameter in self.named_parameters()
            if parameter.requires_grad or not self.has_frozen_body
        }

    def forward(self, x: Tensor) -> Tensor:
        """Return the features of `x`. Pass them to `head` for the logits."""
        if self.mixed_precision:
            with torch.autocast(x.device.type, torch.bfloat16):
                features = self.body(x)
        else:
            features = self.body(x)
        make_gradient_deterministic(features)
        return features.to(self.head.weight.dtype)

    @torch.no_grad()
    def logits(self, examples: Examples, rows: Rows) -> Tensor:
        """Return the logits of these rows of a dataset, on the CPU."""
        batches = evaluation_batches(examples, rows)
        return torch.cat([self.head(self(x)) for x, _ in batches]).cpu()


class TwoLayerClassifier(Classifier):
    """The small network that is trained on frozen features. Only this kind can be stacked."""


def two_layer_network(
    inputs: int, hidden: int, n_outputs: int, mixed_precision: bool = False
) -> TwoLayerClassifier:
    """Return a new network with one hidden layer of `hidden` ReLU units."""
    body = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU())
    return TwoLayerClassifier(body, hidden, n_outputs, mixed_precision)


@dataclass(eq=False, repr=False)
class LiveNetwork(Network, Trainable):
    """The network as an algorithm's hooks receive it, when its trial is not stacked.

    It computes logits like a `Network`, and can be updated like a `Learner`. The methods `at` and
    `copy` give the same architecture with other weights, and `with_stages` gives the same weights
    with a changed forward pass.
    """

    optimiser: Adam
    _model: Classifier
    _dropout: Dropout
    _initial_weights: Tensors
    _names: list[str]
    _stage_changes: Mapping[int, StageChange] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        model: Classifier,
        settings: AdamSettings,
        dropout: Dropout,
        trial: TrialInfo | None = None,
    ) -> "LiveNetwork":
        """Wrap a model with a new Adam. `dropout` is applied to the model's features."""
        parameters = model.tuned_parameters()
        return cls(
            features=lambda x: dropout(model(x)),
            head_weight=model.head.weight,
            head_bias=model.head.bias,
            trial=trial or TrialInfo(),
            optimiser=Adam(parameters.values(), settings),
            _model=model,
            _dropout=dropout,
            _initial_weights=[parameter.detach().clone() for parameter in parameters.values()],
            _names=list(parameters),
        )

    @property
    def width(self) -> int:
        """The number of features."""
        return self.head_weight.shape[1]

    @property
    def pretrained(self) -> "LiveNetwork":
        """The network as it was before training, frozen and without dropout."""
        plain = replace(self, _dropout=lambda features: features, _stage_changes={})
        return plain.at(self._initial_weights)

    def named_parameters(self) -> dict[str, Tensor]:
        """Return the parameters, keyed by their names in the model."""
        return self._with_names(self.parameters())

    def stages(self, x: Tensor) -> list[Tensor]:
        """Return the output of each stage of the backbone (channels last), then the features."""
        with recording_stages(self._model.body) as stage_outputs:
            features = self.features(x)
        return [output.to(features.dtype) for output in stage_outputs] + [features]

    def with_stages(self, changes: Mapping[int, StageChange]) -> "LiveNetwork":
        """Return the network with a function applied to the output of some of its stages.

        The result shares this network's weights and Adam. Only its own forward passes are changed,
        so validation, testing and the exported model never are.

        Parameters
        ----------
        changes
            The function for each stage, keyed by the stage's index in `stages`. It is called once
            in each forward pass, with the stage's output (channels last), and returns a tensor of
            the same shape. These replace any changes that the network already has.

        Returns
        -------
        LiveNetwork

        Examples
        --------
        >>> def loss(network, batch, hp, state):
        ...     noisy = network.with_stages({1: lambda z: z + 0.1 * torch.randn_like(z)})
        ...     return batch.risk(noisy)
        """
        changed = replace(self, _stage_changes=dict(changes))
        changed.features = changed._features_at(self.named_parameters())
        return changed

    def at(self, weights: Iterable[Tensor]) -> "LiveNetwork":
        """Return the network with these weights. Gradients flow back to whatever computed them."""
        named_weights = self._with_names(weights)
        return replace(
            self,
            features=self._features_at(named_weights),
            head_weight=named_weights["head.weight"],
            head_bias=named_weights["head.bias"],
            optimiser=Adam(named_weights.values(), self.optimiser.settings),
        )

    def copy(self) -> "LiveNetwork":
        """Return an independent copy, which has a new Adam with the same settings."""
        weights = self.weights()
        for copied, parameter in zip(weights, self.parameters(), strict=True):
            copied.requires_grad_(parameter.requires_grad)
        return self.at(weights)

    def _features_at(self, named_weights: dict[str, Tensor]) -> Callable[[Tensor], Tensor]:
        """Return the function that computes features with these weights."""

        def features(x: Tensor) -> Tensor:
            with changing_stages(self._model.body, self._stage_changes, self.head_weight.dtype):
                output = functional_call(self._model, named_weights, (x,))
            return self._dropout(output)

        return features

    def _with_names(self, weights: Iterable[Tensor]) -> dict[str, Tensor]:
        return dict(zip(self._names, weights, strict=True))
