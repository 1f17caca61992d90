"""What `dgflow.compare` and `dgflow.run` return, and how it looks as text and in a notebook."""

import warnings
from contextlib import suppress
from dataclasses import replace
from html import escape
from pathlib import Path

import pandas as pd

from dgflow.api.python.messages import Outcome
from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names, terminal_safe
from dgflow.evaluation.metrics import METRICS
from dgflow.models.model import Model, load

# These are read as text, because a name may look like a number.
NAME_COLUMNS = ["dataset", "backbone", "method", "baseline", "worst_domain_name", "experiment"]
RECOMMENDATION_START = "Recommendation for "


class Result:
    """The results of a run.

    The leaderboard, the model and the summary are read when the run ends, so a later run in the
    same folder does not change them.

    Attributes
    ----------
    folder : Path
        The project's folder.
    summary : str
        The text that the commands print at the end. It is empty if no report was asked for.
    """

    def __init__(self, folder: Path, outcome: Outcome) -> None:
        self.folder = folder
        self._outcome = outcome
        self.summary = self._read_summary()
        self._leaderboard = None
        if outcome.leaderboard:
            self._leaderboard = _read_leaderboard(folder / outcome.leaderboard)
        self._model = None
        if len(outcome.models) == 1:
            # Only a caller who asks for the model needs to hear that it cannot be loaded here.
            with suppress(DgflowError):
                self._model = load(folder / outcome.models[0])

    @property
    def leaderboard(self) -> pd.DataFrame:
        """The table results/tables/leaderboard.csv, with a row for each candidate, best first."""
        if self._leaderboard is None:
            raise DgflowError(
                "this run made no leaderboard. It needs an experiment with `study: compare`. If "
                "you pass `targets`, include 'leaderboard'."
            )
        return self._leaderboard

    @property
    def model(self) -> Model:
        """The recommended model, as `dgflow.load` returns it."""
        paths = [str(self.folder / file) for file in self._outcome.models]
        if not paths:
            raise DgflowError(
                "this run made no model. It needs an experiment with `study: compare` or `study: "
                "linear`. If you pass `targets`, include 'models'."
            )
        if len(paths) > 1:
            raise DgflowError(
                f"this run made several models. Open one with dgflow.load: {join_names(paths)}."
            )
        return self._model or load(paths[0])

    @property
    def report(self) -> Path:
        """The path of the report, which is a page to open in a browser."""
        if not self._outcome.report:
            raise DgflowError("this run made no report. Add 'report' to its `targets`.")
        path = self.folder / self._outcome.report
        if self._read_summary() != self.summary:
            warnings.warn(f"{path} has been replaced or removed since this run.", stacklevel=2)
        return path

    def __repr__(self) -> str:
        paragraphs = [self.summary.rstrip()]
        if self._leaderboard is not None:
            table = _shown_columns(self._leaderboard).to_string(index=False)
            paragraphs = [*self._recommendations(), table, *self._warning_lines()]
        text = "\n\n".join(filter(None, [*paragraphs, self._location()]))
        return "\n".join(map(terminal_safe, text.split("\n")))

    def _repr_html_(self) -> str:
        """Return the recommendation and the leaderboard as HTML, which Jupyter asks for."""
        if self._leaderboard is None:
            return f"<pre>{escape(repr(self))}</pre>"
        parts = []
        for recommendation in self._recommendations():
            title, _, text = recommendation.partition("\n")
            parts.append(f"<p><b>{escape(title)}</b> {escape(text)}</p>")
        parts.append(_shown_columns(self._leaderboard).to_html(index=False, border=0, escape=True))
        parts += [f"<p>{escape(line)}</p>" for line in [*self._warning_lines(), self._location()]]
        if self.summary:
            summary = f"<pre>{escape(self.summary)}</pre>"
            parts.append(f"<details><summary>Full summary</summary>{summary}</details>")
        # These classes keep Jupyter from reading the text between two dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _read_summary(self) -> str:
        if self._outcome.summary:
            with suppress(FileNotFoundError):
                return (self.folder / self._outcome.summary).read_text(encoding="utf-8")
        return ""

    def _recommendations(self) -> list[str]:
        paragraphs = self.summary.split("\n\n")
        return [text for text in paragraphs if text.startswith(RECOMMENDATION_START)]

    def _warning_lines(self) -> list[str]:
        return [f"Warning: {warning}" for warning in self._outcome.warnings]

    def _location(self) -> str:
        if self._outcome.report:
            return f"Report: {self.folder / self._outcome.report}"
        return f"Results: {self.folder / 'results'}"


def _read_leaderboard(file: Path) -> pd.DataFrame:
    return pd.read_csv(
        file,
        dtype=dict.fromkeys(NAME_COLUMNS, str),
        keep_default_na=False,
        na_values=[""],
    )


def _shown_columns(leaderboard: pd.DataFrame) -> pd.DataFrame:
    """Return the leaderboard's main columns as text for people to read."""
    # A name that is the same in every row would only take up space.
    names = [
        name for name in ("experiment", "dataset", "backbone") if leaderboard[name].nunique() > 1
    ]
    rows = []
    for row in leaderboard.to_dict("records"):
        cells = {name: row[name] for name in [*names, "method", "metric"]}
        cells["score"] = _format_score(row["metric"], row["score"])
        cells["worst domain"] = _format_score(row["metric"], row["worst_domain"])
        cells["recommended"] = "yes" if row["recommended"] is True else ""
        rows.append(cells)
    return pd.DataFrame(rows)


def _format_score(metric_name: str, score: float) -> str:
    if pd.isna(score):
        return "–"
    metric = METRICS[metric_name]
    if metric.is_in_label_units:
        metric = replace(metric, scale=abs(score) or 1.0)
    return metric.format_value(score)
