"""Says whether a score lies in the range that the model promised for a new domain."""

from typing import Any, Literal

from dgflow.evaluation.expectation import Expectation, format_range
from dgflow.evaluation.metrics import Metric
from dgflow.models.evaluating.findings import finite_or_none
from dgflow.models.evaluating.predictions import Score

Verdict = Literal["inside", "within_error", "worse", "better", "no_range"]

IS_IN_RANGE: dict[Verdict, bool | None] = {
    "inside": True,
    "within_error": True,
    "worse": False,
    "better": False,
    "no_range": None,
}


def judge(score: Score, expectation: Expectation | None, metric: Metric) -> Verdict:
    """Return where a score lies. It is outside the range only if its whole interval is.

    Lying in a range that is too wide to be useful shows nothing, but missing it does.
    """
    if expectation is None or expectation.metric != metric.name:
        return "no_range"
    if score.value is None or (score.low is None and score.high is None):
        return "no_range"
    if expectation.low is None or expectation.high is None:
        return "no_range"
    if score.high is not None and score.high < expectation.low:
        return "worse" if metric.greater_is_better else "better"
    if score.low is not None and score.low > expectation.high:
        return "better" if metric.greater_is_better else "worse"
    if not expectation.is_useful:
        return "no_range"
    return "inside" if expectation.low <= score.value <= expectation.high else "within_error"


def describe(verdict: Verdict, expectation: Expectation | None, metric: Metric) -> str:
    """Return a verdict in words."""
    if expectation is None:
        return "The model has no expected range for a new domain."
    if verdict == "no_range":
        if expectation.is_useful:
            return (
                "These labels are not enough to compare the score with the model's expected "
                f"range. {expectation}"
            )
        return f"The model has no useful expected range. {expectation}"

    assert expectation.low is not None and expectation.high is not None
    ends = format_range([expectation.low, expectation.high], metric)
    promise = f"the range expected on a new domain ({ends})"
    sentences = {
        "inside": (f"The score is within {promise}."),
        "within_error": (
            f"The score is outside {promise}, but sampling error could explain the difference."
        ),
        "worse": (f"The score is clearly worse than {promise}."),
        "better": (f"The score is clearly better than {promise}."),
    }
    return sentences[verdict]


def entries(expectation: Expectation | None) -> dict[str, Any] | None:
    """Return the promise as it appears in the result, or None if there is no range."""
    if expectation is None or expectation.low is None or expectation.high is None:
        return None
    return {
        "metric": expectation.metric,
        "low": finite_or_none(expectation.low),
        "high": finite_or_none(expectation.high),
        "is_useful": expectation.is_useful,
    }
