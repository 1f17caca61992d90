"""Find and remove outdated tables, figures and reports, so that nobody takes them as current."""

import shutil
from contextlib import suppress
from pathlib import Path

from dgflow.core.files import write_text
from dgflow.jobs.freshness import Freshness
from dgflow.jobs.job import Job, Spec
from dgflow.pipeline.plan import Plan
from dgflow.studies.shared.jobs import WRITERS, ReportPartial, WriteReport

PREVIOUS_OUTPUTS = Path("results/.outputs")
"""This file lists the tables and figures that the previous run planned."""
PARTIAL_REPORT = Path(ReportPartial.OUTPUTS[0])
DOCUMENT_FOLDERS = (Path("results/tables"), Path("results/figures"))


def outdated_documents(plan: Plan, freshness: Freshness) -> list[Path]:
    """Return the tables, figures and reports that are outdated or are no longer planned."""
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
    for file in outdated_documents(plan, freshness):
        file.unlink(missing_ok=True)
    with suppress(OSError):
        write_text(PREVIOUS_OUTPUTS, "\n".join(plan.files(*WRITERS.values())))


def remove_partial_report() -> None:
    """Delete the folder that `dgflow run partial` writes, if it exists."""
    shutil.rmtree(PARTIAL_REPORT, ignore_errors=True)


def outdated_exports(plan: Plan, freshness: Freshness) -> list[Job]:
    """Return the outdated models and predictions. They may be in use, so they are never removed."""
    exports = [job for job in plan.jobs.of(Spec) if job.spec.KIND in ("model", "predictions")]
    return [job for job in exports if freshness.is_outdated(job)]
