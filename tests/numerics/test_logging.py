"""The terms that an algorithm logs, whether its trials train alone, stacked or replayed."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from dgflow.core.errors import DgflowError
from dgflow.gpu_check.agreement import UNEVEN
from dgflow.gpu_check.samples import Search, built_in, features
from dgflow.training.algorithm import Algorithm
from dgflow.training.loop import train
from dgflow.training.network import two_layer_network
from dgflow.training.trial_info import TrialInfo
from fake_gpu import CPU, CUDA, fake_gpu


def trials_of(algorithm, device=CPU, **overrides):
    def new_model():
        return two_layer_network(6, 12, 7).to(device)

    examples = features(90, (6,), torch.zeros((), device=device))
    search = Search(algorithm, examples, new_model, UNEVEN | overrides)
    return [replace(search.trial(n), info=TrialInfo(seed=7, number=10 + n)) for n in range(3)]


def algorithm_of(loss, *add_ons, static=False):
    return Algorithm.of(SimpleNamespace(loss=loss, STACKABLE=True, STATIC_LOSS=static), *add_ons)


def talkative_loss(network, batch, hp, state):
    loss = batch.risk(network)
    network.log(risk=loss, step=batch.step, seed=network.trial.seed, trial=network.trial.number)
    loss += 1
    return loss


@pytest.mark.parametrize("way", ["alone", "stacked", "tape", "graph"])
def test_each_trial_has_its_own_terms_at_every_step(way):
    def after_step(network, step, hp, state):
        if step == 3:
            network.log(once=0.5)

    add_on = SimpleNamespace(after_step=after_step, STACKABLE=True)
    algorithm = algorithm_of(talkative_loss, add_on, static=way in ("tape", "graph"))
    with fake_gpu() if way == "graph" else nullcontext():
        trials = trials_of(algorithm, CUDA if way == "graph" else CPU)
        group = trials[:1] if way == "alone" else trials
        for step, losses in train(group, range(5)):
            for number, (trial, loss) in enumerate(zip(group, losses.tolist(), strict=True)):
                expected = {"risk": loss - 1, "step": step, "seed": 7, "trial": 10 + number}
                expected |= {"once": 0.5} if step == 3 else {}
                assert trial.logged_terms() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "name", ["coral", "mmd", "sd", "vrex", "irm", "rvp", "weighting_correction", "ib_erm", "fishr"]
)
def test_a_built_in_loss_is_its_logged_risk_plus_its_weighted_penalty(name):
    trials = trials_of(built_in(name), anneal_steps=0, gamma=3, **{"lambda": 3})
    *_, (_, losses) = train(trials, range(3))
    for trial, loss in zip(trials, losses.tolist(), strict=True):
        terms = trial.logged_terms()
        assert terms["penalty"] != 0
        assert terms["risk"] + 3 * terms["penalty"] == pytest.approx(loss, rel=1e-5)


def test_a_number_may_come_from_numpy():
    trial, *_ = trials_of(built_in("erm"))
    trial.network.log(array=np.array([1.5]), flag=np.bool_(True), scalar=np.float32(2))
    assert trial.logged_terms() == {"array": 1.5, "flag": 1, "scalar": 2}


def misuse(network, batch, hp, state, mistake):
    mistake(network, batch)
    return batch.risk(network)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda network, batch: network.log(labels=batch.y), "`labels`, which is not a single"),
        (lambda network, batch: network.log(note="text"), "`note`, which is not a single"),
        (lambda network, batch: network.log(training_loss=1), "dgflow already records"),
        (lambda network, batch: network.with_stages({1: abs})(batch.x), "FINETUNE_ONLY"),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    trial, *_ = trials_of(algorithm_of(partial(misuse, mistake=mistake)))
    with pytest.raises(DgflowError, match=message):
        list(train([trial], range(1)))
