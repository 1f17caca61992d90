"""The setting `tune`, the name ERM++ and the add-on DiWA, from the config to the exported model."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import dgflow
from dgflow.core.errors import DgflowError
from dgflow.core.store import read_arrays
from dgflow.networks import sweep
from dgflow.networks.algorithms import Algorithms
from dgflow.networks.jobs import FineTune, NetworkRun, TrainHeads
from dgflow.training.search import LogUniform
from helpers import (
    blobs,
    config_for,
    experiment,
    image_files,
    listing,
    plan_of,
    run_here,
    run_job,
    write_files,
)
from interruptions import stopping_at_save

pytestmark = pytest.mark.usefixtures("project")


def on_images(methods=("ERM",), backbone="tiny", **settings):
    """A config that fine-tunes a tiny DINOv2 with random weights."""
    write_files(Path("images"), image_files(each=10))
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Dinov2Config(image_size=16, patch_size=8, initializer_range=0.3, **sizes)
    transformers.Dinov2Model(config).save_pretrained("tiny")

    study = experiment("compare", backbones=[backbone], methods=list(methods), held_out=["a"])
    study |= {"finetune": True, "steps": 5, "search": {"batch_size": 4, "lr": [0.01, 0.005]}}
    backbones = {"tiny": {"library": "transformers", "path": "tiny"}}
    return config_for("images", study | settings, backbones=backbones)


def on_features(arrays=None, study="compare", **settings):
    np.savez("toy.npz", **arrays or blobs())
    search = {"lr": [0.05, 0.03, 0.04]}
    defaults = {"methods": ["ERM+DiWA"], "held_out": ["a"], "trials": 3, "search": search}
    return config_for("toy.npz", experiment(study, **defaults | settings))


def training_job(plan):
    (job,) = [job for job in plan.units[0].runs if isinstance(job.spec, TrainHeads | FineTune)]
    return job


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("erm", "ERM"),
        ("erm++", "ERM++"),
        ("ERMPlusPlus", "ERM++"),
        ("ERM+++DiWA", "ERM+++DiWA"),
        ("erm++ + diwa", "ERM+++DiWA"),
        ("ERM+DiWA+SWAD", "ERM+SWAD+DiWA"),
    ],
)
def test_two_plus_signs_belong_to_a_name_and_one_joins_an_add_on(written, name):
    assert Algorithms({}).find("methods", written).name == name


def test_erm_and_erm_plus_plus_are_two_rows_and_either_is_the_baseline():
    search = {"ERM++.linear_lr": 0.02}
    run_here(
        on_features(methods=["ERM", "ERM++"], baseline="ERM++", search=search),
        "leaderboard",
        "trials",
    )
    assert {"ERM", "ERM++"} <= set(listing("leaderboard").method)
    rates = listing("trials").groupby("algorithm").linear_lr.max()
    assert rates["ERM++"] == 0.02 and np.isnan(rates["ERM"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tune": "lora"}, "`tune: lora` .* `finetune` is false. Set `finetune: true`"),
        (
            {"trials": 1, "search": {}},
            r"trials: ERM\+DiWA averages its trials, so it needs at least 2",
        ),
        ({"study": "variance"}, r"ERM\+DiWA averages .* Run it in the study `compare`"),
        ({"methods": ["ERM+LPFT+DiWA"]}, "DiWA already starts .* Drop LPFT"),
        ({"methods": ["ERM+++SMA"]}, r"ERM\+\+ and SMA both choose the weights"),
    ],
)
def test_settings_that_cannot_work_stop_the_plan(settings, message):
    with pytest.raises(DgflowError, match=message):
        plan_of(on_features(**settings))


@pytest.mark.parametrize("backbone", ["resnet18", "resnet18_a1", "tiny"])
def test_a_convolutional_backbone_stops_the_plan(backbone):
    config = on_images(backbone=backbone, tune="attention")
    transformers.ConvNextConfig().save_pretrained("tiny")
    with pytest.raises(DgflowError, match=f"tune: .* the backbone '{backbone}' has none"):
        plan_of(config)


def test_a_backbone_whose_name_does_not_tell_stops_its_job(monkeypatch):
    monkeypatch.setattr("dgflow.networks.finetuning.attention_layers", lambda backbone: [])
    with pytest.raises(DgflowError, match=r"'tiny' has none\. Set `tune: all`"):
        run_here(on_images(tune="lora"), "trials")


def test_each_way_of_tuning_has_its_own_key_and_lora_has_higher_rates():
    jobs = {
        tune: training_job(plan_of(on_images(tune=tune, trials=1, search={})))
        for tune in ("all", "attention", "lora")
    }
    assert len({job.planned_key for job in jobs.values()}) == 3
    assert [job.spec.common_space["lr"].default for job in jobs.values()] == [5e-5, 5e-5, 5e-4]


@pytest.mark.parametrize(("method", "tune"), [("ERM+DiWA", "lora"), ("ERM++", "attention")])
def test_the_exported_model_has_plain_weights_and_predicts_as_its_refit_did(method, tune):
    run_here(on_images([method], tune=tune, steps=9), "candidates")
    (file,) = Path("results/models/compare/toy/tiny").glob("ERM*.npz")
    header, arrays = read_arrays(file)
    assert header["method"] == method
    assert not any("parametrizations" in name for name in arrays)

    # The refit validated on some of these images, with the network that it trained.
    choice = header["choice"]
    refits = map(NetworkRun.read, Path("results/refits/compare/toy/tiny").glob("ERM*/*.npz"))
    ((run, selected),) = [
        (run, configuration)
        for run in refits
        for configuration in run.configurations
        if (configuration.trial, configuration.setting) == (choice["trial"], choice["step"])
    ]
    (expected,) = run.validation_outputs(selected)
    probabilities = dgflow.load(file).predict_proba(sorted(Path("images").rglob("*.png")))
    log_odds = np.diff(np.log(probabilities)) * header["calibration"]["temperature"]
    distances = np.abs(log_odds - np.diff(np.log(expected.probabilities)).T)
    assert distances.min(axis=0).max() < 1e-4


def test_the_average_is_the_mean_of_trials_that_began_alike(monkeypatch):
    average_trials = sweep.average_trials
    make_trial = sweep.Sweep.trial
    starts = []
    best_weights = {}

    def note_start(self, number):
        trial = make_trial(self, number)
        starts.append(trial.network.weights())
        return trial

    def note_best_weights(histories, *arguments):
        best_weights.update({history.trial: history.weights_to_average for history in histories})
        return average_trials(histories, *arguments)

    monkeypatch.setattr(sweep.Sweep, "trial", note_start)
    monkeypatch.setattr(sweep, "average_trials", note_best_weights)
    plan = run_here(on_features(keep_weights=True), "trials")
    run = NetworkRun.read(Path(training_job(plan).output))

    for start in starts[1:]:
        torch.testing.assert_close(start, starts[0], rtol=0, atol=0)
    (configuration,) = run.configurations
    members = run.trials[configuration.trial].members
    assert len(members) > 1 and run.n_tried == 3
    weights = run.model_arrays(configuration)
    for name, array in weights.items():
        expected = np.mean([best_weights[number][name].numpy() for number in members], axis=0)
        np.testing.assert_allclose(array, expected, atol=1e-6)

    x = blobs()["X"][blobs()["domain"] == "a"]
    x = run.preprocessing().transform(x)
    hidden = np.maximum(x @ weights["body.0.weight"].T + weights["body.0.bias"], 0)
    scores = np.exp(hidden @ weights["head.weight"].T + weights["head.bias"])
    expected = scores / scores.sum(axis=1, keepdims=True)
    # The run has the examples in another order.
    actual = run.test_outputs(configuration).probabilities
    np.testing.assert_allclose(np.sort(actual, axis=0), np.sort(expected, axis=0), atol=1e-5)


def test_the_configs_interval_of_rates_stays_logarithmic_for_an_average():
    search = {"lr": {"default": 1e-3, "low": 1e-6, "high": 1e-2}}
    spec = training_job(plan_of(on_features(search=search))).spec
    assert isinstance(spec.common_space["lr"], LogUniform)


def test_the_test_domain_cannot_affect_the_average():
    def averaged(arrays):
        plan = run_here(on_features(arrays, keep_weights=True), "trials")
        run = NetworkRun.read(Path(training_job(plan).output))
        return run.trials[-1].members, run.model_arrays(run.configurations[0])

    changed = blobs()
    is_held_out = changed["domain"] == "a"
    changed["X"][is_held_out] *= -3
    changed["label"][is_held_out] = np.roll(changed["label"][is_held_out], 1)
    np.testing.assert_equal(averaged(changed), averaged(blobs()))


def test_a_trial_that_diverges_stays_out_of_the_average():
    plan = run_here(on_features(search={"lr": [0.05, 1e30, 0.04]}), "trials")
    *trials, average = NetworkRun.read(Path(training_job(plan).output)).trials
    assert trials[1].flags and not average.flags
    assert 1 not in average.members


def test_an_averaged_fine_tune_starts_from_a_fitted_head_and_resumes(capsys):
    plan = run_here(on_images(["ERM+SWAD+DiWA"], tune="lora", keep_weights=True), "trials")
    job = training_job(plan)
    unbroken_header, unbroken = read_arrays(Path(job.output))
    *trials, _ = unbroken_header["trials"]
    assert [trial["checkpoints"][0]["validation"] for trial in trials] == [1, 1]

    with stopping_at_save(7):
        run_job(plan, job)
    run_job(plan, job)
    assert "Resuming after step 1 of trial 1" in capsys.readouterr().out
    header, resumed = read_arrays(Path(job.output))
    assert header["trials"] == unbroken_header["trials"]
    np.testing.assert_equal(dict(resumed), dict(unbroken))
