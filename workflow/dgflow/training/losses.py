"""The loss that a network is trained with, which follows from the type of its labels.

Class indices are integers, and get cross-entropy. A regression's labels are floats, and get squared
error. Outputs always have the shape (rows, outputs), and labels the shape (rows,).
"""

from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional


class Loss(Protocol):
    """A loss, with the two derivatives that some penalties need in closed form."""

    def values(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Return each row's loss."""
        ...

    def gradients(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Return the gradient of each row's loss with respect to that row's outputs."""
        ...

    def scale_slopes(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Return the derivative of each row's loss of `s · outputs` with respect to s, at s = 1."""
        ...


class CrossEntropy:
    """The loss of classification. The outputs are a logit for each class."""

    def values(self, outputs: Tensor, y: Tensor) -> Tensor:
        return functional.cross_entropy(outputs, y, reduction="none")

    def gradients(self, outputs: Tensor, y: Tensor) -> Tensor:
        classes = torch.arange(outputs.shape[1], device=outputs.device)
        is_label = y[:, None] == classes
        return outputs.softmax(dim=1) - is_label.to(outputs)

    def scale_slopes(self, outputs: Tensor, y: Tensor) -> Tensor:
        expected_logits = (outputs.softmax(dim=1) * outputs).sum(dim=1)
        label_logits = outputs.gather(1, y[:, None])[:, 0]
        return expected_logits - label_logits


class SquaredError:
    """The loss of regression. The only output is the predicted label."""

    def values(self, outputs: Tensor, y: Tensor) -> Tensor:
        return (outputs.squeeze(-1) - y).square()

    def gradients(self, outputs: Tensor, y: Tensor) -> Tensor:
        return 2 * (outputs - y[:, None])

    def scale_slopes(self, outputs: Tensor, y: Tensor) -> Tensor:
        return (self.gradients(outputs, y) * outputs).squeeze(-1)


def are_classes(y: Tensor) -> bool:
    """Return whether labels are class indices or rows of class probabilities, and not amounts."""
    return not y.is_floating_point() or y.dim() > 1


def loss_for(y: Tensor) -> Loss:
    """Return the loss that suits these labels."""
    return CrossEntropy() if are_classes(y) else SquaredError()
