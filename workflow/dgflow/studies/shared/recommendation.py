"""What a study recommends at the top of the report: a method, and the model trained with it."""

from dataclasses import dataclass

from dgflow.report.gallery import Mistake
from dgflow.report.table import Table


@dataclass(frozen=True)
class Answer:
    """A recommendation for one dataset, which is shown at the top of the report.

    A study provides these through the function that its `ReportCode.answers` names.
    """

    dataset: str
    title: str
    sentence: str
    """The recommendation itself."""
    details: str
    """The score to expect, and how certain the recommendation is."""
    table: Table
    """The leaderboard."""
    score_unit: str
    """What the leaderboard's scores are, such as "%" or "log loss"."""


@dataclass(frozen=True)
class ModelCard:
    """The report's description of one exported model.

    A study provides these through the function that its `ReportCode.model_cards` names.
    """

    dataset: str
    title: str
    path: str
    sentences: list[str]
    """The description of what the model is and how it was chosen."""
    expectation: str
    """A statement of the score to expect on a new domain."""
    example_input: str
    """The file name that the example of `dgflow predict` uses."""
    mistakes: list[Mistake]
    interval: str
    """The prediction interval of a regression, and how often it has held."""
