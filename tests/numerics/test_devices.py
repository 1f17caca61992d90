"""The code for CUDA, run on a fake GPU that refuses any mix of devices."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from dgflow.gpu_check import agreement
from dgflow.gpu_check.agreement import _make_convolutional_trial, _make_head_trials, _train
from dgflow.gpu_check.samples import built_in
from dgflow.networks.scoring import validation_of
from dgflow.training.state import copy_to_cpu
from fake_gpu import CPU, CUDA, MIXED_DEVICES, fake_gpu

ALGORITHMS = agreement._all_algorithms()
STACKABLE = [algorithm for algorithm in ALGORITHMS if algorithm.stackable]


def name_of(algorithm):
    return algorithm.name


def score(trial):
    """The logits of a checkpoint, with all of its hooks."""
    labels = trial.examples.labels
    rows = torch.arange(len(labels))

    def validate():
        return validation_of(0, trial.logits(rows.numpy()), labels, domain=rows % 3)

    with trial.evaluating(validate):
        return trial.logits(rows.numpy())


def train_and_resume(algorithm, device):
    """The losses and logits of a trial that is scored, saved and restored halfway."""
    trial = _make_convolutional_trial(algorithm, device)
    first_losses = _train([trial], range(2))
    first_logits = score(trial)
    snapshot = copy_to_cpu(trial.snapshot())
    resumed = _make_convolutional_trial(algorithm, device)
    resumed.restore(snapshot)
    later_losses = _train([resumed], range(2, 4))
    assert later_losses.device == device
    return first_losses.cpu(), first_logits, later_losses.cpu(), score(resumed)


def train_a_stack(algorithm, device, **options):
    """The losses of a stack, which on a GPU is captured as a graph and then replayed."""
    return _train(_make_head_trials(algorithm, device, **options), range(4)).cpu()


@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=name_of)
def test_every_algorithm_trains_scores_and_resumes_as_on_the_cpu(monkeypatch, algorithm):
    monkeypatch.setattr("dgflow.training.algorithms.lpft.MAX_ITERATIONS", 3)
    expected = train_and_resume(algorithm, CPU)
    with fake_gpu():
        assert_close(train_and_resume(algorithm, CUDA), expected)


@pytest.mark.parametrize("algorithm", STACKABLE, ids=name_of)
def test_every_stack_trains_as_on_the_cpu(algorithm):
    # These options add operations to a step, and take none away.
    options = {"by_class": True, "samples_domains": True}
    expected = train_a_stack(algorithm, CPU, **options)
    with fake_gpu():
        assert_close(train_a_stack(algorithm, CUDA, **options), expected)


@pytest.mark.parametrize(
    "test", [agreement.augmentation_is_the_cpus, agreement.features_are_the_cpus]
)
def test_images_are_augmented_and_extracted_as_on_the_cpu(test):
    with fake_gpu() as gpu:
        test(CUDA)
    assert gpu.peak > 0


def with_loss(loss):
    return replace(built_in("erm"), hooks_by_file=({"loss": loss},))


@pytest.mark.parametrize("run", [train_and_resume, train_a_stack])
@pytest.mark.parametrize(
    "mistake",
    [
        lambda logits: logits + torch.zeros(7),
        lambda logits: logits @ torch.eye(7, dtype=logits.dtype),
        lambda logits: logits.index_select(1, torch.arange(7)),
    ],
)
def test_a_tensor_that_an_algorithm_leaves_on_the_cpu_is_caught(run, mistake):
    algorithm = with_loss(lambda network, batch, *_: batch.risk(lambda x: mistake(network(x))))
    run(algorithm, CPU)
    with fake_gpu(), pytest.raises(RuntimeError, match=MIXED_DEVICES):
        run(algorithm, CUDA)


@pytest.mark.parametrize(
    ("function", "run"),
    [
        ("training.trial.to_device", partial(train_a_stack, built_in("erm"))),
        ("training.examples.to_device", partial(train_and_resume, built_in("erm"))),
        ("training.state._move_tensors", partial(train_and_resume, built_in("group_dro"))),
        ("backbones.augmentation.to_device", agreement.augmentation_is_the_cpus),
    ],
)
def test_a_transfer_that_dgflow_forgets_is_caught(monkeypatch, function, run):
    monkeypatch.setattr(f"dgflow.{function}", lambda first, second: second)
    with fake_gpu(), pytest.raises(RuntimeError, match=MIXED_DEVICES):
        run(CUDA)
