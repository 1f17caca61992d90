"""Summarise a dataset's free texts, and report those that are empty."""

from collections import Counter
from dataclasses import replace

from dgflow.data.column_summary import N_EXAMPLES, ColumnSummary
from dgflow.data.example import Reading
from dgflow.data.messages import list_setting
from dgflow.data.rows import Rows


class TextChecks:
    """Checks on the texts of a dataset, which see its rows one batch at a time."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._sizes: Counter[str] = Counter()
        self._n_empty: Counter[str] = Counter()
        self._first_empty_id = ""
        self._examples: list[str] = []

    def add(self, rows: Rows) -> None:
        """Add a batch of rows. One that has no text column is passed over."""
        if rows.texts is None:
            return
        is_empty = rows.texts == ""
        self._sizes.update(rows.domain)
        self._n_empty.update(rows.domain[is_empty])
        if is_empty.any() and not self._first_empty_id:
            self._first_empty_id = rows.id[is_empty][0]
        for text in rows.texts[~is_empty][: N_EXAMPLES - len(self._examples)]:
            self._examples.append(" ".join(text.split()))

    def complete_summaries(self, summaries: list[ColumnSummary]) -> list[ColumnSummary]:
        """Return the columns' summaries, with the joined text described at its first column."""
        names = self._reading.text_columns
        completed = []
        for summary in summaries:
            if summary.name in names:
                summary = replace(summary, type="free text")
            if self._sizes and summary.name == names[0]:
                missing_share = self._n_empty.total() / self._sizes.total()
                summary = replace(summary, missing_share=missing_share, examples=self._examples)
            completed.append(summary)
        return completed

    def report(self) -> None:
        """Record the messages on empty texts, and on columns that are joined."""
        reading = self._reading
        if len(reading.text_columns) > 1:
            names = ", then ".join(f"'{name}'" for name in reading.text_columns)
            remedy = "To leave one of them out, list it in `ignore_columns`."
            reading.notes.add(f"each example's text is joined from {names}", remedy)

        # Beside other features, an empty text is an ordinary missing value.
        if not self._n_empty or reading.feature_names:
            return
        reading.warnings.add(
            f"the text is empty in {self._n_empty.total():,} of {self._sizes.total():,} examples, "
            f"such as {self._first_empty_id}. They are kept, but a model can only guess their "
            "labels"
        )
        for domain, n_empty in self._n_empty.items():
            if n_empty == self._sizes[domain]:
                to_ignore = list_setting("ignore_domains", reading.ignore_domains, [domain])
                message = f"every text in the domain '{domain}' is empty"
                reading.problems.add(message, f"Fill in the texts, or set {to_ignore}.")
