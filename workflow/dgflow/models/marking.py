"""Marks unusual examples and those to review, for `dgflow predict` and `predict_frame`."""

from collections.abc import Callable, Mapping
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from dgflow.core.errors import DgflowError
from dgflow.core.names import format_count
from dgflow.evaluation.accuracy_estimate import FEWEST_DOMAINS
from dgflow.evaluation.temperature import Floats
from dgflow.models.record import SavedModel
from dgflow.models.scorer import Scorer


class Marker:
    """Makes the columns `unusual` and `review`, if they were asked for.

    Parameters
    ----------
    scorer : Scorer
    unusual : bool
    target_accuracy : float or None
    warn : callable
        See `review_threshold`.
    """

    def __init__(
        self,
        scorer: Scorer,
        unusual: bool,
        target_accuracy: float | None,
        warn: Callable[[str], object],
    ) -> None:
        if unusual:
            scorer.require_training_summary()
        self._marks_unusual = unusual
        self._threshold = None
        if target_accuracy is not None:
            self._threshold = review_threshold(scorer.saved, target_accuracy, warn)

    def columns(
        self, numbers: Mapping[str, Floats], is_unusual: NDArray[np.bool_]
    ) -> dict[str, NDArray[np.bool_]]:
        """Return the marks of some examples, given their `Scorer.numeric_columns`."""
        marks = {"unusual": is_unusual} if self._marks_unusual else {}
        if self._threshold is not None:
            marks["review"] = needs_review(numbers["probability"], is_unusual, self._threshold)
        return marks


def review_threshold(saved: SavedModel, target: float, warn: Callable[[str], object]) -> float:
    """Return the probability below which a model's predictions need review to reach a target.

    Parameters
    ----------
    saved : SavedModel
    target : float
        The accuracy that the other predictions should have, as a fraction.
    warn : callable
        Is given a message if the target is out of reach, so that everything needs review, or if
        the threshold rests on very few domains.
    """
    if not (isinstance(target, Real) and 0 < target < 1):
        raise DgflowError(
            f"the target accuracy must be above 0 and below 1, such as 0.95, not {target!r}."
        )
    if not saved.classes:
        raise DgflowError(
            f"{saved.path} is a regression model, so a target accuracy does not apply. Its "
            "prediction interval is in the columns `low` and `high`."
        )
    if saved.review is None:
        raise DgflowError(
            f"{saved.path} is from an earlier release of dgflow, and has no thresholds for "
            f"review. {saved.how_to_remake}"
        )
    if target > saved.review.highest_target:
        # Rounding down keeps the figure within reach.
        highest = np.floor(1000 * saved.review.highest_target) / 1000
        warn(
            "every example is marked for review, because even the most confident predictions did "
            f"not reach an accuracy of {target:g} on held-out domains. The highest target that "
            f"this model can reach is {highest:g}."
        )
    elif 0 < (n_domains := _count_review_domains(saved)) < FEWEST_DOMAINS:
        domains = format_count(n_domains, "domain")
        warn(
            f"the threshold for review is based on only {domains}, so about 1 in {n_domains + 1} "
            "new domains will miss the target accuracy."
        )
    return saved.review.threshold(target)


def _count_review_domains(saved: SavedModel) -> int:
    """Return the number of domains on which the thresholds were set, or 0 if that is unknown.

    A comparison uses its test domains. The study `linear` leaves out every domain in turn.
    """
    if saved.choice:
        return len(saved.expectation.by_domain) if saved.expectation else 0
    return len(saved.calibration.domains) if saved.calibration else 0


def needs_review(
    confidences: Floats, is_unusual: NDArray[np.bool_], threshold: float
) -> NDArray[np.bool_]:
    """Return which examples a person should check.

    An unusual example is always among them, since its probability cannot be trusted. So is one that
    got no label, whose probability is NaN.
    """
    return (confidences < threshold) | np.isnan(confidences) | is_unusual
