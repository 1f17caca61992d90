"""Algorithms on a numeric label, against their formulas written in plain PyTorch."""

import importlib
from copy import deepcopy
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from torch.nn import functional

from dgflow.core.errors import DgflowError
from dgflow.networks.algorithms import Algorithms
from dgflow.networks.flags import RegressionCurve
from dgflow.networks.jobs import Scores
from dgflow.networks.scoring import validation_of
from dgflow.networks.targets import Amounts
from dgflow.training.algorithm import Algorithm
from dgflow.training.examples import Features, Sources
from dgflow.training.loop import train
from dgflow.training.network import two_layer_network
from dgflow.training.sampling import Sampler
from dgflow.training.search import SPACES, draw_hyperparameters
from dgflow.training.trial import Trial

FILES = {file.name: file for file in Algorithms({}).known.values()}
MODULES = {
    name: importlib.import_module(f"dgflow.training.algorithms.{file.file.stem}")
    for name, file in FILES.items()
}
ALGORITHMS = [
    name
    for name, file in FILES.items()
    if not (file.is_add_on or file.declares("NEEDS_CLASSES") or file.declares("FINETUNE_ONLY"))
]
SHARES = torch.tensor([0.2, 0.3, 0.5], dtype=torch.float64)
PENALTY = 0.4


def make_trial(*modules, number=0, n_domains=3, **overrides):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(60, 5, dtype=torch.float64, generator=generator)
    y = x[:, 0] - 0.5 * x[:, 1] ** 2 + torch.arange(60) // 20 * 0.4
    algorithm = Algorithm.of(*modules, name="Mine")
    defaults = {"lr": 0.01, "batch_size": 6 + number, "anneal_steps": 0, "lambda": PENALTY}
    hp = draw_hyperparameters(SPACES["head"] | algorithm.search, defaults | overrides, 0, 0)
    torch.manual_seed(number)
    model = two_layer_network(5, 8, 1).double()
    sampler = Sampler(np.split(np.arange(60), n_domains), [hp["batch_size"]] * n_domains)
    return Trial(algorithm, hp, model, Features(x, y), sampler, SHARES[:n_domains], number)


def losses_of(*trials, steps=4):
    return torch.stack([losses for _, losses in train(trials, range(steps))])


def predict(model, x):
    return model.head(model.body(x)).squeeze(-1)


def risks(model, x, y):
    """Each domain's mean squared error. The first axis of x and y is the domain."""
    return functional.mse_loss(predict(model, x), y, reduction="none").mean(dim=1)


def weighting_correction(model, x, y, draws):
    mean = SHARES @ risks(model, x, y)
    return mean + PENALTY * (SHARES @ (risks(model, x, y) - mean) ** 2).sqrt()


def irm(model, x, y, draws):
    scale = torch.ones((), dtype=torch.float64, requires_grad=True)
    penalty = 0
    for predictions, labels in zip(predict(model, x), y, strict=True):
        slopes = []
        for half in (slice(0, None, 2), slice(1, None, 2)):
            risk = functional.mse_loss(scale * predictions[half], labels[half])
            slopes += torch.autograd.grad(risk, scale, create_graph=True)
        penalty += slopes[0] * slopes[1] / len(y)
    return risks(model, x, y).mean() + PENALTY * penalty


def fishr(model, x, y, draws):
    variances = []
    for errors in (predict(model, x) - y) ** 2:
        gradients = []
        for error in errors:
            weight, bias = torch.autograd.grad(error, [*model.head.parameters()], create_graph=True)
            gradients.append(torch.cat([weight[0], bias]))
        variances.append(torch.stack(gradients).var(dim=0, correction=0))
    penalty = torch.stack(variances).var(dim=0, correction=0).mean()
    return risks(model, x, y).mean() + PENALTY * penalty


def coral(model, x, y, draws):
    distances = [
        (a.mean(0) - b.mean(0)).square().mean() + (a.T.cov() - b.T.cov()).square().mean()
        for a, b in combinations(model.body(x), 2)
    ]
    return risks(model, x, y).mean() + sum(distances) / len(distances)


def mixup(model, x, y, draws):
    """The usual form for regression, which blends the labels too."""
    share = draws["share"][:, None]
    partner = draws["partner"]
    blended_x = share[..., None] * x + (1 - share[..., None]) * x[partner]
    return risks(model, blended_x, share * y + (1 - share) * y[partner]).mean()


def of_risks(formula):
    return lambda model, x, y, draws: formula(risks(model, x, y))


PLAIN_LOSSES = {
    "ERM": of_risks(torch.mean),
    "VREx": of_risks(lambda r: r.mean() + PENALTY * r.var(correction=0)),
    "RVP": of_risks(lambda r: r.mean() + PENALTY * r.std(correction=0)),
    "MMREx": of_risks(lambda r: -0.5 * r.sum() + 2.5 * r.max()),
    "WeightingCorrection": weighting_correction,
    # With so small a radius, no domain's weight falls to zero, and the bound is exact.
    "WorstCase": weighting_correction,
    "IRM": irm,
    "Fishr": fishr,
    "CORAL": coral,
    "Mixup": mixup,
}


@pytest.mark.parametrize("name", PLAIN_LOSSES)
def test_steps_match_plain_pytorch(name):
    trial = make_trial(MODULES[name], ema=0, alpha=2)
    model = deepcopy(trial.model)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    expected_losses = []
    for batch, _ in trial.batches(range(4)):
        loss = PLAIN_LOSSES[name](model, batch.x.view(3, 6, 5), batch.y.view(3, 6), batch.draws)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        expected_losses.append(loss.item())

    losses = losses_of(trial)
    torch.testing.assert_close(trial.model.state_dict(), model.state_dict(), rtol=0, atol=1e-6)
    if name != "Mixup":  # Its two forms differ by a term that does not depend on the weights.
        assert losses.flatten().tolist() == pytest.approx(expected_losses)


def test_the_linear_probe_is_ridge_regression():
    trial = make_trial(MODULES["ERM"], MODULES["LPFT"], probe_decay=0.1)
    features = trial.model(trial.examples.x).detach().numpy()
    ridge = Ridge(alpha=60 * 0.1 / 2, fit_intercept=False)
    ridge.fit(np.c_[features, np.ones(60)], trial.examples.labels)
    head = torch.cat([trial.model.head.weight[0], trial.model.head.bias])
    assert head.tolist() == pytest.approx(ridge.coef_, abs=1e-3)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_an_algorithm_lowers_the_error_and_a_users_copy_of_it_is_not_stopped(name):
    users_copy = SimpleNamespace(**vars(MODULES[name]) | {"__package__": "mine"})
    trial = make_trial(users_copy, anneal_steps=12, adversary_width=8, **{"lambda": 0.1})
    assert not trial.algorithm.is_known_to_suit_regression

    def error():
        return functional.mse_loss(trial.logits(np.arange(60))[:, 0], trial.examples.labels)

    before = error()
    losses_of(trial, steps=16)
    assert error() < before


@pytest.mark.parametrize(
    "name", [name for name in ALGORITHMS if FILES[name].declares("STATIC_LOSS")]
)
def test_a_replayed_stack_trains_as_its_trials_do_alone(name):
    alone = [losses_of(make_trial(MODULES[name], number=number)) for number in (0, 1)]
    together = losses_of(*[make_trial(MODULES[name], number=number) for number in (0, 1)])
    torch.testing.assert_close(together, torch.cat(alone, dim=1))


def users_algorithm(penalty, **declarations):
    def loss(network, batch, hp, state):
        outputs = network(batch.x)
        return batch.mean(batch.losses(outputs)) + penalty(outputs, batch.y).float().mean()

    return SimpleNamespace(loss=loss, **declarations)


USES_OF_CLASSES = {
    "cross-entropy": lambda out, y: functional.cross_entropy(out, y),
    "cross-entropy that gives 0": lambda out, y: functional.cross_entropy(out, y[:, None]),
    "module": lambda out, y: torch.nn.CrossEntropyLoss()(out / 2, y.view(-1, 1)),
    "entropy": lambda out, y: (out / 2).log_softmax(dim=1),
    "softmax": lambda out, y: functional.softmax(out, -1),
    "likeliest class": lambda out, y: out.argmax(1),
    "integers": lambda out, y: y.long(),
    "conversion": lambda out, y: y.to(torch.int64),
    "index": lambda out, y: torch.ones(3)[y],
    "gather": lambda out, y: out.gather(1, y[:, None]),
    "pairs of one class": lambda out, y: y[:, None] == y,
    "one-hot": lambda out, y: functional.one_hot(y),
}


@pytest.mark.parametrize("n_trials", [1, 2])
@pytest.mark.parametrize("use", USES_OF_CLASSES)
def test_an_undeclared_use_of_classes_is_an_error(use, n_trials):
    module = users_algorithm(USES_OF_CLASSES[use], STACKABLE=True, STATIC_LOSS=True)
    with pytest.raises(DgflowError, match=r"Mine: it .* `NEEDS_CLASSES = True`"):
        losses_of(*[make_trial(module, number=number) for number in range(n_trials)])


@pytest.mark.parametrize("difference", [lambda out, y: y - out, functional.l1_loss])
def test_broadcasting_outputs_against_labels_is_an_error(difference):
    with pytest.raises(DgflowError, match="pairs every output with every label"):
        losses_of(make_trial(users_algorithm(difference)))


def test_the_guard_changes_no_result_and_a_declaration_switches_it_off():
    def huber(out, y):
        return functional.huber_loss(out[:, 0], y)

    stacked = {"STACKABLE": True, "STATIC_LOSS": True}
    results = []
    for declared in ({}, {"NEEDS_CLASSES": False}):
        module = users_algorithm(huber, **stacked, **declared)
        results.append(losses_of(make_trial(module), make_trial(module)))
    assert torch.equal(*results)
    counts_zeros = users_algorithm(lambda out, y: y == 0, NEEDS_CLASSES=False)
    assert losses_of(make_trial(counts_zeros)).isfinite().all()


def test_an_adversary_with_one_domain_to_guess_is_not_mistaken_for_a_classifier():
    users_copy = SimpleNamespace(**vars(MODULES["DANN"]) | {"__package__": "mine"})
    assert losses_of(make_trial(users_copy, n_domains=1, adversary_width=8)).isfinite().all()


def test_a_regression_has_no_number_of_classes_and_no_accuracy():
    labels = torch.tensor([1.0, 3.0])
    validation = validation_of(0, torch.zeros(2, 1), labels, domain=torch.arange(2))
    assert validation.losses == (1, 9)
    with pytest.raises(DgflowError, match=r"accuracy.*NEEDS_CLASSES"):
        _ = validation.accuracy
    with pytest.raises(DgflowError, match=r"sources\.classes.*NEEDS_CLASSES"):
        _ = Sources(Features(torch.zeros(2, 1), labels), [np.arange(2)], 1).classes


def test_equal_training_labels_are_predicted_exactly():
    target = Amounts.fit(np.full(7, 0.1))
    assert target.encode(np.full(2, 0.1)).tolist() == [0, 0]
    assert target.decode(np.array([-3.0, 2.0])).tolist() == [0.1, 0.1]


@pytest.mark.parametrize(
    ("factors", "best", "expected"),
    [
        ([0.1, 0.9, 0.8], 1, []),
        ([-0.1, -0.2, -0.3], 0, ["no_better_than_constant"]),
        ([0.1, 0.9, 0.2], 2, ["collapsed"]),
        ([0.1, 0.9, 0.001], 1, ["unstable"]),
        ([0.1, 0.9, np.nan], 1, ["unstable"]),
        ([0.1, 50, 0.9], 2, ["exploded"]),
        ([-0.1, np.nan, np.nan], 0, ["diverged", "no_better_than_constant"]),
    ],
)
def test_flags_of_a_trial_that_predicts_a_multiple_of_the_standardised_label(
    factors, best, expected
):
    target = Amounts(mean=500, deviation=20)
    labels = np.random.default_rng(0).normal(500, 20, 1000)
    predictions = np.outer(factors, target.encode(labels))
    losses = np.mean((predictions - target.encode(labels)) ** 2, axis=1)
    checkpoints = []
    for step, loss in enumerate(losses):
        score = target.example_scores(target.decode(predictions[step]), labels).mean()
        checkpoints.append(Scores(step, None if np.isnan(loss) else loss, {}, {}, {}, score, score))
    assert RegressionCurve(checkpoints, losses, predictions, target, labels).flags(best) == expected
