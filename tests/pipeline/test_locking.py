"""A project admits one run at a time, and none if it is read-only."""

import errno
import os
import shlex
import subprocess
import sys

import numpy as np
import pytest

from dgflow.core.errors import DgflowError
from dgflow.pipeline.locking import CLAIM_FOLDER, ProjectLock
from helpers import blobs, completed, config_for, dgflow, snakemake_command, write_config

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture(autouse=True)
def no_patience(monkeypatch):
    monkeypatch.setattr("dgflow.pipeline.locking.PATIENCE_SECONDS", 0)


def leave_claim(**changes):
    """Leave what a run does that dies together with its watchdog."""
    claim = ProjectLock("run").claim._replace(pid="1", **changes)
    CLAIM_FOLDER.mkdir(parents=True)
    claim.path.touch()
    return claim


@pytest.mark.parametrize("changes", [{}, {"boot_id": "before the power cut"}])
def test_a_dead_runs_claim_on_this_machine_is_removed(changes):
    leave_claim(**changes)
    lock = ProjectLock("run")
    lock.acquire()
    assert list(CLAIM_FOLDER.iterdir()) == [lock.claim.path]


def test_another_machines_claim_stands_until_it_is_unlocked(project):
    claim = leave_claim(host="login2", boot_id="other")
    with pytest.raises(DgflowError, match=r"process 1 on login2.*--unlock"):
        ProjectLock("run").acquire()
    assert list(CLAIM_FOLDER.iterdir()) == [claim.path]

    np.savez("toy.npz", **blobs())
    write_config(project, config_for("toy.npz"))
    dgflow(project, "run", "--unlock")
    ProjectLock("run").acquire()


def test_a_live_run_keeps_its_lock_even_without_its_claim():
    lock = ProjectLock("run")
    lock.acquire()
    lock.claim.path.unlink()
    with pytest.raises(DgflowError, match="another run is using this folder"):
        ProjectLock("run").acquire()


def test_a_file_system_without_locks_relies_on_the_claims(monkeypatch):
    def flock(*arguments):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr("fcntl.flock", flock)
    claim = leave_claim()
    with pytest.raises(DgflowError, match="may be using"):
        ProjectLock("run").acquire()
    claim.path.unlink()
    ProjectLock("run").acquire()


@pytest.fixture
def read_only(project):
    """Return a function that runs a command where the project is read-only, even for root."""
    if os.getuid() != 0:
        yield lambda command, **options: _run_without_permission(project, command, **options)
        return
    folder = shlex.quote(str(project))
    mount = f'mount --bind -o ro {folder} {folder} && cd {folder} && exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
        pytest.skip("root cannot mount a folder here")
    yield lambda command, **options: completed([*prefix, *command], project, **options)


def _run_without_permission(project, command, **options):
    project.chmod(0o555)
    try:
        return completed(command, project, **options)
    finally:
        project.chmod(0o755)


def test_a_read_only_project_is_named_and_can_still_be_planned(project, read_only):
    np.savez("toy.npz", **blobs())
    program = [sys.executable, "-m", "dgflow"]
    message = f"dgflow: cannot write to {project}, because it is read-only."
    for arguments in (["init"], ["compare", "toy.npz"]):
        assert read_only([*program, *arguments], succeeds=False).startswith(message)

    write_config(project, config_for("toy.npz"))
    printed = read_only([*program, "run"], succeeds=False)
    assert printed.startswith(message) and printed.count("\n") == 1
    printed = read_only(snakemake_command(), succeeds=False)
    assert message in printed and "Traceback" not in printed
    assert "fit_linear" in read_only([*program, "run", "--dry-run"])
