"""The algorithms that have no reference values, against small cases worked out another way."""

import importlib
import math
from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from scipy.special import softmax
from scipy.stats import gaussian_kde
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch.nn.functional import cross_entropy

from dgflow.backbones.description import Encoding
from dgflow.backbones.pooling import Pooled
from dgflow.training.algorithm import Algorithm
from dgflow.training.algorithms import eqrm, fishr
from dgflow.training.algorithms.swad import valley
from dgflow.training.batch import Batch, Layout, Network
from dgflow.training.examples import Features
from dgflow.training.hooks import Validation
from dgflow.training.learner import Learner
from dgflow.training.loop import train
from dgflow.training.network import Classifier, two_layer_network
from dgflow.training.sampling import BatchSample
from dgflow.training.search import SPACES, draw_hyperparameters
from dgflow.training.stages import recording_stages
from dgflow.training.trial import Trial
from helpers import needs_cuda

LABELS = torch.arange(12) % 3


def trial_of(names, model=None, shape=(5,), sizes=(6, 6), device="cpu", **overrides):
    """Return a trial whose every batch is the same twelve examples."""
    modules = (importlib.import_module(f"dgflow.training.algorithms.{n}") for n in names.split())
    algorithm = Algorithm.of(*modules)
    hp = draw_hyperparameters({**SPACES["head"], **algorithm.search}, overrides, 0, 0)
    torch.manual_seed(0)
    x = torch.randn(12, *shape, dtype=torch.float64)
    rows = np.arange(12)
    pools = np.split(rows, np.cumsum(sizes)[:-1])
    sampler = SimpleNamespace(pools=pools, sizes=sizes, draw=lambda rng: BatchSample(rows, sizes))
    model = (model or two_layer_network(5, 4, 3)).double().to(device)
    examples = Features(x.to(device), LABELS, rows_per_evaluation=5)
    return Trial(algorithm, hp, model, examples, sampler, torch.tensor(sizes), seed=0)


def weights_by_step(trial, steps):
    return [trial.network.weights() for _ in train([trial], range(steps))]


def mean_of(weight_lists):
    return [torch.stack(tensors).mean(dim=0) for tensors in zip(*weight_lists, strict=True)]


def test_sam_is_adam_on_the_gradient_at_the_worst_neighbour():
    trial = trial_of("sam", rho=0.3, lr=0.02)
    x = trial.examples.x.numpy()
    targets = np.eye(3)[LABELS]

    def gradient(u, b, v, c):
        hidden = np.maximum(x @ u.T + b, 0)
        error = (softmax(hidden @ v.T + c, axis=1) - targets) / len(x)
        back = error @ v * (hidden > 0)
        return back.T @ x, back.sum(0), error.T @ hidden, error.sum(0)

    weights = [tensor.numpy() for tensor in trial.network.weights()]
    first = [0] * 4
    second = [0] * 4
    for step in range(1, 5):
        uphill = gradient(*weights)
        norm = math.sqrt(sum((g**2).sum() for g in uphill))
        nearby = (w + 0.3 * g / norm for w, g in zip(weights, uphill, strict=True))
        for i, g in enumerate(gradient(*nearby)):
            first[i] = 0.9 * first[i] + 0.1 * g
            second[i] = 0.999 * second[i] + 0.001 * g**2
            spread = np.sqrt(second[i] / (1 - 0.999**step)) + 1e-8
            weights[i] = weights[i] - 0.02 * first[i] / (1 - 0.9**step) / spread
    torch.testing.assert_close(weights_by_step(trial, 4)[-1], list(map(torch.tensor, weights)))


def small_backbone():
    torch.manual_seed(1)
    blocks = (nn.Sequential(nn.Conv2d(n, n + 1, 2), nn.Tanh()) for n in (3, 4))
    body = nn.ModuleDict({"stem": nn.Conv2d(2, 3, 1), "blocks": nn.Sequential(*blocks)})
    body.forward = lambda x: body.blocks(body.stem(x)).mean(dim=(2, 3))
    return Classifier(body, 5, 3).double()


def test_miro_is_its_formula_with_the_variances_at_ten_times_the_rate():
    model = small_backbone()
    frozen = small_backbone()
    trial = trial_of("miro", small_backbone(), (2, 4, 4), lr=0.02, weight_decay=0.01)
    start = math.log(math.exp(0.1 - 1e-5) - 1)
    raws = [torch.full((n, 1, 1), start, dtype=torch.float64).requires_grad_() for n in (3, 4, 5)]
    groups = [{"params": model.parameters()}, {"params": raws, "lr": 0.2}]
    adam = torch.optim.Adam(groups, 0.02, weight_decay=0.01)
    expected = []
    for _ in range(5):
        ours = theirs = trial.examples.x
        penalty = 0
        layers = ([network.body.stem, *network.body.blocks] for network in (model, frozen))
        for layer, fixed, raw in zip(*layers, raws, strict=True):
            ours = layer(ours)
            theirs = fixed(theirs).detach()
            variance = raw.exp().log1p() + 1e-5
            penalty += 0.5 * ((ours - theirs) ** 2 / variance + variance.log()).mean()
        loss = cross_entropy(model.head(ours.mean(dim=(2, 3))), LABELS) + 0.1 * penalty
        adam.zero_grad()
        loss.backward()
        adam.step()
        expected.append(loss.item())
    assert [loss.item() for _, loss in train([trial], range(5))] == pytest.approx(expected)
    torch.testing.assert_close(trial.network.weights(), list(model.parameters()))


def test_head_first_starts_from_scikit_learns_logistic_regression():
    trial = trial_of("erm lpft", small_backbone(), (2, 4, 4), sizes=(4, 8), probe_decay=0.01)
    *backbone, weight, bias = trial.network.weights()
    torch.testing.assert_close(backbone, list(small_backbone().body.parameters()))
    features = np.column_stack([small_backbone()(trial.examples.x).detach(), np.ones(12)])
    # Each domain counts equally, as it will in the batches.
    shares = np.repeat([1 / 8, 1 / 16], [4, 8])
    peer = LogisticRegression(C=100, fit_intercept=False, tol=1e-10).fit(features, LABELS, shares)
    np.testing.assert_allclose(np.column_stack([weight, bias]), peer.coef_, atol=2e-3)
    assert not torch.equal(weights_by_step(trial, 1)[0][0], backbone[0])


@pytest.mark.parametrize("base", ["coral", "fish"])
def test_sma_evaluates_the_mean_since_its_start_and_leaves_training_alone(base):
    plain = weights_by_step(trial_of(base), 9)
    trial = trial_of(f"{base} sma", average_from=4)
    for step, _ in train([trial], range(9)):
        with trial.evaluating(None):
            expected = mean_of(plain[min(step, 4) : step + 1])
            torch.testing.assert_close(trial.network.weights(), expected)
        torch.testing.assert_close(trial.network.weights(), plain[step], rtol=0, atol=0)


NAN = math.nan
# Each valley's first window has a mean of 1.1, and so a threshold of 1.43.
CURVES = {
    "too short": ([1, 2], []),
    "still falling": ([5, 4, 3, 2, 1, 1.1], []),
    "open to the end": ([3, 2, 1, 1.1, 1.2, 1.3], [2, 3, 4, 5]),
    "from the first": ([1, 1.1, 1.2], [0, 1, 2]),
    "a tie starts it": ([2, 1, 1, 1.3], [1, 2, 3]),
    "extended back by three": ([1.42, 1.4, 1.3, 1.2, 1.1, 1, 1.1, 1.2], [2, 3, 4, 5, 6, 7]),
    "but not past a high one": ([1.4, 1.3, 2, 1.1, 1, 1.1, 1.2], [3, 4, 5, 6]),
    "five high are a bump": ([1, 1.1, 1.2, *[2] * 5, 1.4], [*range(9)]),
    "six high close it": ([1, 1.1, 1.2, *[2] * 6, 0.5, 0.4], [0, 1, 2]),
    "a high tail is left out": ([1, 1.1, 1.2, 1.42, 1.44, 2], [0, 1, 2, 3]),
    "so is divergence": ([1, 1.1, 1.2, NAN, NAN], [0, 1, 2]),
    "diverged too soon": ([1, 1.1, NAN, NAN, NAN], []),
}


@pytest.mark.parametrize(("losses", "expected"), CURVES.values(), ids=CURVES)
def test_swad_evaluates_the_mean_of_its_valley_or_else_the_last_stretch(losses, expected):
    assert list(valley(losses, 3, 6, 0.3)) == expected
    plain = weights_by_step(trial_of("erm"), 2 * len(losses))
    trial = trial_of("erm swad")
    for step, _ in train([trial], range(len(plain))):
        if step % 2:
            with trial.evaluating(lambda step=step: Validation(step, (losses[step // 2],), (0,))):
                actual = trial.network.weights()
            assert len(trial.keepers[1].state["recent"]) <= 6
    averaged = [plain[2 * index + half] for index in expected or [-1] for half in (0, 1)]
    torch.testing.assert_close(actual, mean_of(averaged))


@pytest.mark.parametrize("level", [0.5, 0.75, 0.99])
def test_eqrms_loss_is_the_quantile_of_scipys_kernel_estimate(level):
    risks = torch.tensor([0.2, 0.25, 0.9, 1.4], dtype=torch.float64)
    density = gaussian_kde(risks, 1.06 * 4**-0.2)
    actual = eqrm._quantile(risks, level).item()
    assert density.integrate_box_1d(-np.inf, actual) == pytest.approx(level)
    assert eqrm._quantile(torch.ones(3), level) == 1


def test_fishr_keeps_each_domains_own_average_when_batches_sample_them():
    every = torch.ones(4)
    state = {}
    hp = {"ema": 0.5, "lambda": 1, "anneal_steps": 0}
    network = Network(lambda x: x, torch.zeros(2, 1), torch.zeros(2))
    for sources in ([1, 3], [0, 3]):
        layout = Layout.of([2, 2], [2, 2], every).sampled(np.array(sources), every)
        batch = Batch(torch.full((4, 1), 2.0), torch.tensor([0, 1, 0, 1]), 0, layout, {})
        fishr.loss(network, batch, hp, state)
    # A weight's gradients are ±1, so their variance is 1.
    assert state["variances"][:, 0].tolist() == [0.5, 0.5, 0, 0.75]


@pytest.mark.parametrize("name", ["mldg", "eqrm", "fishr"])
def test_with_one_source_these_are_erm(name):
    actual = weights_by_step(trial_of(name, sizes=(12,), anneal_steps=0), 3)
    torch.testing.assert_close(actual, weights_by_step(trial_of("erm", sizes=(12,)), 3))


def test_mldg_learns_from_two_sources_where_domainbeds_default_would_leave_none():
    actual, expected = (weights_by_step(trial_of("mldg", test_domains=n), 3) for n in (2, 1))
    torch.testing.assert_close(actual, expected)
    assert not torch.equal(actual[0][0], actual[-1][0])


def test_a_gradient_of_any_layout_updates_the_right_weights():
    learner = Learner(torch.zeros(2, 3), lr=1)
    learner.update([gradient := torch.tensor([[1.0, -1], [1, -1], [1, 1]]).T])
    torch.testing.assert_close(learner.weights(), [-gradient])
    with pytest.raises(ValueError, match=r"shape \(3, 2\) for a parameter of \(2, 3\)"):
        learner.update([gradient.T])


def test_a_graph_from_before_an_update_is_refused_and_not_silently_wrong():
    network = trial_of("erm").network
    x = torch.ones(1, 5, dtype=torch.float64)
    network.descend(loss := network(x).square().sum())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        network.gradient(loss)


def test_gradients_flow_through_a_look_ahead():
    trial = trial_of("erm")
    network = trial.network
    batch, _ = next(trial.batches(range(1)))

    def after_a_step(*weights):
        here = network.at(weights)
        pairs = zip(weights, here.gradient(batch.risk(here), create_graph=True), strict=True)
        return batch.risk(network.at(w - 0.5 * g for w, g in pairs))

    assert torch.autograd.gradcheck(after_a_step, network.copy().parameters())


def small_vit():
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "image_size": 64}
    config = transformers.ViTConfig(num_hidden_layers=8, **sizes)
    return Pooled(transformers.ViTModel(config), Encoding("transformers", "vit", image_size=64))


RESNET = [(16, 16, 64), (16, 16, 64), (8, 8, 128), (4, 4, 256), (2, 2, 512)]
STAGES = {
    "torchvision": (torchvision.models.resnet18, RESNET),
    "timm": (lambda: timm.create_model("resnet18"), RESNET),
    "convnext": (
        lambda: timm.create_model("convnext_atto"),
        [(16, 16, 40), (16, 16, 40), (8, 8, 80), (4, 4, 160), (2, 2, 320)],
    ),
    "regnet": (
        lambda: timm.create_model("regnety_002", num_classes=0),
        [(16, 16, 24), (8, 8, 56), (4, 4, 152), (2, 2, 368)],
    ),
    "vit": (small_vit, [(17, 8)] * 5),
    "head": (lambda: two_layer_network(64, 3, 2).body, []),
}


@pytest.mark.parametrize(("build", "shapes"), STAGES.values(), ids=STAGES)
def test_a_backbones_stages_are_its_stem_and_four_more(build, shapes):
    body = build().eval()
    x = torch.rand(2, 3, 64, 64)
    with recording_stages(body) as actual:
        body(x)
    body(x)
    assert [stage.shape[1:] for stage in actual] == shapes
    if shapes == RESNET:
        torch.testing.assert_close(
            actual[0].movedim(-1, 1), body.maxpool(body.bn1(body.conv1(x)).relu())
        )
        torch.testing.assert_close(actual[3], body.layer3(actual[2].movedim(-1, 1)).movedim(1, -1))


@needs_cuda
@pytest.mark.parametrize(
    "names", ["dann", "cdann", "mldg", "fish", "and_mask", "eqrm", "rdm", "sam sma", "miro lpft"]
)
def test_a_gpu_gives_the_cpus_weights_and_takes_over_its_checkpoint(names):
    first, second = (
        trial_of(names, small_backbone(), (2, 4, 4), device=device, anneal_steps=2, average_from=1)
        for device in ("cpu", "cuda")
    )
    weights_by_step(first, 3)
    second.restore(deepcopy(first.snapshot()))
    for trial in (first, second):
        list(train([trial], range(3, 6)))
    torch.testing.assert_close(
        second.network.weights(), first.network.weights(), check_device=False
    )
