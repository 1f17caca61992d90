"""Tests of real runs that `dgflow.compare` and `dgflow.run` start."""

import logging
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dgflow
import helpers
from dgflow.api.arguments import CommandLine
from dgflow.api.comparison import Comparison
from dgflow.api.python.keywords import AS_KEYWORDS
from dgflow.api.python.messages import Outcome
from dgflow.api.python.updating import plan_comparison
from dgflow.api.snakemake_call import prepare_snakemake
from helpers import OWN_ESTIMATOR, amounts, blobs, config_for, experiment, file_states

pytestmark = pytest.mark.xdist_group("python")

ARGUMENTS = {"domain": "site", "label": "ill", "methods": "linear", "seeds": 1, "cores": 1}
# In a job, this leaves the job's process id in a file, and waits unless the file `go` exists.
WAITING_JOB = """
import os, time
from dgflow.core.progress import terminal
if terminal.job and not os.path.exists("go"):
    with open("pid", "w") as file:
        file.write(str(os.getpid()))
    time.sleep(600)
"""
FAILING_JOB = """
from dgflow.core.progress import terminal
if terminal.job:
    raise ValueError("the moon is wrong")
"""
CALLER = """
import signal, dgflow
# A shell makes its background jobs ignore SIGINT, and the tests may be one.
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    dgflow.run(targets="leaderboard", cores=1)
except KeyboardInterrupt:
    print("The caller goes on.")
"""


def patients():
    frame = amounts(width=2).rename(columns={"domain": "site", "label": "ill"})
    frame["ill"] = frame["ill"] > frame["ill"].median()
    frame["ward"] = pd.Categorical(np.arange(len(frame)) % 3)
    return frame


def process_state():
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTSTP)
    handlers = [signal.getsignal(number) for number in numbers]
    environment = {**os.environ, "PYTEST_CURRENT_TEST": ""}
    return Path.cwd(), environment, handlers, list(logging.root.handlers)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A comparison that a thread ran, and the caller's state before and after it."""
    folder = tmp_path_factory.mktemp("python") / "first"
    before = process_state()
    with ThreadPoolExecutor() as pool:
        result = pool.submit(dgflow.compare, patients(), folder=folder, **ARGUMENTS).result()
    return result, before, process_state()


@pytest.fixture
def copied(first, project):
    return shutil.copytree(first[0].folder, project / "copy")


@pytest.fixture
def plans(monkeypatch):
    """Makes `dgflow.compare` stop once it has planned, with no child process. Gives the plans."""
    made = []

    def plan_here(request, project, exchange, screen):
        with chdir(project):
            snakemake = prepare_snakemake(CommandLine([], []))
            path = Path(request.dataset)
            comparison = Comparison(path, request.settings, request.choices, snakemake, AS_KEYWORDS)
            made.append(plan_comparison(comparison, Path(request.frame_draft)))
        return Outcome()

    monkeypatch.setattr("dgflow.api.python.functions.run_in_child", plan_here)
    return made


def project_with_estimator(folder, code):
    np.savez(folder / "toy.npz", **blobs(sizes=(30, 30)))
    (folder / "own.py").write_text(code + OWN_ESTIMATOR)
    config = config_for("toy.npz", experiment("compare", methods=["Own"], trials=1))
    return config | {"algorithms": {"Own": {"path": "own.py"}}}


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    return False


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_result_has_the_leaderboard_the_model_and_the_report(first):
    result, state_before, state_after = first
    assert state_after == state_before
    stored = pd.read_csv(result.folder / "results/tables/leaderboard.csv")
    assert result.leaderboard["method"].tolist() == ["linear", "constant"]
    assert result.leaderboard["score"].tolist() == pytest.approx(stored["score"].tolist())
    frame = patients()
    assert result.model.classes_.dtype == bool
    assert np.mean(result.model.predict(frame) == frame["ill"]) > 0.7
    assert result.report.is_absolute() and result.report.is_file()
    assert "Use linear" in repr(result) and f"{stored['score'][0]:.1%}" in repr(result)


def test_the_same_frame_runs_nothing_and_the_command_agrees(copied, capfd):
    def states():
        # The cache of surveys notices that the project was copied.
        files = file_states(copied)
        return {file: files[file] for file in files if ".surveys" not in file.parts}

    before = states()
    dgflow.compare(patients(), folder="copy", quiet=True, **ARGUMENTS)
    assert capfd.readouterr() == ("", "")
    assert "Nothing to be done" in helpers.dgflow(copied, "run", "--cores", "1")
    assert states() == before


def test_a_changed_frame_is_run_and_the_earlier_results_are_kept(copied, capsys):
    model = "results/models/compare/data/recommended.npz"
    outcome = Outcome(report="results/report.html", summary="results/summary.txt", models=[model])
    old = dgflow.Result(copied, outcome)
    old_report = old.report.read_bytes()
    frame = patients()
    old_labels = old.model.predict(frame)

    flipped = frame.assign(ill=~frame["ill"])
    new = dgflow.compare(flipped, folder="copy", targets="models", **ARGUMENTS)
    assert np.mean(new.model.predict(frame) != old_labels) > 0.9
    assert (old.model.predict(frame) == old_labels).all()
    assert "The earlier results are in results/earlier/1" in capsys.readouterr().err
    earlier = copied / "results/earlier/1"
    assert (earlier / "report.html").read_bytes() == old_report
    assert pd.read_feather(earlier / "data.arrow")["ill"].equals(frame["ill"])
    with pytest.warns(UserWarning, match="replaced or removed"):
        assert old.report
    with pytest.raises(dgflow.DgflowError, match="made no leaderboard"):
        assert new.leaderboard


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"label": "ward"}, "whose label is 'ill', not 'ward'"),
        ({"methods": "liner", "ignore_columns": "f0"}, "`methods`: unknown method 'liner'"),
    ],
)
def test_a_refused_call_leaves_the_project_as_it_was(copied, plans, changes, message):
    def contents():
        return {file.name: file.read_bytes() for file in copied.iterdir() if file.is_file()}

    before = contents()
    with pytest.raises(dgflow.DgflowError, match=message):
        dgflow.compare(patients()[10:], folder=copied, **ARGUMENTS | changes)
    assert contents() == before


def test_a_call_compares_what_it_would_in_an_empty_folder(copied, plans):
    roles = {"domain": "site", "label": "ill"}
    for folder in (copied, "empty"):
        dgflow.compare(patients(), folder=folder, **roles)
    again, fresh = (plan.units[0].experiment for plan in plans)
    assert again == fresh and "boosting" in again.methods and len(again.seeds) > 1
    assert (copied / "config.yaml").read_text() == Path("empty/config.yaml").read_text()
    assert not (copied / "results/earlier").exists()


def test_the_results_of_a_config_from_elsewhere_are_kept(copied, plans):
    # `dgflow.run` leaves neither of these files if it is given the path of a config.
    for name in ("config.yaml", "data.arrow"):
        (copied / name).unlink()
    dgflow.compare(patients()[10:], folder=copied, **ARGUMENTS)
    kept = {file.name for file in (copied / "results/earlier/1").iterdir()}
    assert kept == {"report.html", "tables", "figures", "models"}


def test_settings_follow_the_call_until_the_config_is_edited(copied, plans):
    arguments = ARGUMENTS | {"folder": copied}
    config = copied / "config.yaml"
    dgflow.compare(patients(), ignore_columns="f1", **arguments)
    assert 'ignore_columns: ["f1"]' in config.read_text()
    assert "ignore_columns" not in (copied / "results/earlier/1/config.yaml").read_text()

    edited = config.read_text() + "# mine\n"
    config.write_text(edited)
    with pytest.raises(dgflow.DgflowError, match="these arguments differ"):
        dgflow.compare(patients(), ignore_columns="f0", **arguments)
    dgflow.compare(patients(), ignore_columns="f1", **arguments | {"seeds": 2})
    assert plans[-1].units[0].experiment.seeds == [0, 1]
    assert config.read_text() == edited


def test_a_missing_column_is_said_to_be_missing_from_the_frame(project):
    with pytest.raises(dgflow.DgflowError, match=r"^the data frame has no column 'ill'"):
        dgflow.compare(patients().drop(columns="ill"), **ARGUMENTS)
    assert not Path("data.arrow").exists() and not Path("config.yaml").exists()


def test_another_programs_config_is_named_and_left_alone(project):
    Path("config.yaml").write_text("database: mine\n")
    with pytest.raises(dgflow.DgflowError, match="database: unknown key") as caught:
        dgflow.compare(patients(), **ARGUMENTS)
    assert f"This call also reads {project / 'config.yaml'}." in str(caught.value)
    assert Path("config.yaml").read_text() == "database: mine\n"
    assert not Path("data.arrow").exists()


def test_a_users_file_is_not_replaced_by_a_frame(project, plans):
    patients().to_feather("data.arrow")
    with pytest.raises(dgflow.DgflowError, match="a file that dgflow did not write"):
        dgflow.compare(patients()[10:], **ARGUMENTS)
    assert len(pd.read_feather("data.arrow")) == len(patients())


def test_a_failed_job_gives_its_own_error_and_log(project):
    config = project_with_estimator(project, FAILING_JOB)
    with pytest.raises(dgflow.DgflowError, match="the moon is wrong") as caught:
        dgflow.run(config, folder="out", targets="leaderboard", cores=1, quiet=True)
    log = Path(str(caught.value).rpartition("The job's log is ")[2])
    assert "the moon is wrong" in log.read_text()
    assert str(caught.value).count(log.name) == 1
    assert "../toy.npz" in Path("out/config.yaml").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_job_outlives_a_stopped_caller(project, stop):
    helpers.write_config(project, project_with_estimator(project, WAITING_JOB))
    screen, terminal = pty.openpty()
    caller = subprocess.Popen(
        [sys.executable, "-c", CALLER],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        text=True,
    )
    try:
        shown = b""
        while b"Training Own" not in shown:
            shown += os.read(screen, 4096)
        assert b"Train and test" in shown
        wait_until(lambda: Path("pid").exists() and Path("pid").read_text())
        job = int(Path("pid").read_text())
        caller.send_signal(stop)
        printed, _ = caller.communicate(timeout=300)
    finally:
        caller.kill()
        os.close(terminal)
        os.close(screen)
    wait_until(lambda: not is_running(job))

    if stop == signal.SIGINT:
        assert printed == "The caller goes on.\n"
        Path("go").touch()
        assert "Own" in dgflow.run(targets="leaderboard", cores=1).leaderboard["method"].tolist()
