"""How sure a classifier was of its labels on left-out domains, and whether they were right.

The threshold for review and the estimate of accuracy without labels are both fitted to this.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from dgflow.evaluation.metrics import Labels, Probabilities
from dgflow.evaluation.temperature import Floats

Value = TypeVar("Value")


class Answers(NamedTuple):
    """A model's answers on one domain that it did not train on.

    Attributes
    ----------
    confidence : array of shape (examples,)
        The calibrated probability of the label that it gave.
    is_correct : array of shape (examples,)
    """

    confidence: Floats
    is_correct: NDArray[np.bool_]

    @classmethod
    def of(cls, labels: Labels, predicted: Labels, probabilities: Probabilities) -> Self:
        """Return the answers for these predictions. A diverged network has a confidence of 0."""
        confidence = probabilities[np.arange(len(labels)), predicted]
        return cls(np.nan_to_num(confidence), labels == predicted)

    @classmethod
    def join(cls, parts: Sequence["Answers"]) -> Self:
        """Return the answers of several runs as one set."""
        confidence = np.concatenate([part.confidence for part in parts])
        return cls(confidence, np.concatenate([part.is_correct for part in parts]))


def each_with_known(
    by_domain: Mapping[str, Value], forward: bool
) -> Iterator[tuple[str, list[Value]]]:
    """Yield each domain with the values of those that a check on it may learn from.

    These are all the other domains, or with `forward` the earlier ones. A domain that has none is
    passed over.
    """
    values = list(by_domain.values())
    for position, domain in enumerate(by_domain):
        later = [] if forward else values[position + 1 :]
        if known := values[:position] + later:
            yield domain, known
