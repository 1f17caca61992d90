"""Keeps what is outdated from passing as current."""

import shutil
from contextlib import suppress
from pathlib import Path

from dgflow.core.files import write_text
from dgflow.jobs.freshness import Freshness
from dgflow.jobs.job import Job, Spec
from dgflow.pipeline.plan import Plan
from dgflow.studies.shared.jobs import WRITERS, ReportPartial, WriteReport

LEDGER = Path("results/.outputs")
PARTIAL = Path(ReportPartial.OUTPUTS[0])
FOLDERS = (Path("results/tables"), Path("results/figures"))


def outdated_documents(plan: Plan, freshness: Freshness) -> list[Path]:
    """Tables, figures and reports that are stale, or that only an earlier config made."""
    jobs = plan.jobs.of(WriteReport, *WRITERS.values())
    files = [Path(file) for job in jobs if freshness.is_outdated(job) for file in job.outputs]
    with suppress(OSError, UnicodeError):
        dropped = set(LEDGER.read_text(encoding="utf-8").split()).difference(plan.targets["all"])
        files += [file for file in map(Path, dropped) if file.parent in FOLDERS]
    return [file for file in files if file.exists()]


def tidy(plan: Plan, freshness: Freshness, partial_too: bool) -> None:
    for file in outdated_documents(plan, freshness):
        file.unlink(missing_ok=True)
    if partial_too:
        shutil.rmtree(PARTIAL, ignore_errors=True)
    with suppress(OSError):
        write_text(LEDGER, "\n".join(plan.files(*WRITERS.values())))


def outdated_exports(plan: Plan, freshness: Freshness) -> list[Job]:
    """Models and predictions, which may be in use and so are never removed."""
    jobs = (job for job in plan.jobs.of(Spec) if job.spec.KIND in ("model", "predictions"))
    return [job for job in jobs if freshness.is_outdated(job)]
