"""The ports in docs/how-to/port-from-domainbed.md, against the steps of DomainBed's own code."""

import json
import re
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch

from dgflow import two_layer_complexity
from dgflow.training.algorithm import Algorithm
from dgflow.training.examples import Features
from dgflow.training.loop import train
from dgflow.training.network import two_layer_network
from dgflow.training.sampling import BatchSample
from dgflow.training.trial import Trial
from helpers import FIXTURES, ROOT

GUIDE = (ROOT / "docs/how-to/port-from-domainbed.md").read_text()
REFERENCE = json.loads((FIXTURES / "algorithm_steps.json").read_text())
INITIAL = {name: torch.tensor(np.array(values)) for name, values in REFERENCE["init"].items()}


def train_port(file_name, hp):
    """Train a file from the guide on the reference's one batch. Return the trial and its losses."""
    module = ModuleType("port")
    exec(re.search(rf"```python\n(# {file_name}\n.*?)```", GUIDE, re.DOTALL)[1], vars(module))
    assert module.SEARCH.keys() == hp.keys()
    hp = {"lr": REFERENCE["lr"], "weight_decay": REFERENCE["weight_decay"], "dropout": 0, **hp}

    x = torch.tensor(np.array(REFERENCE["x"]))
    domains, rows, inputs = x.shape
    examples = Features(x.flatten(0, 1), torch.tensor(REFERENCE["y"]).ravel())
    sample = BatchSample(np.arange(domains * rows), [rows] * domains)
    pools = np.split(sample.rows, domains)
    sampler = SimpleNamespace(pools=pools, sizes=sample.sizes, draw=lambda rng: sample)
    model = two_layer_network(inputs, len(INITIAL["u"]), len(INITIAL["v"])).double()

    trial = Trial(Algorithm.of(module), hp, model, examples, sampler, torch.ones(domains), seed=0)
    trial.network.assign(INITIAL[name] for name in "UuVv")
    return trial, [loss.item() for _, loss in train([trial], range(REFERENCE["steps"]))]


def test_the_port_of_vrex_has_domainbeds_losses_and_weights():
    expected = REFERENCE["algorithms"]["VREx"]
    weight = expected["settings"]["vrex_lambda"]
    anneal_steps = expected["settings"]["vrex_penalty_anneal_iters"]
    trial, losses = train_port("my_vrex.py", {"lambda": weight, "anneal_steps": anneal_steps})
    assert losses == pytest.approx(expected["objective"], abs=1e-6)

    hidden, _, head, _ = trial.network.weights()
    complexity = two_layer_complexity(hidden, INITIAL["U"], head).item()
    assert complexity == pytest.approx(expected["final_complexity"], abs=1e-5)
    terms = trial.logged_terms()
    assert terms["risk"] + weight * terms["penalty"] == pytest.approx(losses[-1])


def test_the_port_of_fish_has_domainbeds_logits():
    expected = REFERENCE["algorithms"]["Fish"]
    trial, _ = train_port("my_fish.py", expected["settings"])
    logits = trial.logits(np.arange(len(expected["final_logits"])))
    np.testing.assert_allclose(logits, expected["final_logits"], atol=1e-5)
