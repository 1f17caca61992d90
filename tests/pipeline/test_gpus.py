"""Tests of how jobs share GPUs, with a stand-in for nvidia-smi."""

import fcntl
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from dgflow.core import gpus
from dgflow.core.errors import DgflowError
from dgflow.core.gpus import lease_card, visible_cards
from dgflow.jobs.device import available_device, claim_device
from helpers import (
    FIXTURES,
    PROJECT,
    ROOT,
    blobs,
    completed,
    config_for,
    experiment,
    rows_of,
    snakemake,
    write_config,
)

HOLDER = """
import os, sys
from dgflow.core.gpus import lease_one_of, visible_cards
is_served = lease_one_of(visible_cards(), can_share=sys.argv[1] == "small")
print(os.environ["CUDA_VISIBLE_DEVICES"] if is_served else "waits", flush=True)
sys.stdin.read()
"""
without_cuda = pytest.mark.skipif(torch.cuda.is_available(), reason="torch can use the GPU")


NVIDIA_SMI = """#!/bin/sh
case $1 in
  -L) echo "$FAKE_LISTING" ;;
  --query-gpu=*) echo "$FAKE_MEMORY" ;;
  --query-compute-apps=*) echo "$FAKE_PROCESSES" ;;
esac
"""
WITH_MIG = """\
GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-aaaa)
  MIG 3g.20gb     Device  0: (UUID: MIG-1111)
  MIG 3g.20gb     Device  1: (UUID: MIG-GPU-aaaa/2/0)
GPU 1: NVIDIA A100-SXM4-40GB (UUID: GPU-bbbb)"""


def set_free_memory(monkeypatch, a, b, mode="Default"):
    monkeypatch.setenv("FAKE_MEMORY", f"GPU-a, {a}, 40000, {mode}\nGPU-b, {b}, 40000, {mode}")


@pytest.fixture
def start_job():
    """Starts a process that keeps its lease, and gives what it made visible to CUDA, or "waits"."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def start(size, **variables):
        command = [sys.executable, "-c", HOLDER, size]
        holder = subprocess.Popen(command, env=os.environ | variables, **pipes)
        return running.enter_context(holder).stdout.readline().strip()

    with ExitStack() as running:
        yield start


@pytest.fixture(autouse=True)
def two_cards(project, monkeypatch):
    monkeypatch.setenv("FAKE_LISTING", "GPU 0: Fake (UUID: GPU-a)\nGPU 1: Fake (UUID: GPU-b)")
    tool = project / "nvidia-smi"
    tool.write_text(NVIDIA_SMI)
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TMPDIR", str(project))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(("allowed", "cards"), [("1", ["GPU-b"]), ("", []), ("-1", [])])
def test_cards_that_the_user_hid_are_not_used(monkeypatch, allowed, cards):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", allowed)
    assert visible_cards() == cards


@pytest.mark.parametrize(
    ("jobs", "expected"),
    [
        ("large large large small", "GPU-a GPU-b waits waits"),
        ("small small small large", "GPU-a GPU-b GPU-a waits"),
        ("small large small small small small", "GPU-a GPU-b GPU-a GPU-a GPU-a waits"),
    ],
)
def test_small_jobs_share_a_card_and_a_large_one_has_its_own(start_job, jobs, expected):
    assert [start_job(job) for job in jobs.split()] == expected.split()


@pytest.mark.parametrize(
    ("allowed", "cards"),
    [
        ("0,1", ["MIG-1111", "MIG-GPU-aaaa/2/0", "GPU-bbbb"]),
        ("MIG-1111", ["MIG-1111"]),
        ("GPU-bb,-1,0", ["GPU-bbbb"]),
    ],
)
def test_each_mig_instance_is_a_card(monkeypatch, allowed, cards):
    monkeypatch.setenv("FAKE_LISTING", WITH_MIG)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", allowed)
    assert visible_cards() == cards


def test_each_mig_instance_has_its_own_locks(monkeypatch, start_job):
    monkeypatch.setenv("FAKE_LISTING", WITH_MIG)
    leased = [start_job("large") for _ in range(4)]
    assert leased == ["MIG-1111", "MIG-GPU-aaaa/2/0", "GPU-bbbb", "waits"]


def test_jobs_take_turns_inside_an_allocation_of_one_gpu_but_not_between_allocations(start_job):
    def allocation(number):
        listing = "GPU 0: Fake (UUID: GPU-a)"
        slurm = {"SLURM_JOB_ID": number, "SLURM_STEP_GPUS": "0", "CUDA_VISIBLE_DEVICES": "0"}
        return slurm | {"FAKE_LISTING": listing}

    assert start_job("small", **allocation("7")) == "0"
    assert start_job("small", **allocation("7")) == "0"
    assert start_job("large", **allocation("7")) == "waits"
    assert start_job("large", **allocation("8")) == "0"


@pytest.mark.parametrize(
    ("free", "jobs", "expected"),
    [
        ((30000, 40000), "large large", "GPU-b GPU-a"),
        ((100, 40000), "small small", "GPU-b GPU-b"),
        ((9000, 40000), "large large small", "GPU-b waits GPU-a"),
        ((9000, 100), "large", "GPU-a"),
    ],
)
def test_a_card_that_others_have_filled_is_passed_over(
    monkeypatch, start_job, free, jobs, expected
):
    set_free_memory(monkeypatch, *free)
    assert [start_job(job) for job in jobs.split()] == expected.split()


def test_an_exclusive_card_that_is_in_use_is_passed_over(monkeypatch, start_job):
    set_free_memory(monkeypatch, 39000, 39000, mode="Exclusive_Process")
    assert start_job("large", FAKE_PROCESSES="GPU-a") == "GPU-b"


def test_predict_waits_for_full_cards_and_then_stops(project, monkeypatch, cli):
    set_free_memory(monkeypatch, 100, 100)
    monkeypatch.setattr("tempfile.tempdir", str(project))
    monkeypatch.setattr("dgflow.core.gpus.time", SimpleNamespace(sleep=lambda _: None))
    monkeypatch.setattr("dgflow.core.gpus.PAUSE_SECONDS", 300)
    said = cli("predict", FIXTURES / "models/linear.npz", PROJECT / "sources/images/a", status=2)
    assert re.search("other programs .* up to 10 minutes.\n.* gave up .* 10 minutes", said)
    assert "CPU" not in said and not gpus._held_locks


@pytest.mark.parametrize(
    "error", ["out of memory", "CUDA-capable device(s) is/are busy or unavailable"]
)
def test_a_card_that_is_taken_at_the_first_probe_is_no_reason_for_the_cpu(monkeypatch, error):
    def fail():
        raise RuntimeError(f"CUDA error: {error}\nCompile with `TORCH_USE_CUDA_DSA`.")

    monkeypatch.setattr("dgflow.jobs.device._compute_on_gpu", fail)
    monkeypatch.setattr("dgflow.core.gpus.time", SimpleNamespace(sleep=lambda _: None))
    with pytest.raises(DgflowError, match=r"^other programs .* GPU's memory"):
        available_device("auto", "a test")


@without_cuda
def test_a_sweep_asks_for_a_share_and_says_loudly_that_torch_cannot_use_the_card(project):
    np.savez("toy.npz", **blobs())
    study = experiment("variance", methods=["VREx"], batches=["balanced"], held_out=["a"])
    write_config(project, config_for("toy.npz", study, device="auto"))
    printed = snakemake(project, "trials", "--resources", "gpu=1", "gpu_shares=4")
    assert re.search(r"resources: .*gpu=0, gpu_shares=1", printed)
    assert re.search("WARNING: torch cannot use the GPU .* driver 580 .* ON THE CPU", printed)


@without_cuda
def test_a_card_that_cannot_be_used_is_let_go_and_stops_a_clusters_job(project, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(project))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    assert claim_device("auto").type == "cpu" and not gpus._held_locks
    with pytest.raises(DgflowError, match=r"`device: cuda`, but torch cannot use the GPU"):
        claim_device("cuda")
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    with pytest.raises(DgflowError, match=r"the cluster gave this job a GPU, but torch cannot"):
        claim_device("auto")
    assert claim_device("cpu").type == "cpu"


@without_cuda
def test_the_gpu_check_needs_neither_snakemake_nor_pydantic():
    without = "import sys; sys.modules.update(snakemake=None, pydantic=None, pytest=None)"
    command = [sys.executable, "-c", f"{without}; import dgflow.__main__", "check-gpu"]
    message = completed(command, ROOT / "workflow", succeeds=False)
    assert message.startswith("dgflow: this command needs a GPU, but torch cannot use the GPU")
    assert message.strip().endswith("a working GPU.")


@pytest.fixture
def held(project, monkeypatch):
    """Lock both GPUs as a sweep would, and free the second as soon as anyone waits."""
    monkeypatch.setattr("tempfile.tempdir", str(project))
    monkeypatch.setattr("dgflow.core.gpus._held_locks", leases := [])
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
    assert rows and "every GPU, so this runs on the CPU" in cli.said and not held[1].closed


def test_waiting_for_a_card_is_said_and_a_process_never_waits_for_its_own(held, capsys):
    for _ in range(2):
        lease_card(patience=0)
    assert capsys.readouterr().err.count("waiting for a GPU") == 1
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "GPU-b"
