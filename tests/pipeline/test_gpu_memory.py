"""Whole jobs on a fake GPU whose memory runs out."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch

from dgflow.core.errors import DgflowError
from dgflow.core.gpu_memory import is_out_of_memory, usable_bytes
from dgflow.core.store import read_arrays
from dgflow.networks import rounds
from dgflow.networks.jobs import FineTune, TrainHeads
from dgflow.networks.sweep import Sweep
from dgflow.training.optimiser import Adam, StackedAdam
from fake_gpu import fake_gpu
from helpers import (
    blobs,
    config_for,
    experiment,
    image_files,
    plan_of,
    run_here,
    run_job,
    write_files,
)


class Job:
    """One training job, with its result on the CPU."""

    def __init__(self, config, kind):
        (self.job,) = plan_of(config).jobs.of(kind)
        self.plan = run_here(config, self.job.output)
        self.expected = dict(read_arrays(Path(self.job.output))[1])
        self.on_gpu = SimpleNamespace(runtime=replace(self.plan.runtime, device="auto"))

    def run_on_gpu(self):
        run_job(self.on_gpu, self.job)
        header, arrays = read_arrays(Path(self.job.output))
        assert header["device"] == "cuda"
        return dict(arrays)

    def assert_is_the_cpus(self, arrays):
        assert arrays.keys() == self.expected.keys()
        for name in arrays:
            np.testing.assert_allclose(arrays[name], self.expected[name], atol=1e-3, err_msg=name)


def heads(method, **settings):
    np.savez("toy.npz", **blobs())
    quick = {"methods": [method], "held_out": ["a"], "trials": 6, "steps": 4, "halving": False}
    quick |= {"search": {"batch_size": [60, 100, 80]}}
    return Job(config_for("toy.npz", experiment("compare", **quick | settings)), TrainHeads)


def fine_tune(algorithm):
    write_files(Path("images"), image_files(each=3))
    torch.manual_seed(0)
    torch.save(timm.create_model("test_resnet").state_dict(), "small.pt")
    backbone = {"library": "timm", "model": "test_resnet", "image_size": 64, "path": "small.pt"}
    study = experiment("complexity", backbones=["small"], algorithms=[algorithm], finetune=True)
    study |= {"trials": 1, "held_out": ["a"], "steps": 2, "keep_weights": True}
    study |= {"search": {"batch_size": 8, "dropout": 0.1}}
    return Job(config_for("images", study, backbones={"small": backbone}), FineTune)


@pytest.fixture
def stack_sizes(monkeypatch):
    sizes = []
    train = rounds.train

    def note_and_train(group, *arguments, **options):
        sizes.append(len(group))
        return train(group, *arguments, **options)

    monkeypatch.setattr(rounds, "train", note_and_train)
    return sizes


def fail_after(monkeypatch, owner, method, failing_call):
    """Makes one call of a method run out of memory, after it has made all its changes."""
    original = getattr(owner, method)
    calls = []

    def call_and_fail(*arguments):
        result = original(*arguments)
        calls.append(method)
        if len(calls) == failing_call:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`")
        return result

    monkeypatch.setattr(owner, method, call_and_fail)


def test_stacks_are_sized_to_fit_the_jobs_share(project, monkeypatch, capsys, stack_sizes):
    job = heads("MMD")
    stack_sizes.clear()
    with fake_gpu() as gpu:
        job.assert_is_the_cpus(job.run_on_gpu())
    assert stack_sizes == [6]
    whole_stack_bytes = gpu.peak

    stack_sizes.clear()
    monkeypatch.setattr("dgflow.core.gpus._held_locks", ["one share"])
    with fake_gpu() as gpu:
        gpu.total = 3 * whole_stack_bytes
        job.assert_is_the_cpus(job.run_on_gpu())
    assert 1 < stack_sizes[0] < 6 and gpu.peak < gpu.total / 4
    assert "Out of GPU memory" not in capsys.readouterr().out


def test_usable_memory_is_the_less_of_what_is_free_and_the_jobs_share(monkeypatch):
    monkeypatch.setattr("dgflow.core.gpus._held_locks", ["one share"])
    with fake_gpu() as gpu:
        gpu.total = 4000
        kept = torch.zeros(25, device="cuda")
        assert usable_bytes() == 1000 - kept.nbytes
        gpu.held_by_others = 3500
        assert usable_bytes() == 500 - kept.nbytes


# A stack's third update is the capture of its graph, and its fourth is in the second round.
@pytest.mark.parametrize("failing_update", [3, 4])
def test_a_stack_that_runs_out_halfway_through_a_step_is_halved(
    project, monkeypatch, capsys, stack_sizes, failing_update
):
    job = heads("GroupDRO", halving=True, steps=7)
    stack_sizes.clear()
    fail_after(monkeypatch, StackedAdam, "step", failing_update)
    with fake_gpu():
        job.assert_is_the_cpus(job.run_on_gpu())
    assert stack_sizes[:3] == ([6, 3, 1] if failing_update == 4 else [6, 3, 3])
    assert capsys.readouterr().out.count("Out of GPU memory") == 1


def test_running_out_while_the_second_trial_is_set_up_leads_to_one_at_a_time(
    project, monkeypatch, stack_sizes
):
    job = heads("ERM", trials=2, search={"batch_size": [60, 100]})
    stack_sizes.clear()
    fail_after(monkeypatch, Sweep, "trial", 2)
    with fake_gpu():
        job.assert_is_the_cpus(job.run_on_gpu())
    assert stack_sizes == [1, 1]


def test_a_fine_tune_that_runs_out_goes_on_with_activation_checkpointing(
    project, monkeypatch, capsys
):
    job = fine_tune("ERM")
    with fake_gpu() as gpu:
        undisturbed = job.run_on_gpu()
    job.assert_is_the_cpus(undisturbed)
    plain_bytes = gpu.peak

    with fake_gpu() as gpu:
        gpu.total = 0.9 * plain_bytes
        np.testing.assert_equal(job.run_on_gpu(), undisturbed)
    assert "going on with activation checkpointing" in capsys.readouterr().out

    # This is after the second update, so the weights have changed since they were last saved.
    fail_after(monkeypatch, Adam, "step", 2)
    with fake_gpu():
        np.testing.assert_equal(job.run_on_gpu(), undisturbed)

    with fake_gpu() as gpu, pytest.raises(DgflowError, match=r"too little memory.*`batch_size`"):
        gpu.total = 0.1 * plain_bytes
        job.run_on_gpu()


@pytest.fixture
def pauses(monkeypatch):
    """The seconds of each pause in a wait for the GPU. No pause takes any time."""
    seconds = []
    monkeypatch.setattr("dgflow.core.gpus.time", SimpleNamespace(sleep=seconds.append))
    return seconds


# The GPU is full at the first probe, when the features are copied, or when training begins.
@pytest.mark.parametrize("free_bytes", [0, 100, 20_000])
def test_a_job_waits_for_a_gpu_that_others_have_filled(
    project, monkeypatch, capsys, pauses, free_bytes
):
    job = heads("ERM", trials=2)
    with fake_gpu() as gpu, pytest.raises(DgflowError, match="other programs") as raised:
        gpu.held_by_others = gpu.total - free_bytes
        job.run_on_gpu()
    assert sum(pauses) == 600 and "driver" not in str(raised.value)
    assert capsys.readouterr().err.count("Waiting for up to 10 minutes") == 1

    with fake_gpu() as gpu:
        gpu.held_by_others = gpu.total - free_bytes
        clock = SimpleNamespace(sleep=lambda _: setattr(gpu, "held_by_others", 0))
        monkeypatch.setattr("dgflow.core.gpus.time", clock)
        job.assert_is_the_cpus(job.run_on_gpu())


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("CUDA error: out of memory\nCUDA kernel errors might be asynchronously reported", True),
        ("CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`", True),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", True),
        ("FIND was unable to find an engine to execute this computation", True),
        ("CUDA error: no kernel image is available for execution on the device", False),
        ("mat1 and mat2 shapes cannot be multiplied", False),
    ],
)
def test_the_libraries_own_words_for_a_lack_of_memory_are_known(message, expected):
    assert is_out_of_memory(RuntimeError(message)) == expected
    failed_capture = RuntimeError("operation failed due to a previous error during capture")
    failed_capture.__context__ = RuntimeError(message)
    assert is_out_of_memory(failed_capture) == expected
