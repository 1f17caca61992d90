"""What a network learns to predict: classes, or a label that has been standardised.

A target translates between the dataset's labels and the network's own outputs, which the code calls
logits in both tasks. Planning and tables import this module, so it must not import torch.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dgflow.data.dataset import Dataset
from dgflow.data.label_scaling import LabelScaling
from dgflow.evaluation.temperature import Floats

if TYPE_CHECKING:
    from torch import Tensor

Weights = dict[str, "Tensor"]


@dataclass(frozen=True)
class Classes:
    """The target of classification. The network has a logit for each class."""

    n_outputs: int

    def encode(self, labels: NDArray[Any]) -> NDArray[Any]:
        """Return the labels that the network is trained on."""
        return labels

    def outputs(self, logits: "Tensor") -> Floats:
        """Return the probabilities that metrics judge, with NaN where the network has diverged."""
        is_finite = logits.isfinite().all(dim=1, keepdim=True)
        return logits.softmax(dim=1).where(is_finite, np.nan).numpy()

    def validation_outputs(self, logits: "Tensor") -> Floats:
        """Return `outputs`. Every metric counts their NaNs as mistakes."""
        return self.outputs(logits)

    def encoded_predictions(self, logits: Floats) -> NDArray[Any]:
        """Return each example's likeliest class, or −1 where the network has diverged."""
        predictions = np.where(np.isfinite(logits).all(axis=1), logits.argmax(axis=1), -1)
        return predictions.astype(np.int16 if self.n_outputs < 2**15 else np.int32)

    def decode(self, predictions: NDArray[Any]) -> NDArray[Any]:
        """Return `encoded_predictions` in the form of the dataset's labels."""
        return predictions

    def example_scores(self, predictions: NDArray[Any], labels: NDArray[Any]) -> Floats:
        """Return 1 for each decoded prediction that is right, and 0 for any other."""
        return 1 - self.errors(predictions, labels)

    def errors(self, predictions: NDArray[Any], labels: NDArray[Any]) -> Floats:
        """Return the 0-1 loss of each decoded prediction."""
        return (predictions != labels).astype(np.float64)

    def describe_score(self, score: float) -> str:
        """Return the mean of some `example_scores` in words, for a job's log."""
        return f"accuracy {score:.1%}"

    def stored_weights(self, weights: Weights) -> Weights:
        """Return a network's weights as a run stores them."""
        return weights


@dataclass(frozen=True)
class Amounts(LabelScaling):
    """The target of regression. The network's only output is (label − mean) / deviation.

    Training is therefore the same whatever the label's units and offset.
    """

    @property
    def n_outputs(self) -> int:
        return 1

    def encode(self, labels: NDArray[Any]) -> NDArray[Any]:
        """Return the standardised labels, which the network is trained on."""
        return self.standardise(labels).astype(np.float32)

    def outputs(self, logits: "Tensor") -> Floats:
        """Return the predictions that metrics judge, with shape (examples, 1)."""
        return self.decode(logits.numpy())

    def validation_outputs(self, logits: "Tensor") -> Floats:
        """Return `outputs`, or all NaN if the network has diverged, so that it is not selected."""
        if not logits.isfinite().all():
            return np.full(logits.shape, np.nan)
        return self.outputs(logits)

    def encoded_predictions(self, logits: Floats) -> NDArray[Any]:
        """Return each example's standardised prediction, which is precise enough in float32."""
        return logits[:, 0]

    def decode(self, predictions: NDArray[Any]) -> NDArray[Any]:
        """Return standardised predictions in the label's own units.

        Where the network has diverged, it predicts the mean.
        """
        return self.restore(np.where(np.isfinite(predictions), predictions, 0))

    def example_scores(self, predictions: NDArray[Any], labels: NDArray[Any]) -> Floats:
        """Return minus the `errors`, so that greater is better."""
        return -self.errors(predictions, labels)

    def errors(self, predictions: NDArray[Any], labels: NDArray[Any]) -> Floats:
        """Return the absolute error of each decoded prediction."""
        return np.abs(predictions - labels)

    def describe_score(self, score: float) -> str:
        """Return the mean of some `example_scores` in words, for a job's log."""
        return f"MAE {-score:.4g}"

    def stored_weights(self, weights: Weights) -> Weights:
        """Return a network's weights, with a last layer that predicts in the label's own units."""
        return {
            **weights,
            "head.weight": self.deviation * weights["head.weight"].double(),
            "head.bias": self.mean + self.deviation * weights["head.bias"].double(),
        }


Target = Classes | Amounts


def fit_target(dataset: Dataset, training_rows: NDArray[np.intp]) -> Target:
    """Return the target of a network that trains on these examples of a dataset."""
    if dataset.classes:
        return Classes(len(dataset.classes))
    return Amounts.fit(dataset.label[training_rows])
