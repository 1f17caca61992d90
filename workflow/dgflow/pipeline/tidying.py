"""Find and remove outdated tables, figures and reports, so that nobody takes them as current."""

import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dgflow.core.files import write_text
from dgflow.inputs.jobs import ListDomains
from dgflow.inputs.survey import stored_rows_path
from dgflow.jobs.freshness import Freshness
from dgflow.jobs.integrity import RESULTS, forget_checksums, is_altered
from dgflow.jobs.job import Job, Spec
from dgflow.pipeline.plan import Plan
from dgflow.studies.shared.jobs import WRITERS, ReportPartial, WriteReport

PREVIOUS_OUTPUTS = Path("results/.outputs")
"""This file lists the tables and figures that the previous run planned."""
PARTIAL_REPORT = Path(ReportPartial.OUTPUTS[0])
DOCUMENT_FOLDERS = (Path("results/tables"), Path("results/figures"))
ALTERED_FOLDER = Path("results/altered")
EXPORT_KINDS = ("model", "predictions")


def outdated_documents(plan: Plan, freshness: Freshness) -> list[Path]:
    """Return the tables, figures and reports that are outdated, altered or no longer planned."""
    files = []
    for job in plan.jobs.of(WriteReport, *WRITERS.values()):
        if freshness.is_outdated(job):
            files += [Path(output) for output in job.outputs]

    with suppress(OSError, UnicodeError):
        previous = set(PREVIOUS_OUTPUTS.read_text(encoding="utf-8").split())
        for output in previous.difference(plan.targets["all"]):
            if Path(output).parent in DOCUMENT_FOLDERS:
                files.append(Path(output))
    return [file for file in files if file.exists()]


def remove_outdated_documents(plan: Plan, freshness: Freshness) -> None:
    """Delete the outdated documents, and note the planned ones for the next run."""
    _remove(outdated_documents(plan, freshness))
    with suppress(OSError):
        write_text(PREVIOUS_OUTPUTS, "\n".join(plan.files(*WRITERS.values())))


def remove_all_documents(plan: Plan) -> None:
    """Delete every table, figure and report of the plan, whatever its header says."""
    _remove([Path(file) for file in plan.files(WriteReport, *WRITERS.values())])
    remove_partial_report()


def remove_partial_report() -> None:
    """Delete the folder that `dgflow run partial` writes, if it exists."""
    shutil.rmtree(PARTIAL_REPORT, ignore_errors=True)


def remove_unneeded_rows(plan: Plan, freshness: Freshness) -> None:
    """Delete the rows that planning stored for manifests which turn out to be fresh."""
    for job in plan.jobs.of(ListDomains):
        if all(freshness.is_fresh(part) for part in job.parts):
            dataset = plan.runtime.datasets[job.names.dataset]
            with suppress(OSError):
                stored_rows_path(dataset.path, dataset.reading).unlink()


def outdated_exports(plan: Plan, freshness: Freshness) -> list[Job]:
    """Return the outdated models and predictions. They may be in use, so they are never removed."""
    exports = [job for job in plan.jobs.of(Spec) if job.spec.KIND in EXPORT_KINDS]
    return [job for job in exports if freshness.is_outdated(job)]


def set_aside_altered(files: Iterable[Path]) -> None:
    """Move those of the files that were damaged or edited by hand, so that no edit is lost."""
    for file in filter(is_altered, files):
        destination = _unused_path(ALTERED_FOLDER / file.relative_to(RESULTS))
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, destination)
        message = f"dgflow: {file} was damaged or edited, so it has been moved to {destination}."
        print(message, file=sys.stderr, flush=True)


def _remove(files: list[Path]) -> None:
    set_aside_altered(files)
    for file in files:
        file.unlink(missing_ok=True)
    forget_checksums(files)


def _unused_path(path: Path) -> Path:
    """Return the path, or else the first free one of `name.2.csv`, `name.3.csv` and so on."""
    candidate = path
    number = 1
    while candidate.exists():
        number += 1
        candidate = path.with_stem(f"{path.stem}.{number}")
    return candidate
