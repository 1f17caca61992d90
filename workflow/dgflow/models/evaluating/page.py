"""Shows an evaluation's findings, as one HTML page and as text for a terminal."""

import os
from itertools import count
from pathlib import Path

from dgflow import __version__
from dgflow.core.errors import DgflowError
from dgflow.core.files import write_text
from dgflow.core.names import join_names, terminal_safe
from dgflow.data.readers.walking import is_file, printable
from dgflow.models.evaluating.findings import Findings
from dgflow.models.record import SavedModel
from dgflow.report.page import render_page

SIGNATURE = b'<meta name="generator" content="dgflow evaluate">'
"""This line near the start of a file shows that it is such a page, and may be replaced."""
SIGNATURE_WITHIN_BYTES = 200


def choose_path(page: bool | str | os.PathLike[str] | None) -> Path | None:
    """Return where to write the page, which is never over a file of another kind.

    True stands for `evaluation.html` in the current folder, and False or None for no page.
    """
    if page is True:
        names = (f"evaluation-{number}.html" for number in count(2))
        path = Path("evaluation.html")
        while not _may_write(path):
            path = Path(next(names))
        return path
    if not page:
        return None
    path = Path(page).expanduser()
    if not _may_write(path):
        raise DgflowError(
            f"{path} already exists and is not an evaluation page, so dgflow will not overwrite "
            "it. Choose another name."
        )
    return path


def _may_write(path: Path) -> bool:
    if not os.path.lexists(path):
        return True
    if not (is_file(path) and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return SIGNATURE in file.read(SIGNATURE_WITHIN_BYTES)


def write_page(path: Path, findings: Findings, saved: SavedModel, source: str) -> None:
    """Write the page about a model on the input that `source` names."""
    html = render_page(
        "evaluation.html.jinja",
        findings=findings,
        model=f"{saved.method} on {join_names(saved.backbone_names)}",
        model_path=printable(str(saved.path)),
        source=printable(source),
        version=__version__,
    )
    write_text(path, printable(html))


def format_summary(findings: Findings, page: Path | None) -> str:
    """Return the findings in a few lines, with the first of their tables."""
    lines = list(findings.sentences)
    if findings.tables:
        lines += ["", *findings.tables[0].plain().splitlines()]
    remarks = findings.notes + [f"Warning: {warning}" for warning in findings.warnings]
    if page:
        remarks.append(f"Full results: {page}")
    if remarks:
        lines += ["", *remarks]
    # Names come from the user's files, and must not control the terminal.
    return "\n".join(map(terminal_safe, lines))
