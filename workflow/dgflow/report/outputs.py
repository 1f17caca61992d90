"""Builds a table or listing by its module's name, and writes it."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dgflow.core.files import write_text
from dgflow.core.names import spreadsheet_safe
from dgflow.report.results import Results
from dgflow.report.table import Table

Output = Mapping[str, Any]
"""An output's `kind`, `name` and `module`, and the `cells` that it shows."""


def module_of(output: Output) -> Any:
    return importlib.import_module(f"dgflow.report.{output['kind']}s.{output['module']}")


def build_table(output: Output, results: Results) -> Table:
    table: Table = module_of(output).build(results)
    return replace(table, shows_n=results.partial)


def write_table(output: Output, results: Results, paths: Sequence[Path]) -> None:
    table = build_table(output, results)
    # A file stands alone, so it repeats the notes that the report gives once.
    table = replace(table, notes=[*table.notes, *results.notes()])
    renderers = {".csv": table.csv, ".md": table.markdown, ".tex": table.latex}
    for path in paths:
        write_text(path, renderers[path.suffix]())


def write_listing(output: Output, results: Results, path: Path) -> None:
    frame = module_of(output).build(results)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(lambda v: spreadsheet_safe(v) if isinstance(v, str) else v)
    if results.partial:
        frame["partial"] = True
    write_text(path, frame.to_csv(index=False, lineterminator="\n"))
