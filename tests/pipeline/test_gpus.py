"""Sharing out cards, with a stand-in for nvidia-smi."""

import fcntl
import os
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest

from dgflow.core.gpus import lease_card, visible_cards
from helpers import (
    FIXTURES,
    OWN_ALGORITHM,
    PROJECT,
    blobs,
    config_for,
    experiment,
    rows_of,
    snakemake,
    write_config,
)

WITNESS = """
import os, pathlib, time
began = time.time()
time.sleep(3)
card = os.environ["CUDA_VISIBLE_DEVICES"]
pathlib.Path(f"{os.getpid()}.used").write_text(f"{card} {began} {time.time()}")
"""


@pytest.fixture(autouse=True)
def two_cards(project, monkeypatch):
    tool = project / "nvidia-smi"
    tool.write_text(
        "#!/bin/sh\necho 'GPU 0: Fake (UUID: GPU-a)'\necho 'GPU 1: Fake (UUID: GPU-b)'\n"
    )
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TMPDIR", str(project))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(("allowed", "cards"), [("1", ["GPU-b"]), ("", []), ("-1", [])])
def test_cards_that_the_user_hid_are_not_used(monkeypatch, allowed, cards):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", allowed)
    assert visible_cards() == cards


def test_jobs_use_every_card_and_never_share_one(project):
    np.savez("toy.npz", **blobs())
    (project / "focal.py").write_text(OWN_ALGORITHM + WITNESS)
    study = experiment("complexity", algorithms=["Focal"], curve_steps=0)
    own = {"Focal": {"path": "focal.py"}}
    write_config(project, config_for("toy.npz", study, algorithms=own, device="auto"))
    snakemake(project, "--cores", "4", "trials")
    uses = [file.read_text().split() for file in project.glob("*.used")]
    assert len(uses) == 3 and {card for card, *_ in uses} == {"GPU-a", "GPU-b"}
    for (card, *times), (other, *other_times) in combinations(uses, 2):
        earlier, later = sorted([list(map(float, times)), list(map(float, other_times))])
        assert card != other or earlier[1] <= later[0]


@pytest.fixture
def held(project, monkeypatch):
    """Both cards, as by a sweep, until anyone waits for them."""
    monkeypatch.setattr("tempfile.tempdir", str(project))
    monkeypatch.setattr("dgflow.core.gpus._leases", leases := [])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    locks = [(project / f"dgflow-{os.getuid()}-GPU-{card}.lock").open("a") for card in "ab"]
    for lock in locks:
        fcntl.flock(lock, fcntl.LOCK_EX)
    monkeypatch.setattr("dgflow.core.gpus.time", SimpleNamespace(sleep=lambda _: locks[1].close()))
    yield locks
    for lock in locks:
        lock.close()
    for lease in leases:
        lease.release()


def test_predict_takes_the_cpu_while_a_sweep_holds_the_cards_and_says_so(held, cli):
    rows = rows_of(cli("predict", FIXTURES / "models/linear.npz", PROJECT / "sources/images/a"))
    assert rows and "hold every GPU, so this runs on the CPU" in cli.said and not held[1].closed


def test_waiting_for_a_card_is_said_and_a_process_never_waits_for_its_own(held, capsys):
    for _ in range(2):
        lease_card(patience=0)
    assert capsys.readouterr().err.count("waiting for a GPU") == 1
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "GPU-b"
