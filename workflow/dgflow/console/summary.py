"""Print how a dataset was read: its size, a table of its columns, and its class counts."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from statistics import fmean

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dgflow.core.names import format_count, terminal_safe
from dgflow.data.column_summary import N_EXAMPLES, ColumnSummary
from dgflow.data.survey import Survey
from dgflow.evaluation.metrics import METRICS

# A series such as f0, f1, f2 is shown as one row if it has at least this many columns.
MIN_SERIES_LENGTH = 8
# If more rows than this are left, only the first few columns of each role and type are shown.
MAX_COLUMNS_SHOWN = 80
FIRST_COLUMNS_SHOWN = 8
MAX_COUNT_ROWS = 50
MAX_COUNT_COLUMNS = 8
# The rows of a longer table of counts are cut down to this many of the largest and the smallest.
EXTREME_ROWS_SHOWN = 8
MAX_NAME_WIDTH = 36
MAX_EXAMPLE_WIDTH = 20
# This is wide enough for any table, so that rich never wraps a cell.
CONSOLE_WIDTH = 1000

Counts = dict[str, Counter[str]]
"""The number of examples, keyed by the name of a row and then by that of a column."""


def print_summary(survey: Survey) -> None:
    """Print the size of a dataset, how its columns were read, and its class counts."""
    content = _describe_content(survey)
    n_examples = sum(domain.size for domain in survey.domains.values())
    is_regression = survey.task == "regression"
    labels = "a numeric label (regression)" if is_regression else f"{len(survey.classes):,} classes"
    print(f"{n_examples:,} examples ({content}), {len(survey.domains):,} domains, {labels}")
    if survey.column_summaries:
        _print_columns(survey)
    if is_regression:
        _print_label_ranges(survey)
    elif survey.domains:
        _print_class_counts(survey)


def _describe_content(survey: Survey) -> str:
    """Return a phrase for what each example is, such as "images" or "13 features"."""
    n_features = survey.width or len(survey.feature_names)
    if survey.has_text:
        return f"text and {format_count(n_features, 'feature')}" if n_features else "text"
    is_table = bool(n_features or survey.column_summaries)
    has_images = bool(survey.image_sizes) or not is_table
    return "images" if has_images else f"{n_features:,} features"


def _print_columns(survey: Survey) -> None:
    """Print each column's role, type, share of missing values and example values."""
    columns = _fold_series(survey.column_summaries)
    if len(columns) > MAX_COLUMNS_SHOWN:
        columns = _first_of_each_kind(survey.column_summaries)

    values_by_role = {"domain": list(survey.domains), "label": survey.classes}
    rows = [["column", "role", "type", "missing", "examples"]]
    for column in columns:
        values = values_by_role.get(column.role, column.examples)[:N_EXAMPLES]
        examples = ", ".join(_shorten(value, MAX_EXAMPLE_WIDTH) for value in values)
        name = _shorten(column.name, MAX_NAME_WIDTH) or "(unnamed)"
        rows.append([name, column.role, column.type, _percent(column.missing_share), examples])
    _print_table(rows, right_aligned=[3])


def _fold_series(columns: list[ColumnSummary]) -> list[ColumnSummary]:
    """Replace each long run of like columns, whose names differ only in numbers, with one."""

    def series_key(column: ColumnSummary) -> tuple[str, str, str]:
        return re.sub(r"\d+", "", column.name), column.role, column.type

    folded = []
    for _, run in groupby(columns, series_key):
        series = list(run)
        if len(series) < MIN_SERIES_LENGTH:
            folded += series
        else:
            folded.append(_merge(series, f"{series[0].name} … {series[-1].name} ({len(series):,})"))
    return folded


def _first_of_each_kind(columns: list[ColumnSummary]) -> list[ColumnSummary]:
    """Return the first few columns of each role and type, and one summary of its other columns."""
    columns_by_kind = defaultdict(list)
    for column in columns:
        columns_by_kind[column.role, column.type].append(column)

    shown = []
    for alike in columns_by_kind.values():
        shown += alike[:FIRST_COLUMNS_SHOWN]
        if others := alike[FIRST_COLUMNS_SHOWN:]:
            shown.append(_merge(others, f"… and {len(others):,} more"))
    return shown


def _merge(columns: list[ColumnSummary], name: str) -> ColumnSummary:
    """Return one summary of like columns, with their mean share missing and the first's values."""
    shares = [column.missing_share for column in columns if column.missing_share is not None]
    return replace(columns[0], name=name, missing_share=fmean(shares) if shares else None)


def _percent(share: float | None) -> str:
    """Return a share in whole percent, which says 0% only for none and 100% only for all."""
    if share is None:
        return ""
    if 0 < share < 0.01:
        return "<1%"
    if 0.99 < share < 1:
        return ">99%"
    return f"{share:.0%}"


def _print_label_ranges(survey: Survey) -> None:
    """Print each domain's number of examples, and its lowest, mean and highest label."""
    extremes = np.array([domain.label_range for domain in survey.domains.values()]).ravel()
    decimals = METRICS["mae"].scaled_to(extremes).decimals
    rows = [["", "examples", "lowest", "mean", "highest"]]
    for name, domain in list(survey.domains.items())[:MAX_COUNT_ROWS]:
        values = [f"{value:,.{decimals}f}" for value in domain.label_range]
        rows.append([_shorten(name, MAX_NAME_WIDTH), f"{domain.size:,}", *values])
    if (n_others := len(survey.domains) - MAX_COUNT_ROWS) > 0:
        rows.append([f"({n_others:,} more domains)"])
    _print_table(rows, right_aligned=range(1, len(rows[0])))


def _print_class_counts(survey: Survey) -> None:
    """Print the number of examples by class and domain, with the longer list down the side."""
    by_domain = {name: Counter(domain.counts) for name, domain in survey.domains.items()}
    by_class: Counts = {label: Counter() for label in survey.classes}
    for domain, counts in by_domain.items():
        for label, count in counts.items():
            by_class[label][domain] = count

    if len(by_domain) <= max(MAX_COUNT_COLUMNS, len(by_class)):
        _print_counts(by_class, by_domain, "classes", "domains")
    else:
        _print_counts(by_domain, by_class, "domains", "classes")


def _print_counts(by_row: Counts, by_column: Counts, row_noun: str, column_noun: str) -> None:
    """Print a table of counts with totals. Rows and columns that do not fit are added together."""
    largest_columns = _largest_first(by_column)[:MAX_COUNT_COLUMNS]
    columns = [name for name in by_column if name in largest_columns]
    n_other_columns = len(by_column) - len(columns)

    def table_row(title: str, names: Sequence[str]) -> list[str]:
        counts = [sum(by_row[name][column] for name in names) for column in columns]
        if n_other_columns:
            counts.append(sum(by_row[name].total() for name in names) - sum(counts))
        return [_shorten(title, MAX_NAME_WIDTH), *(f"{count:,}" for count in counts)]

    header = ["", *(_shorten(name, MAX_EXAMPLE_WIDTH) for name in columns)]
    if n_other_columns:
        header.append(f"({n_other_columns:,} more {column_noun})")
    rows = [header]
    if len(by_row) <= MAX_COUNT_ROWS:
        rows += [table_row(name, [name]) for name in by_row]
    else:
        names = _largest_first(by_row)
        middle = names[EXTREME_ROWS_SHOWN:-EXTREME_ROWS_SHOWN]
        rows += [table_row(name, [name]) for name in names[:EXTREME_ROWS_SHOWN]]
        rows.append(table_row(f"({len(middle):,} more {row_noun})", middle))
        rows += [table_row(name, [name]) for name in names[-EXTREME_ROWS_SHOWN:]]
    rows.append(table_row("(all)", list(by_row)))
    _print_table(rows, right_aligned=range(1, len(header)))


def _largest_first(counts: Counts) -> list[str]:
    return sorted(counts, key=lambda name: counts[name].total(), reverse=True)


def _shorten(text: str, width: int) -> str:
    """Return a user's text on one line that is at most this wide in a terminal."""
    shortened = Text(terminal_safe(text))
    shortened.truncate(width, overflow="ellipsis")
    return shortened.plain


def _print_table(rows: list[list[str]], right_aligned: Sequence[int]) -> None:
    """Print an empty line, and then the rows with their cells lined up."""
    table = Table.grid(padding=(0, 2))
    for index in range(len(rows[0])):
        table.add_column(justify="right" if index in right_aligned else "left")
    for row in rows:
        # Unlike a string, `Text` is never read as markup.
        table.add_row(*map(Text, row))
    output = io.StringIO()
    Console(file=output, width=CONSOLE_WIDTH, color_system=None).print(table)
    print("", *(line.rstrip() for line in output.getvalue().splitlines()), sep="\n")
