"""The dispatcher against a mock of SLURM. tests/system/test_slurm.py uses the real one."""

import itertools
import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dgflow.core.layout import PRESETS
from dgflow.jobs.job import Cost, Spec
from dgflow.pipeline.config import load_config
from dgflow.pipeline.scheduling import requested_mb, requested_minutes
from dgflow.pipeline.slurm.batches import Batch, Task, form_batches
from dgflow.pipeline.slurm.cluster import (
    Cluster,
    RefusedError,
    Status,
    SubmissionId,
    partition_limits,
)
from dgflow.pipeline.slurm.dispatcher import Dispatcher, Request
from dgflow.pipeline.slurm.sbatch import BATCH_SCRIPT
from dgflow.pipeline.slurm.tasks import expected_seconds
from helpers import plan_of

LONG = 1000
LATE = 10**6
POLICY = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"


class Site:
    """This plays both the cluster and the dispatcher's client, and records what it is told."""

    def __init__(self, folder, max_submissions=100):
        self.dispatcher = Dispatcher(self, self, folder, max_submissions)
        self.listed = {}
        self.batches = {}
        self.folders = {}
        self.refusal = None
        self.is_down = False
        self.succeeded, self.failed, self.cancelled, self.warnings = [], {}, [], []
        self._numbers = itertools.count(1)

    def start(self, *tasks):
        for member in tasks:
            self.dispatcher.add(member)
        self.dispatcher.submit(LATE)

    def step(self):
        self.dispatcher.poll()
        self.dispatcher.submit(LATE)

    def end(self, number, state, exit_statuses=(), reason=""):
        submission = SubmissionId(str(number))
        for index, status in enumerate(exit_statuses):
            (self.folders[submission] / f"{index}.status").write_text(f"{status}\n")
        self.listed[submission] = Status(state, reason)
        self.step()

    @property
    def submitted(self):
        return [[member.job for member in batch.tasks] for batch in self.batches.values()]

    def submit(self, command, cluster):
        if self.refusal:
            raise RefusedError(self.refusal)
        submission = SubmissionId(str(next(self._numbers)))
        self.listed[submission] = Status("RUNNING")
        self.folders[submission] = command
        return submission

    def statuses(self):
        return None if self.is_down else dict(self.listed)

    def cancel(self, submission):
        self.cancelled.append(submission.number)
        self.listed[submission] = Status("CANCELLED")

    def request(self, batch, folder):
        return Request(folder, "", batch.minutes(1440), batch.mem_mb)

    def on_submitted(self, batch, submission):
        self.batches[submission] = batch

    def on_success(self, task):
        self.succeeded.append(task.job)

    def on_failure(self, task, cause):
        self.failed[task.job] = cause

    def on_resubmit(self, task, cause):
        pass

    def on_completed(self, batch):
        pass

    def warn(self, message):
        self.warnings.append(message)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def task(name, seconds=1, placement="cpu", mem_mb=2000, minutes=20, **fields):
    return Task(name, "true", placement, mem_mb, minutes, seconds, **fields)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.floats(0.5, 300), st.sampled_from("ab"), st.integers(0, 3))))
def test_every_task_is_in_one_batch_and_no_batch_is_needlessly_short_or_long(drawn):
    tasks = [task(None, seconds, place, priority=rank) for seconds, place, rank in drawn]
    batches = form_batches(tasks)
    assert sorted(id(member) for batch in batches for member in batch.tasks) == sorted(
        map(id, tasks)
    )
    for batch in batches:
        assert len({member.placement for member in batch.tasks}) == 1
        if len(batch.tasks) > 1:
            assert batch.seconds < 360 and max(member.seconds for member in batch.tasks) < 120
    short = [batch.placement for batch in batches if batch.seconds < 120]
    assert len(short) == len(set(short))
    priorities = [batch.tasks[0].priority for batch in batches]
    assert priorities == sorted(priorities, reverse=True)


def test_a_batch_asks_for_its_largest_task_and_some_time_for_the_others():
    batch = Batch([task("a", 36), task("b", 50, mem_mb=5000, minutes=40), task("c", 24)])
    assert (batch.mem_mb, batch.minutes(1440), batch.minutes(42)) == (5000, 45, 42)
    assert batch.minutes(30) == 40  # Only the user can have set a limit above the cap.


def test_a_short_task_waits_for_company_only_while_other_work_is_under_way(site):
    site.dispatcher.add(task("alone"))
    site.dispatcher.submit(now=3)
    site.dispatcher.add(task("first", ready_time=10))
    site.dispatcher.submit(now=200)
    site.dispatcher.add(task("second", ready_time=200))
    site.dispatcher.add(task("long", LONG, ready_time=200))
    site.dispatcher.submit(now=200)
    assert site.submitted == [["alone"], ["long"]]
    site.dispatcher.submit(now=310)
    assert site.submitted[2:] == [["first", "second"]]


def test_the_profiles_jobs_limits_submissions(tmp_path):
    site = Site(tmp_path, max_submissions=2)
    site.start(*(task(name, LONG, priority=rank) for rank, name in enumerate("abc")))
    assert site.submitted == [["c"], ["b"]]
    site.end(1, "COMPLETED")
    assert (site.succeeded, site.submitted[2:]) == (["c"], [["a"]])


@pytest.mark.parametrize(
    ("state", "statuses", "succeeded", "failed", "again"),
    [
        ("FAILED", [0, 1, 0], "ac", "b", ""),
        ("OUT_OF_MEMORY", [137, 0, 0], "bc", "a", ""),
        ("PREEMPTED", [], "", "", "abc"),
        ("PREEMPTED", [0, 143], "a", "", "bc"),
        ("TIMEOUT", [0], "a", "", "bc"),
        ("TIMEOUT", [143], "", "a", "bc"),
        ("NODE_FAIL", [], "", "a", "bc"),
    ],
)
def test_each_task_of_a_batch_has_its_own_fate(site, state, statuses, succeeded, failed, again):
    site.start(*map(task, "abc"))
    site.end(1, state, statuses)
    assert "".join(site.succeeded) == succeeded and "".join(site.failed) == failed
    assert "".join(name for batch in site.submitted[1:] for name in batch) == again


def test_a_timed_out_task_goes_on_for_as_long_as_it_saves_progress(site, tmp_path):
    checkpoint = tmp_path / "trial0.resume"
    site.start(task("tune", LONG, progress_files=(checkpoint,)))
    for part in range(1, 6):
        checkpoint.write_text("step" * part)
        site.end(part, "TIMEOUT")
    assert (len(site.submitted), site.failed) == (6, {})
    site.end(6, "TIMEOUT")
    assert len(site.submitted) == 6 and "20-minute time limit" in site.failed["tune"]


def test_a_submission_that_squeue_has_forgotten_is_judged_by_its_files(site):
    site.start(task("done", LONG), task("lost", LONG))
    (site.folders[SubmissionId("1")] / "0.status").write_text("0\n")
    site.listed.clear()
    site.is_down = True
    for _ in range(10):
        site.step()
    site.is_down = False
    site.step()
    assert (site.succeeded, site.failed) == ([], {})
    site.step()
    site.step()
    assert site.succeeded == ["done"] and "no longer lists it" in site.failed["lost"]


@pytest.mark.parametrize(
    "refusal",
    [
        f"QOSMaxSubmitJobPerUserLimit {POLICY}",
        f"AssocGrpSubmitJobsLimit {POLICY}",
        "Batch job submission failed: Socket timed out on send/recv operation",
        "Batch job submission failed: Unable to contact slurm controller (connect failure)",
        "Batch job submission failed: Required partition not available (inactive or drain)",
    ],
)
def test_a_passing_refusal_is_waited_out(site, refusal):
    site.refusal = refusal
    site.start(task("a"))
    for _ in range(10):
        site.step()
    site.refusal = None
    site.step()
    assert (site.submitted, site.failed) == ([["a"]], {})


def test_a_refusal_in_a_sites_own_words_is_final_only_with_an_empty_queue(site):
    site.start(task("a", LONG))
    site.refusal = "You have enough jobs, dear user"
    site.start(task("b", LONG))
    site.step()
    assert site.failed == {} and site.refusal in site.warnings[0]
    site.end(1, "COMPLETED")
    assert site.refusal in site.failed["b"]


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        ("invalid partition specified: gpus", "invalid partition"),
        (f"QOSMaxWallDurationPerJobLimit {POLICY}", "`max_hours`"),
    ],
)
def test_a_lasting_refusal_fails_at_once(site, refusal, advice):
    site.start(task("a", LONG))
    site.refusal = refusal
    site.start(task("b", LONG))
    assert advice in site.failed["b"]


def test_a_submission_that_could_never_start_is_cancelled(site):
    site.start(task("a", LONG), task("b", LONG))
    site.end(1, "PENDING", reason="QOSMaxJobsPerUserLimit")
    site.end(2, "PENDING", reason="QOSMaxWallDurationPerJobLimit")
    assert site.cancelled == ["2"] and list(site.failed) == ["b"]


def test_a_submission_that_sbatch_never_confirmed_is_cancelled(site):
    site.start(task("a", LONG))
    site.listed[SubmissionId("77")] = Status("PENDING")
    site.step()
    assert site.cancelled == ["77"]


@pytest.fixture
def mock_command(tmp_path, monkeypatch):
    """Puts a shell script on the PATH under the name of one of SLURM's commands."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def write(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return write


def test_a_mistyped_cluster_hides_no_job_of_another(mock_command, tmp_path, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    fails_for_typo = 'case "$* $SQUEUE_PARTITION" in *typo*|*other*) exit 1;; esac; '
    mock_command("squeue", fails_for_typo + "echo 'CLUSTER: real'; echo '7|RUNNING|None'")
    mock_command("scancel", f'echo "$*" >>{tmp_path}/cancelled')
    cluster = Cluster("run")
    assert cluster.submit("echo '7;real'", "real") == SubmissionId("7", "real")
    with pytest.raises(RefusedError, match="No cluster"):
        cluster.submit("echo No cluster >&2; exit 1", "typo")
    assert cluster.statuses() == {SubmissionId("7", "real"): Status("RUNNING", "None")}
    mock_command("squeue", "exit 1")
    assert cluster.statuses() is None
    cluster.close()
    assert (
        f"--name run --user {os.getuid()} --clusters real" in (tmp_path / "cancelled").read_text()
    )


@pytest.mark.parametrize(
    ("script", "limits"),
    [
        ("echo '1-12:00:00|64000'; echo '1-12:00:00|256000'", (2160, 256_000)),
        ("echo '30:00|8000'", (30, 8000)),
        ("echo 'infinite|1'", (None, None)),
        ("exit 1", None),
    ],
)
def test_a_partitions_limits_are_read_from_sinfo(mock_command, script, limits):
    mock_command("sinfo", script)
    assert partition_limits(" -p gpu", "") == limits


def test_the_batch_script_goes_on_after_a_failure_and_repeats_no_finished_job(tmp_path):
    for index, ending in enumerate(["exit 3", "exec true", "test $DGFLOW_SAVE_SECONDS = 15"]):
        (tmp_path / f"{index}.sh").write_text(f"printf {index} >>ran; {ending}")
    for _ in range(2):
        process = subprocess.run(["bash", BATCH_SCRIPT, tmp_path, "3", "1", "15"], cwd=tmp_path)
    assert process.returncode == 1 and (tmp_path / "ran").read_text() == "0120"
    assert [(tmp_path / f"{n}.status").read_text() for n in range(3)] == ["3\n", "0\n", "0\n"]


@pytest.mark.parametrize(
    ("caps", "estimate_mb", "megabytes", "minutes"),
    [
        ({}, 26_000, [26_000, 52_000, 64_000], [500, 1000, 1440]),
        ({}, 90_000, [90_000, 90_000, 90_000], [500, 1000, 1440]),
        ({"max_memory_gb": 30, "max_hours": 4}, 26_000, [26_000, 30_000, 30_000], [240] * 3),
    ],
)
def test_retries_double_memory_and_time_up_to_the_caps(
    project, caps, estimate_mb, megabytes, minutes
):
    config = load_config(overrides=caps)
    cost = Cost(mem_mb=estimate_mb, minutes=3000, gpu_minutes=500)
    assert [requested_mb(cost, attempt, config) for attempt in (1, 2, 3)] == megabytes
    assert [requested_minutes(cost, attempt, config) for attempt in (1, 2, 3)] == minutes


def test_few_of_the_paper_presets_submissions_are_expected_to_take_under_a_minute(project):
    """This simulates the run less its long fine-tunes, with jobs taking their expected time."""
    experiments = load_config([PRESETS / "paper.yaml"]).experiments
    plan = plan_of({"experiments": [entry for entry in experiments if "finetune" not in entry]})
    parts = {part: job for job in plan.jobs.of(Spec) for part in job.parts}
    missing = {
        job: {parts.get(source, source) for source in job.upstream}
        for job in plan.jobs.of(Spec)
        if job not in parts
    }
    on_login_node = ("DownloadDataset", "FetchWeights", "IndexFeatures", "IndexRuns")
    site = Site(project)
    n_jobs = len(missing)
    end_times = {}
    now = 0
    while len(site.succeeded) < n_jobs:
        done = set(site.succeeded)
        for job in [job for job, sources in missing.items() if sources <= done]:
            del missing[job]
            if type(job.spec).__name__ in on_login_node:
                site.succeeded.append(job)
                continue
            on_gpu = job.cost.gpu_minutes is not None
            placement = (on_gpu, bool(job.inputs.get("weights")))
            seconds = expected_seconds(job.cost, on_gpu)
            site.dispatcher.add(task(job, seconds, placement, ready_time=now))
        site.dispatcher.submit(now)

        now += 40
        ended = []
        for submission in site.listed:
            if end_times.setdefault(submission, now + site.batches[submission].seconds) <= now:
                ended.append(submission)
        site.listed |= dict.fromkeys(ended, Status("COMPLETED"))
        site.dispatcher.poll()
        for submission in ended:
            del site.listed[submission]

    seconds = [batch.seconds for batch in site.batches.values()]
    short_jobs = [
        member for batch in site.batches.values() for member in batch.tasks if member.seconds < 60
    ]
    assert len(short_jobs) > 1000
    assert sum(duration < 60 for duration in seconds) <= 5
