"""Read the labels, domains and groups of new examples from a table's columns, or from a list."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from dgflow.core.errors import DgflowError
from dgflow.data.example import Reading
from dgflow.data.parsing.cells import cell_text, parse_number
from dgflow.data.readers.prediction.matching import MatchedTable
from dgflow.data.readers.tables.features import decimal_marks_of
from dgflow.data.readers.tables.row_periods import PeriodCutter
from dgflow.data.readers.tables.row_selection import map_names
from dgflow.data.readers.tables.table import ExampleTable
from dgflow.data.rows import Names

ROLES = ("label", "domain", "group")


def roles_in_columns(
    matched: MatchedTable, has_numeric_label: bool, period: str | None
) -> dict[str, Names]:
    """Return each row's text for those of the `ROLES` that the table has a column for.

    A numeric label is given a decimal point, and with a `period` the domains are cut from dates.
    """
    table = matched.table
    roles = [role for role in ROLES if role in table.role_columns]
    # A feature that happens to be named "label" holds no labels.
    if table.role_columns.get("label") in (*matched.feature_columns, *matched.text_columns):
        roles.remove("label")

    parts = {role: [np.empty(0, object)] for role in roles}
    for block in table.file.blocks():
        for role in roles:
            parts[role].append(table.role_texts(block, role))
    texts = {role: np.concatenate(parts[role]) for role in roles}

    if has_numeric_label and "label" in texts:
        columns = [table.role_columns["label"], *matched.feature_columns]
        marks = decimal_marks_of(table, columns, obey_setting=False)
        texts["label"] = map_names(partial(_with_decimal_point, marks), texts["label"])
    if period and "domain" in texts:
        texts["domain"] = _to_periods(texts["domain"], table, period)
    return texts


def labels_as_text(y: Any, n_examples: int) -> Names:
    """Return labels that were given beside the examples as text, with "" for a missing one."""
    import pandas as pd

    values = list(y) if isinstance(y, Iterator) else y
    labels = np.asarray(values, object)
    if labels.size != n_examples or max(labels.shape, default=1) != n_examples:
        advice = (" To name the label column, use `label=`.") if isinstance(y, str) else ""
        raise DgflowError(
            f"`y` must have one label for each of the {n_examples:,} examples, but it has the "
            f"shape {labels.shape}.{advice}"
        )
    texts = []
    for label in labels.ravel():
        written = label.decode(errors="backslashreplace") if isinstance(label, bytes) else label
        texts.append("" if pd.isna(written) else cell_text(written))
    return np.array(texts, object)


def _with_decimal_point(decimal_marks: str, text: str) -> str:
    """Return a number as Python writes it, and any other text as it is."""
    number = parse_number(text, decimal_marks)
    return text if np.isnan(number) else repr(number)


def _to_periods(dates: Names, table: ExampleTable, period: str) -> Names:
    """Return the period of each date, or the texts as they are if their order is ambiguous."""
    try:
        return PeriodCutter(table, Reading(period=period)).cut(dates, locate=str)
    except DgflowError:
        return dates
