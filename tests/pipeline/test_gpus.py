"""Sharing out cards, with a stand-in for nvidia-smi."""

import os
from itertools import combinations

import numpy as np
import pytest

from dgflow.core.gpus import visible_cards
from helpers import OWN_ALGORITHM, blobs, config_for, experiment, snakemake, write_config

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
