"""How studies show scores, and how the papers' studies compare them."""

import math
from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd
from numpy.typing import NDArray

from dgflow.evaluation.metrics import Labels, Metric
from dgflow.report.table import Number
from dgflow.studies.shared.example_scores import EXAMPLE_SCORES

ScoresT = TypeVar("ScoresT", float, NDArray[Any], pd.Series, pd.DataFrame)


@dataclass(frozen=True)
class ScoreScale:
    """The scale of one dataset's scores.

    Tables and figures show a score in its own units. Claims are judged in *points*, of which more
    is always better. A point is 1% of accuracy, or 1% of the best constant's error.

    Attributes
    ----------
    metric : Metric
        It is scaled to the dataset's labels. In the papers' studies it is the task's default.
    """

    metric: Metric

    @property
    def label(self) -> str:
        """The name and unit of a score within a sentence, such as "accuracy (%)" or "MAE"."""
        return f"{self.metric.title} (%)" if self.metric.is_fraction else self.metric.title

    @property
    def heading(self) -> str:
        """The `label` as it starts a sentence or names an axis."""
        return self.label[0].upper() + self.label[1:]

    @property
    def effect_unit(self) -> str:
        """What points are, in words."""
        if self.metric.is_fraction:
            return f"points of {self.metric.title}"
        return f"points of {self.metric.title} saved"

    @property
    def max_points(self) -> float:
        """The most points by which two scores can differ."""
        return 100 if self.metric.is_fraction else math.inf

    def points(self, scores: ScoresT) -> ScoresT:
        """Return scores, or differences between scores, in points."""
        return self.metric.sign * 100 / self.metric.scale * scores

    def example_scores(self, labels: Labels, predicted: Labels) -> NDArray[Any]:
        """Return the score of each predicted class or value. Their mean is the metric."""
        return EXAMPLE_SCORES[self.metric.name](labels, predicted)

    def number(self, score: float, spread: float | None = None, n: int | None = None) -> Number:
        """Return a score as an entry of a table, which is marked if it is the best."""
        factor = self.metric.display_factor
        return Number(
            factor * score,
            None if spread is None else factor * spread,
            n=n,
            form=f".{self.metric.decimals}f",
            ranked=True,
            greater_is_better=self.metric.greater_is_better,
        )

    def mean(self, scores: pd.Series, spread: str | None = "sample") -> Number:
        """Return the mean of some scores and its standard error, as an entry of a table.

        Parameters
        ----------
        scores
            A single score has no standard error.
        spread
            Whether the error is based on the "sample" or the "population" standard deviation. None
            leaves the error out.
        """
        count = len(scores)
        error = None
        if spread and count > 1:
            deviation = scores.std(ddof=1 if spread == "sample" else 0)
            error = deviation / math.sqrt(count)
        return self.number(scores.mean(), error, n=count)
