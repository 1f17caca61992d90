"""Reads the files in reproduction/, and prints tables and sentences as Markdown."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

REPRODUCTION = Path(__file__).parents[2] / "reproduction"

HYPHEN_BEFORE_A_NUMBER = re.compile(r"(?<![\w`])-(?=\d)")
STARTS_WITH_A_NUMBER = re.compile(r"\**[-+−]?\d(?!\d*\. )")  # "1. " starts an item of a list.


def read_result(name: str, **options: Any) -> pd.DataFrame:
    """Return a CSV file of reproduction/, given its path there without the suffix."""
    return pd.read_csv(REPRODUCTION / f"{name}.csv", **options)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. A column is aligned to the right if all its entries start with a number."""
    body = [[str(entry) for entry in row] for row in rows]
    rules = ["--:" if _is_numeric(column) else "---" for column in zip(*body, strict=True)]
    lines = [_format_row(header), "|" + "|".join(rules) + "|", *map(_format_row, body)]
    print_text("\n".join(lines))


def print_text(text: str) -> None:
    """Print Markdown with real minus signs. Blank lines set it apart from cog's comments."""
    print(f"\n{HYPHEN_BEFORE_A_NUMBER.sub('−', text)}\n")


def _is_numeric(column: Sequence[str]) -> bool:
    return all(STARTS_WITH_A_NUMBER.match(entry) for entry in column if entry)


def _format_row(entries: Sequence[str]) -> str:
    return "| " + " | ".join(entries) + " |"
