"""Writes the tables, figures and report of the runs that have finished."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.core.files import write_text
from dgflow.core.progress import terminal
from dgflow.report.outputs import write_listing, write_table
from dgflow.report.page import render_page
from dgflow.report.results import Results, Stored
from dgflow.report.style import write_figure
from dgflow.stages.task import Task


def run(task: Task) -> None:
    wanted, folder = task.settings["wanted"], task.output
    finished = [Path(name) for name, key in wanted.items() if _is_current(Path(name), key)]
    results = replace(Results.read(task.settings, finished), partial=True)
    results = results.only([list(cell.names.values()) for cell in results.cells])
    if not results.cells:
        raise DgflowError("no run of this config has finished yet.")
    outputs = [output for output in task.settings["outputs"] if results.only(output["cells"]).cells]
    for output in outputs:
        own, name = results.only(output["cells"]), output["name"]
        if output["kind"] == "listing":
            write_listing(output, own, folder / "tables" / f"{name}.csv")
        elif output["kind"] == "table":
            write_table(
                output, own, [folder / "tables" / f"{name}.{kind}" for kind in ("csv", "md", "tex")]
            )
        else:
            write_figure(
                output, own, [folder / "figures" / f"{name}.{kind}" for kind in ("pdf", "png")]
            )
    write_text(folder / "report.html", render_page(results, outputs, folder / "figures"))
    terminal.write(
        f"Partial report, from {len(finished)} of {len(wanted)} files: {folder / 'report.html'}"
    )


def _is_current(path: Path, key: str) -> bool:
    """A file left by other settings, code or data has another key."""
    with suppress(DgflowError):
        return bool(Stored.open(path).header["key"] == key)
    return False
