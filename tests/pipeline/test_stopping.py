"""However a run ends, its jobs end with it, and the next run gives the undisturbed result."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from signal import SIGHUP, SIGINT, SIGKILL, SIGTERM

import numpy as np
import psutil
import pytest

from helpers import (
    OWN_ESTIMATOR,
    blobs,
    config_for,
    dgflow,
    experiment,
    file_states,
    snakemake,
    snakemake_command,
    tables_in,
    write_config,
)

DEADLINE_SECONDS = 10
DGFLOW = [sys.executable, "-m", "dgflow"]
# While the file `hold` exists, the job starts a process of its own, and both refuse to end.
STUBBORN_JOB = """
import os, signal, subprocess
if os.path.exists("hold"):
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    subprocess.Popen(["sh", "-c", "touch began; while [ -e hold ]; do sleep 0.1; done"]).wait()
"""


def until(is_so, seconds=300):
    deadline = time.monotonic() + seconds
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def processes_in(folder):
    """Return the other processes that work in a folder, whoever their parent is by now."""
    return [
        process
        for process in psutil.process_iter(["cwd", "name", "status"])
        if process.info["cwd"] == str(folder) and process.pid != os.getpid()
    ]


def is_paused(name, folder):
    states = {(process.info["name"], process.info["status"]) for process in processes_in(folder)}
    return (name, psutil.STATUS_STOPPED) in states


@contextmanager
def started(command, folder):
    """Start a command as a terminal would, and leave none of its processes if a test fails."""

    def reset_signals():
        for number in (SIGINT, SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(
        command, cwd=folder, text=True, process_group=0, preexec_fn=reset_signals, **streams
    ) as run:
        try:
            yield run
        except BaseException:
            for process in processes_in(folder):
                with suppress(psutil.Error):
                    process.kill()
            raise


@pytest.fixture
def held(tmp_path):
    """A project in which the first run of the user's estimator waits until `hold` is removed."""
    np.savez(tmp_path / "toy.npz", **blobs())
    (tmp_path / "own.py").write_text(OWN_ESTIMATOR + STUBBORN_JOB)
    study = experiment("compare", methods=["constant", "Own"], held_out=["a"])
    config = config_for("toy.npz", study, algorithms={"Own": {"path": "own.py"}})
    write_config(tmp_path, config)
    (tmp_path / "hold").touch()
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("number", [SIGINT, SIGKILL])
def test_a_job_that_ignores_signals_ends_with_its_run(held, number):
    with started([*DGFLOW, "compare", "toy.npz"], held) as run:
        until((held / "began").exists)
        run.send_signal(number)
        until(lambda: not processes_in(held), DEADLINE_SECONDS)
        printed = run.stdout.read()
    assert not list((held / ".snakemake" / "locks").iterdir())
    if number == SIGKILL:
        return
    assert run.returncode == 128 + number
    assert printed.splitlines()[-1].startswith(f"dgflow: stopped by {number.name}.")
    assert "Error" not in printed and "killed" not in printed, printed


@pytest.mark.slow
def test_a_live_run_outlasts_nohup_a_pause_a_second_run_and_a_partial_report(held):
    with started(["nohup", *DGFLOW, "run", "--cores", "2", "compare_runs"], held) as run:
        until((held / "began").exists)
        until(lambda: list(held.glob("results/runs/**/constant.npz")))
        os.killpg(run.pid, SIGHUP)

        os.killpg(run.pid, signal.SIGTSTP)
        until(lambda: is_paused("sh", held))
        until(lambda: psutil.Process(run.pid).status() == psutil.STATUS_STOPPED)
        (held / "toy.npz").touch()  # Planning would now update its cache.
        before = file_states(held)
        message = dgflow(held, "run", succeeds=False)
        assert message.startswith(f"dgflow: another run is using this folder (process {run.pid} ")
        assert message.count("\n") == 1 and file_states(held) == before
        os.killpg(run.pid, signal.SIGCONT)

        # A table that is still being written has no header yet, and so looks outdated.
        unfinished = held / "results" / "tables" / "leaderboard.csv"
        unfinished.parent.mkdir(exist_ok=True)
        unfinished.touch()
        assert "Partial report" in dgflow(held, "run", "partial")
        assert unfinished.exists()
        assert "This was a dry-run" in snakemake(held, "--dry-run")
        assert len(list((held / ".snakemake" / "locks").iterdir())) == 1

        (held / "hold").unlink()
        assert run.wait(300) == 0, run.stdout.read()
    assert "compare_runs.csv" in tables_in(held)


@pytest.mark.slow
def test_a_run_that_is_stopped_at_many_moments_ends_with_the_right_tables(tmp_path):
    folder = tmp_path / "disturbed"
    folder.mkdir()
    np.savez(folder / "toy.npz", **blobs())
    write_config(folder, config_for("toy.npz", experiment("linear")))
    undisturbed = shutil.copytree(folder, tmp_path / "undisturbed")
    snakemake(undisturbed, "linear_runs")

    rng = random.Random(0)
    moments = [
        ("Building DAG", SIGTERM),
        ("Execute ", SIGINT),
        ("Finished job", SIGTERM),
        ("rule fit_linear", SIGHUP),
        ("rule write_listing", SIGKILL),
    ]
    for cue, number in moments:
        with started(snakemake_command("linear_runs"), folder) as run:
            assert any(cue in line for line in run.stdout), cue
            time.sleep(rng.uniform(0, 0.05))
            rng.choice([os.kill, os.killpg])(run.pid, number)
            # Every job holds the pipe open, so this waits for them too.
            printed, _ = run.communicate(timeout=DEADLINE_SECONDS)
        assert run.returncode in (128 + number, -SIGKILL) and "Traceback" not in printed, printed

    snakemake(folder, "linear_runs")
    assert tables_in(folder) == tables_in(undisturbed) != {}


def test_a_run_with_jobs_on_a_cluster_gets_to_cancel_them(tmp_path):
    cluster_run = """
import signal
from dgflow.pipeline import stopping
stopping.stop_on_signals()
with stopping.cleanup_on_stop():
    try:
        signal.raise_signal(signal.SIGTERM)
    except SystemExit:
        signal.raise_signal(signal.SIGINT)
        print("cancelled", flush=True)
print("went on", flush=True)
"""
    with started([sys.executable, "-c", cluster_run], tmp_path) as run:
        message, *rest = run.stdout.read().splitlines()
    assert message.startswith("dgflow: stopped by SIGTERM") and rest == ["cancelled"]
    assert run.returncode == 128 + SIGTERM


@pytest.mark.slow
def test_a_run_that_cannot_react_is_killed(tmp_path):
    stuck_run = """
import ctypes
from dgflow.pipeline import stopping
stopping.Watchdog([])
stopping.stop_on_signals()
ctypes.CDLL(None).system(b"echo; while kill -0 $PPID; do sleep 0.1; done 2> /dev/null")
"""
    with started([sys.executable, "-c", stuck_run], tmp_path) as run:
        run.stdout.readline()
        run.terminate()
        assert run.wait(DEADLINE_SECONDS) == -SIGKILL
