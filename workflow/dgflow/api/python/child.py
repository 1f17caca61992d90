"""The process that carries out a call from Python, with the project as its current folder."""

import io
import json
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import ExitStack, redirect_stdout, suppress
from dataclasses import asdict
from pathlib import Path

import yaml

from dgflow.api.arguments import CommandLine, Option
from dgflow.api.comparison import Comparison
from dgflow.api.comparison_config import has_path
from dgflow.api.project import CONFIG_FILE
from dgflow.api.python import updating
from dgflow.api.python.keywords import AS_KEYWORDS
from dgflow.api.python.messages import OUTCOME_FILE, REQUEST_FILE, STATUS_PREFIX, Outcome, Request
from dgflow.api.snakemake_call import SnakemakeCall, prepare_snakemake
from dgflow.console.run_status import RunStatus
from dgflow.core.errors import DgflowError, describe_os_error, suggest
from dgflow.core.files import require_writable, write_text
from dgflow.core.progress import BARS_VARIABLE, STDERR_DESCRIPTOR
from dgflow.jobs.freshness import Freshness
from dgflow.jobs.job import Job
from dgflow.pipeline import stopping
from dgflow.pipeline.failures import failures
from dgflow.pipeline.forecast import forecast
from dgflow.pipeline.locking import ProjectLock
from dgflow.pipeline.plan import Plan, build_plan
from dgflow.studies.compare.jobs import ExportRecommended
from dgflow.studies.shared.jobs import WriteReport

LEADERBOARD = "results/tables/leaderboard.csv"
SECONDS_BETWEEN_STATUSES = 0.5


def main(exchange_folder: str, parent_pid: int) -> None:
    """Carry out the request in a folder, and write the outcome beside it."""
    # The parent stops this process with SIGTERM, even if it blocks or ignores that signal itself.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    stopping.stop_on_signals()
    for stream in (sys.stdout, sys.stderr):
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)
    threading.Thread(target=_report_to_parent, args=[parent_pid], daemon=True).start()

    exchange = Path(exchange_folder)
    request = Request(**json.loads((exchange / REQUEST_FILE).read_text(encoding="utf-8")))
    try:
        outcome = _carry_out(request, exchange)
    except DgflowError as error:
        outcome = Outcome(error=_describe_error(error, request))
    except OSError as error:
        outcome = Outcome(error=describe_os_error(error))
    except Exception:
        outcome = Outcome(error=f"the run failed unexpectedly.\n{traceback.format_exc()}")
    _send_status()
    write_text(exchange / OUTCOME_FILE, json.dumps(asdict(outcome)))


def _describe_error(error: DgflowError, request: Request) -> str:
    """Return an error's message for a caller who may not know of the project's files."""
    message = str(error)
    if request.frame_draft and message.startswith(f"{request.dataset} "):
        return f"the data frame{message.removeprefix(str(request.dataset))}"
    if message.startswith("config: ") and updating.has_users_config():
        return (
            f"{message}\n"
            f"This call also reads {CONFIG_FILE.absolute()}. If that config belongs to another "
            "project, pass another `folder`."
        )
    return message


def _report_to_parent(parent_pid: int) -> None:
    """Send the run's status for as long as the parent lives, and then stop the run."""
    while os.getppid() == parent_pid:
        _send_status()
        time.sleep(SECONDS_BETWEEN_STATUSES)
    os.kill(os.getpid(), signal.SIGTERM)


def _send_status() -> None:
    status = RunStatus.of(forecast, time.monotonic())
    with suppress(OSError):  # The parent may just have died.
        os.write(STDERR_DESCRIPTOR, f"{STATUS_PREFIX}{json.dumps(status)}\n".encode())


def _carry_out(request: Request, exchange: Path) -> Outcome:
    """Plan and run a request, and return what it has made."""
    snakemake = _prepare_snakemake(request)
    with ExitStack() as cleanup:
        # A signal in this block first unwinds it, which undoes any changes to the project.
        with stopping.cleanup_on_stop(), ExitStack() as preparation:
            if request.dataset or request.saves_config:
                _lock_project(snakemake, preparation)
            if request.dataset:
                plan = _prepare_comparison(request, snakemake, preparation)
            else:
                plan = _prepare_config(request, snakemake, exchange)
            _check_targets(request.targets, plan)
            cleanup.push(preparation.pop_all())

        if request.wants_bars and snakemake.is_local:
            os.environ[BARS_VARIABLE] = "1"
        # Only the summary goes to standard output, and the parent decides whether to show that.
        with redirect_stdout(io.StringIO()):
            status = snakemake.execute()
    if status != 0:
        raise DgflowError(failures.describe())
    return _list_results(plan, request.dataset)


def _prepare_snakemake(request: Request) -> SnakemakeCall:
    # The failures and the progress are known only through dgflow's logger.
    options = [Option("--logger", ["dgflow"])]
    if request.cores:
        options.append(Option("--cores", [str(request.cores)]))
    if request.profile:
        options.append(Option("--profile", [request.profile]))
    try:
        return prepare_snakemake(CommandLine(request.targets, options))
    except SystemExit:  # Snakemake exits if it cannot find a profile, or cannot use one.
        raise DgflowError(
            f"`profile`: Snakemake cannot use '{request.profile}'. Pass 'slurm', or a folder that "
            "holds a profile's config.yaml."
        ) from None


def _check_targets(targets: list[str], plan: Plan) -> None:
    """Refuse a target that is neither a name in the plan nor the path of a file."""
    names = [*plan.targets, "partial"]
    for target in targets:
        if target not in names and "/" not in target:
            raise DgflowError(f"`targets`: unknown target '{target}'. {suggest(target, names)}")


def _lock_project(snakemake: SnakemakeCall, cleanup: ExitStack) -> None:
    """Take the project's lock earlier than a run would, so that no other run's files change."""
    require_writable(Path())
    lock = ProjectLock("run")
    lock.acquire()
    cleanup.callback(lock.claim.path.unlink, missing_ok=True)
    snakemake.settings.nolock = True


def _prepare_comparison(request: Request, snakemake: SnakemakeCall, cleanup: ExitStack) -> Plan:
    assert request.dataset
    path = Path(request.dataset)
    comparison = Comparison(path, request.settings, request.choices, snakemake, AS_KEYWORDS)
    frame_draft = Path(request.frame_draft) if request.frame_draft else None
    plan = updating.plan_comparison(comparison, frame_draft)
    cleanup.enter_context(comparison.ready_to_run(plan))
    return plan


def _prepare_config(request: Request, snakemake: SnakemakeCall, exchange: Path) -> Plan:
    if request.config is not None:
        text = yaml.safe_dump(request.config, sort_keys=False, allow_unicode=True)
        if request.saves_config and updating.may_save_config():
            return updating.plan_and_save_config(text, snakemake)
        if CONFIG_FILE.exists():
            print(f"Using `config` on top of {CONFIG_FILE}, for this run only.")
        file = exchange / CONFIG_FILE
        write_text(file, text)
        snakemake.settings.configfile = [*(snakemake.settings.configfile or []), file]
    return build_plan(snakemake.load_config())


def _list_results(plan: Plan, dataset_path: str | None) -> Outcome:
    """Return the results that are up to date. Given a dataset, others' models are left out."""
    freshness = Freshness()

    def is_made(job: Job | None) -> bool:
        return job is not None and freshness.is_fresh(job)

    outcome = Outcome()
    jobs = plan.jobs.by_output
    if is_made(jobs.get(WriteReport.OUTPUTS[0])):
        outcome.report, outcome.summary = WriteReport.OUTPUTS
    if is_made(jobs.get(LEADERBOARD)):
        outcome.leaderboard = LEADERBOARD

    models = plan.jobs.of(ExportRecommended) or [jobs[file] for file in plan.targets["models"]]
    for job in models:
        entry = plan.config.datasets[job.names.dataset]
        if is_made(job) and (dataset_path is None or has_path(entry, Path(dataset_path))):
            outcome.models.append(job.output)
    for dataset, warnings in plan.data_warnings.items():
        outcome.warnings += [f"dataset '{dataset}': {warning}" for warning in warnings]
    outcome.warnings += dict.fromkeys(warning for unit in plan.units for warning in unit.warnings)
    return outcome
