"""The algorithms against DomainBed's reference values, and against values worked by hand."""

import importlib
import json
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from dgflow import two_layer_complexity, variance_penalty
from dgflow.networks.algorithms import Algorithms
from dgflow.training.algorithm import Algorithm
from dgflow.training.batch import Batch, Layout, Network
from dgflow.training.examples import Features
from dgflow.training.loop import train
from dgflow.training.network import two_layer_network
from dgflow.training.sampling import BatchSample, Sampler, SubsetSampler, proportional_sizes
from dgflow.training.search import SPACES, draw_hyperparameters
from dgflow.training.trial import Trial
from helpers import FIXTURES, blobs, needs_cuda

REFERENCE = json.loads((FIXTURES / "algorithm_steps.json").read_text())
MODULES = [
    importlib.import_module(f"dgflow.training.algorithms.{known.file.stem}")
    for known in Algorithms({}).known.values()
]
BY_NAME = {module.NAME: module for module in MODULES}
OUR_NAMES = {
    "lambda": "sd_reg vrex_lambda irm_lambda ib_lambda rdm_lambda",
    "anneal_steps": "vrex_penalty_anneal_iters irm_penalty_anneal_iters penalty_anneal_iters "
    "ib_penalty_anneal_iters eqrm_burnin_iters rdm_penalty_anneal_iters",
    "annealed_lr": "eqrm_lr rdm_lr",
    "gamma": "mmd_gamma", "feature_drop": "rsc_f_drop_factor", "batch_drop": "rsc_b_drop_factor",
    "eta": "groupdro_eta", "beta": "mldg_beta", "test_domains": "n_meta_test",
    "quantile": "eqrm_quantile", "lr": "lr_g", "weight_decay": "weight_decay_g",
    "adversary_lr": "lr_d", "adversary_weight_decay": "weight_decay_d",
    "adversary_steps": "d_steps_per_g_step", "adversary_width": "mlp_width",
    "adversary_layers": "mlp_depth", "adversary_dropout": "mlp_dropout",
}  # fmt: skip


def double(values):
    return torch.tensor(values, dtype=torch.float64)


def fixed_draws(settings):
    if "pair_lambdas" in settings:
        order = np.array(settings["domain_order"])
        place = np.argsort(order)
        shares = double(settings["pair_lambdas"])
        return {"partner": np.roll(order, -1)[place], "share": shares[place]}
    names = {"order": "domain_order", "cuts": "cuts"}
    return {ours: settings[theirs] for ours, theirs in names.items() if theirs in settings}


def reference_trial(name):
    settings = REFERENCE["algorithms"][name]["settings"]
    initial = REFERENCE["init"]
    module = SimpleNamespace(**vars(BY_NAME[name]) | {"draw": lambda *_: fixed_draws(settings)})
    ours = {theirs: our for our, names in OUR_NAMES.items() for theirs in names.split()}
    hp = {"lr": REFERENCE["lr"], "weight_decay": REFERENCE["weight_decay"], "dropout": 0}
    hp |= {ours.get(key, key): value for key, value in settings.items()}
    x = double(REFERENCE["x"])
    y = torch.tensor(REFERENCE["y"])
    domains, rows, inputs = x.shape
    model = two_layer_network(inputs, len(initial["u"]), len(initial["v"])).double()
    draw = BatchSample(np.arange(domains * rows), [rows] * domains)
    pools = np.split(draw.rows, domains)
    every_row = SimpleNamespace(
        pools=pools, sizes=draw.sizes, has_fixed_sizes=True, draw=lambda rng: draw
    )
    examples = Features(x.flatten(0, 1), y.ravel())
    anchor = double([1] * domains)
    trial = Trial(Algorithm.of(module), hp, model, examples, every_row, anchor, seed=0)
    trial.network.assign(double(initial[key]) for key in "UuVv")
    if adversary := trial.state.get("adversary"):
        reference = REFERENCE["adversary"]
        values = [layer[part] for layer in reference["layers"] for part in ("weight", "bias")]
        if name == "CDANN":
            values.append(reference["class_embedding"])
        adversary.assign(map(double, values))
    return trial


@pytest.mark.parametrize("name", REFERENCE["algorithms"])
def test_training_matches_domainbed(name):
    expected = REFERENCE["algorithms"][name]
    trial = reference_trial(name)
    norms = {}
    weights = dict(zip("UuVv", trial.network.parameters(), strict=True))
    for key in "UV":
        weights[key].register_hook(
            lambda grad, key=key: norms.update({key: grad.norm().item()} | norms)
        )

    losses = [loss.item() for _, loss in train([trial], range(REFERENCE["steps"]))]

    matrices = [weights["U"], double(REFERENCE["init"]["U"]), weights["V"]]
    actual = {
        "objective": losses,
        "first_gradient_norm": norms,
        "final_complexity": two_layer_complexity(*matrices).item(),
        "final_logits": trial.logits(np.arange(len(expected.get("final_logits", [0])))).numpy(),
    }
    for key in expected.keys() - {"settings"}:
        value = np.array(expected[key]) if key == "final_logits" else expected[key]
        assert actual[key] == pytest.approx(value, abs=1e-6 if "objective" in expected else 1e-5), (
            key
        )
    as_arrays = two_layer_complexity(*(matrix.detach().numpy() for matrix in matrices))
    assert as_arrays == pytest.approx(actual["final_complexity"])


@pytest.mark.parametrize(
    "name", [name for name in REFERENCE["algorithms"] if hasattr(BY_NAME[name], "STATIC_LOSS")]
)
def test_replayed_training_matches_domainbed(name):
    expected = REFERENCE["algorithms"][name]
    trial = reference_trial(name)
    losses = [loss.item() for _, loss in train([trial], range(REFERENCE["steps"]), may_replay=True)]
    hidden, _, head, _ = trial.network.weights()
    complexity = two_layer_complexity(hidden, double(REFERENCE["init"]["U"]), head).item()
    assert complexity == pytest.approx(expected["final_complexity"], abs=1e-5)
    assert losses == pytest.approx(expected.get("objective", losses), abs=1e-6)


def loss_at(name, losses, sizes, hp, step=0, labels=None):
    """The algorithm's loss on a batch whose examples have these cross-entropies."""
    y = torch.tensor(labels or [0] * len(losses))
    right = (-double(losses)).exp()[:, None]
    logits = torch.where(y[:, None] == torch.arange(3), right, (1 - right) / 2).log()
    layout = Layout.of(sizes, sizes, double([0.5, 0.25, 0.25]))
    network = Network(lambda x: x, torch.eye(3).double(), torch.zeros(3).double())
    batch = Batch(logits, y, step, layout, {}, by_class=bool(labels))
    return BY_NAME[name].loss(network, batch, hp, {}).item()


# Risks are 1, 2 and 4. Equal weights give R = 7/3 and V = 14/9; the anchor gives R = 2 and V = 3/2.
@pytest.mark.parametrize(
    ("name", "hp", "step", "expected"),
    [
        ("ERM", {}, 0, 2),
        ("WeightingCorrection", {"lambda": 0.3}, 0, 2 + 0.3 * math.sqrt(1.5)),
        ("RVP", {"lambda": 0.3}, 0, 7 / 3 + 0.3 * math.sqrt(14 / 9)),
        ("VREx", {"lambda": 10, "anneal_steps": 5}, 4, 7 / 3 + 14 / 9),
        ("VREx", {"lambda": 10, "anneal_steps": 5}, 5, 7 / 3 + 140 / 9),
        ("WorstCase", {"lambda": 0.3}, 0, 2 + 0.3 * math.sqrt(1.5)),
        ("WorstCase", {"lambda": 10}, 0, 4),
        ("MMREx", {"floor": -0.5}, 0, -0.5 * 1 - 0.5 * 2 + 2 * 4),
    ],
)
def test_variance_losses_match_values_worked_by_hand(name, hp, step, expected):
    losses = [0.5, 1.5, 1, 1, 1, 3, 4, 4]
    assert loss_at(name, losses, [4, 2, 2], hp, step) == pytest.approx(expected, abs=1e-12)


def test_class_grouping_changes_only_the_penalty():
    # Domain risks are 2, 1 and 3. Class risks are 1 and 3, and the third class is absent.
    actual = loss_at(
        "RVP", [1, 3, 1, 1, 3, 3], [2, 2, 2], {"lambda": 0.5}, labels=[0, 1, 0, 0, 1, 1]
    )
    assert actual == pytest.approx(2 + 0.5 * 1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_penalty_has_a_finite_gradient_at_equal_risks(dtype):
    risks = torch.full((4,), 0.5, dtype=dtype, requires_grad=True)
    penalty = variance_penalty(risks, [1, 1, 2, 4])
    penalty.backward()
    assert penalty == 0 and risks.grad.isfinite().all()


@pytest.mark.parametrize("rows", [4, 40])
def test_coral_is_the_same_by_either_route(rows):
    x = torch.randn(3 * rows, 10, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    batch = Batch(
        x, torch.zeros(3 * rows).long(), 0, Layout.of([rows] * 3, [rows] * 3, double([1] * 3)), {}
    )
    network = Network(lambda x: x, torch.zeros(2, 10).double(), torch.zeros(2).double())
    a, b, c = x.numpy().reshape(3, rows, 10)
    distances = [
        np.mean((p.mean(0) - q.mean(0)) ** 2) + np.mean((np.cov(p.T) - np.cov(q.T)) ** 2)
        for p, q in ((a, b), (a, c), (b, c))
    ]
    actual = BY_NAME["CORAL"].loss(network, batch, {"gamma": 1}, {}).item()
    assert actual == pytest.approx(math.log(2) + np.mean(distances))


def three_trials(module, device, by_class=False, sampled=False):
    data = blobs()
    algorithm = Algorithm.of(module)
    trials = []
    pools = [np.flatnonzero(data["domain"] == name) for name in "abc"]
    examples = Features(double(data["X"]).to(device), torch.tensor(data["label"]))
    overrides = {
        "dropout": [0, 0.5, 0.1],
        "batch_size": [5, 9, 4],
        "anneal_steps": [1, 3, 9],
        "lr": [0.01, 0.02],
    }
    for number in range(3):
        hp = draw_hyperparameters({**SPACES["other"], **algorithm.search}, overrides, 0, number)
        sizes = [hp["batch_size"]] * 3
        if "proportional" in getattr(module, "BATCHES", ["proportional"]):
            sizes = proportional_sizes([60, 90, 120], sum(sizes), 2)
        sampler = SubsetSampler(pools, [hp["batch_size"]] * 2) if sampled else Sampler(pools, sizes)
        torch.manual_seed(number)
        model = two_layer_network(6, 16, 3).double().to(device)
        anchor = double([2, 3, 4])
        trials.append(Trial(algorithm, hp, model, examples, sampler, anchor, number, by_class))
    return trials


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize(("by_class", "sampled"), [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize("name", [m.NAME for m in MODULES if getattr(m, "STATIC_LOSS", False)])
@pytest.mark.filterwarnings("error:There is a performance drop")
def test_a_trial_trains_the_same_stacked_or_alone(name, by_class, sampled, device):
    together = three_trials(BY_NAME[name], device, by_class, sampled)
    stacked = torch.stack([losses for _, losses in train(together, range(6))]).cpu()
    alone = three_trials(BY_NAME[name], "cpu", by_class, sampled)
    for trial, losses in zip(alone, stacked.T, strict=True):
        torch.testing.assert_close(
            torch.cat([loss for _, loss in train([trial], range(6))]), losses
        )


def test_mixup_pairs_the_domains_in_one_cycle():
    partner = BY_NAME["Mixup"].draw(np.random.default_rng(0), 5, {"alpha": 0.2})["partner"]
    visited = [0]
    for _ in range(4):
        visited.append(partner[visited[-1]])
    assert sorted(visited) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("at_least", "sizes"), [(None, [6, 6]), (2, [4, 8])])
def test_a_batch_of_sampled_domains_is_laid_out_as_if_they_were_all(at_least, sizes):
    pools = np.split(np.arange(70), [10, 30])
    sampler = SubsetSampler(pools, [6, 6], at_least)
    hp = {"lr": 0, "weight_decay": 0}
    model = two_layer_network(1, 2, 3)
    anchor = double([1, 2, 4])
    examples = Features(torch.zeros(70, 1), torch.tensor([0] * 10 + [1] * 20 + [2] * 40))
    trial = Trial(Algorithm.of(BY_NAME["ERM"]), hp, model, examples, sampler, anchor, 0)
    seen = []
    for batch, _ in trial.batches(range(300)):
        seen.append(sources := batch.layout.sources.argmax(dim=1))
        assert batch.domain_means(batch.y.float()).tolist() == pytest.approx(sources.tolist())
        assert batch.domain.tolist() == batch.y.tolist()
        assert [part.y.unique().item() for part in batch.split()] == sources.tolist()
        assert batch.layout.anchor.tolist() == pytest.approx(
            anchor[sources] / anchor[sources].sum()
        )
        assert sources.tolist() == [0, 2] or batch.y.unique(return_counts=True)[1].tolist() == sizes
    assert torch.cat(seen).bincount().tolist() == pytest.approx([200] * 3, abs=25)


def test_group_dro_keeps_each_domains_own_weight_when_batches_sample_them():
    state = {}
    logits = double([[0, 0], [0, 2]])
    layout = Layout.of([1, 1], [1, 1], double([1] * 4)).sampled(np.array([1, 3]), double([1] * 4))
    batch = Batch(logits, torch.tensor([0, 0]), 0, layout, {})
    BY_NAME["GroupDRO"].loss(lambda x: x, batch, {"eta": 1}, state)
    # Half of the domains are in a batch, so each step counts twice.
    gap = np.log(1 + np.e**2) - np.log(2)
    assert (state["log_weights"] - state["log_weights"][0]).tolist() == pytest.approx(
        [0, -gap, 0, gap]
    )
