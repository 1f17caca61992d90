"""Heads, fine-tuning and the study `variance` on a numeric label, from planning to the model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import dgflow
from dgflow.core.errors import DgflowError
from dgflow.core.store import read_arrays
from dgflow.estimate.timings import time_heads_step
from dgflow.evaluation.metrics import METRICS
from dgflow.experiments.selected import select_model
from dgflow.inputs.typed_features import read_typed_features
from dgflow.jobs.index import Index
from dgflow.methods.dense import DensePredictor
from dgflow.networks.algorithms import Algorithms
from dgflow.networks.jobs import NetworkRun, TrainHeads
from helpers import (
    OWN_ALGORITHM,
    amounts,
    config_for,
    experiment,
    listing,
    plan_of,
    run_here,
    run_job,
    stored_project,
)
from interruptions import stopping_at_save

pytestmark = pytest.mark.usefixtures("project")
QUICK = {"held_out": ["a"], "steps": 40, "checkpoint_interval": 13, "search": {"lr": [0.05, 0.02]}}
CLASSIFIER = """\
from torch.nn.functional import cross_entropy


def loss(network, batch, hp, state):
    return cross_entropy(network(batch.x), batch.y[:, None])
"""


def config_with(table, study, source=OWN_ALGORITHM, **settings):
    table.to_csv("toy.csv", index=False)
    Path("mine.py").write_text(source)
    study = experiment(study, **QUICK | settings)
    return config_for(
        "toy.csv", study, algorithms={"Mine": {"path": "mine.py"}}, precision="float32"
    )


def train_head(table, method, **settings):
    """Train one method, and return its run and its dataset."""
    config = config_with(table, "compare", methods=[method], keep_weights=True, **settings)
    (job,) = [job for job in plan_of(config).jobs.of(TrainHeads) if job.spec.split.test]
    run_here(config, job.output)
    dataset = Index.read(Path(job.inputs["features"][0].output)).read_dataset()
    return NetworkRun.read(Path(job.output)), dataset


@pytest.mark.parametrize(
    ("method", "settings"),
    [("ERM", {"trials": 6}), ("VREx+SWAD", {}), ("Mine+SMA", {}), ("ERM+DiWA", {})],
)
def test_a_head_does_not_depend_on_the_labels_units_or_offset(method, settings):
    results = []
    for factor, offset in [(1, 0), (1 / 64, 1e9), (1e-6, 0)]:
        table = amounts()
        table["label"] = factor * table.label + offset
        run, dataset = train_head(table, method, **settings)
        best = min(run.configurations, key=lambda configuration: configuration.validation["mae"])
        predictions = run.test_outputs(best).probabilities

        # The stored weights give the same predictions, with no further scaling.
        features, columns = read_typed_features(dataset)
        features = run.preprocessing().transform_dataset(features, columns)
        predictor = DensePredictor.from_arrays(run.model_arrays(best))
        outputs = predictor.outputs(features[dataset.within(["a"])])
        np.testing.assert_allclose(outputs, predictions, rtol=0, atol=1e-3 * factor)

        labels = dataset.label[dataset.within(["a"])]
        error = np.abs(predictions[:, 0] - labels).mean()
        assert best.test["a"]["mae"] == pytest.approx(error)
        assert error < 0.6 * np.abs(labels - np.median(labels)).mean()
        results.append((predictions - offset) / factor)
    np.testing.assert_allclose(results[1:], [results[0]] * 2, rtol=0, atol=0.01)


def test_the_label_is_standardised_on_the_training_rows_alone():
    table = amounts()
    table.loc[table.domain == "a", "label"] *= 1000
    run, dataset = train_head(table, "ERM")
    is_training_row = np.ones(len(dataset.label), bool)
    is_training_row[run.arrays("rows")["rows"]] = False
    labels = dataset.label[is_training_row]
    assert len(labels) == sum(run.train_sizes.values())
    assert (run.amounts.mean, run.amounts.deviation) == pytest.approx((labels.mean(), labels.std()))


def test_each_stage_of_a_forward_split_standardises_on_its_own_training_rows():
    table = amounts()
    table.loc[table.domain == "b", "label"] += 1000
    run, dataset = train_head(table, "ERM", splits={"forward": [*"abc"]}, held_out=["c"])
    # The first stage validates on b, so it must know nothing of that domain's labels.
    assert run.amounts.mean == pytest.approx(200, abs=10)

    features, columns = read_typed_features(dataset)
    features = run.preprocessing().transform_dataset(features, columns)[dataset.within(["c"])]
    for configuration in run.configurations:
        predictions = run.test_outputs(configuration).probabilities
        assert predictions.mean() > 500
        outputs = DensePredictor.from_arrays(run.model_arrays(configuration)).outputs(features)
        np.testing.assert_allclose(outputs, predictions, rtol=1e-5)


def test_the_time_of_a_step_can_be_estimated():
    plan = plan_of(config_with(amounts(), "compare", methods=["ERM"]))
    spec = plan.jobs.of(TrainHeads)[0].spec
    assert time_heads_step(spec, [*"abc"], 4, 1, plan.runtime, torch.device("cpu"), "float32") > 0


def test_a_resumed_search_with_halving_gives_the_same_bits():
    config = config_with(amounts(), "compare", methods=["GroupDRO"], trials=6, keep_weights=True)
    plan = run_here(config, "trials")
    (job,) = plan.jobs.of(TrainHeads)
    expected_header, expected = read_arrays(Path(job.output))
    assert expected_header["stopped_weak_trials"]
    Path(job.output).unlink()

    with stopping_at_save(20):
        run_job(plan, job)
    run_job(plan, job)
    header, arrays = read_arrays(Path(job.output))
    assert header["finalists"] == expected_header["finalists"]
    np.testing.assert_equal(dict(arrays), dict(expected))


def test_a_diverging_trial_is_flagged_and_never_selected():
    run, _ = train_head(amounts(), "ERM", search={"lr": [0.05, 1e30]})
    assert run.trials[0].flags == []
    assert "diverged" in run.trials[1].flags
    assert {configuration.trial for configuration in run.configurations} == {0}


def test_an_undeclared_classifier_stops_the_run_and_the_check_notes_it(cli):
    with pytest.raises(DgflowError, match=r"Mine: it calls `cross_entropy`.*NEEDS_CLASSES = True"):
        train_head(amounts(), "Mine", source=CLASSIFIER)
    source = CLASSIFIER.replace("[:, None]", "")
    Path("mine.py").write_text(source)
    assert "note    it cannot train on a regression" in cli("check", "mine.py")
    code = Algorithms({"Mine": Path("mine.py")}).known["mine"].source

    Path("mine.py").write_text(f"NEEDS_CLASSES = False\n{source}")
    assert "FAILED  it cannot train on a regression" in cli("check", "mine.py", status=1)
    Path("mine.py").write_text(f"NEEDS_CLASSES = True\n{source}")
    assert "skips it in regression" in cli("check", "mine.py")
    assert Algorithms({"Mine": Path("mine.py")}).known["mine"].source == code


def test_the_study_complexity_refuses_a_numeric_label():
    with pytest.raises(DgflowError, match="'toy' has a numeric label"):
        plan_of(config_with(amounts(), "complexity"))


def test_a_comparison_skips_what_needs_classes_and_exports_a_head():
    table = amounts()
    table["label"] += 1e9
    methods = ["ERM", "RSC", "CDANN+SWAD", "Mine"]
    source = f"NEEDS_CLASSES = True\n{CLASSIFIER}"
    run_here(config_with(table, "compare", source, methods=methods, held_out=["a", "b", "c"]))
    assert set(listing("leaderboard").method) == {"constant", "ERM"}
    assert "because each needs classes" in Path("results/report.html").read_text()
    assert listing("trials").ood_mae.between(5, 15).all()

    model = dgflow.load("results/models/compare/toy/recommended.npz")
    assert np.abs(model.predict(table.filter(like="f")) - table.label).mean() < 10


@pytest.mark.parametrize(
    ("tune", "method"), [("all", "MIRO+LPFT"), ("attention", "ERM+DiWA"), ("lora", "ERM")]
)
def test_a_fine_tuned_model_predicts_as_its_run_did(project, tune, method):
    stored_project(project)
    rng = np.random.default_rng(0)
    brightness = rng.uniform(0, 200, 45)
    paths = [f"picture{number}.png" for number in range(45)]
    for path, level in zip(paths, brightness, strict=True):
        Image.fromarray((level + rng.uniform(0, 50, (8, 8, 3))).astype(np.uint8)).save(path)
    table = pd.DataFrame({"path": paths, "domain": [*"abc"] * 15, "label": 1e9 + brightness / 100})
    table.to_csv("toy.csv", index=False)
    quick = {"steps": 3, "held_out": ["a"], "search": {"lr": 0.001, "batch_size": 4}}
    study = experiment("compare", ["toy"], ["vit"], methods=[method], finetune=True, **quick)
    run_here(config_for("toy.csv", study | {"tune": tune}, precision="float32"), "candidates")

    (model_file,) = Path("results/models").rglob(f"{method[:3]}*.npz")
    predicted = dgflow.load(model_file).predict(paths)
    refits = [NetworkRun.read(file) for file in Path("results/refits").rglob(f"{method}/*.npz")]
    selected = select_model(refits, METRICS["mae"])
    ((labels, expected, _),) = selected.run.validation_outputs(selected.configuration)
    rows = np.abs(labels[:, None] - table.label.to_numpy()).argmin(axis=1)
    np.testing.assert_allclose(predicted[rows], expected[:, 0], rtol=0, atol=1e-4)
    assert np.ptp(expected) > 0.01


def test_the_study_variance_reports_mean_absolute_errors():
    methods = ["ERM", "RVP", "VREx", "WeightingCorrection", "RSC"]
    settings = {"held_out": ["a", "b"], "batches": ["proportional"], "seeds": [0, 1]}
    table = amounts()
    run_here(config_with(table, "variance", methods=methods, **settings), "all", "predictions")
    runs = listing("variance_runs").set_index(["method", "seed", "held_out"]).sort_index()

    (file,) = Path("results/predictions").rglob("*.parquet")
    predictions = pd.read_parquet(file)
    errors = (predictions.predicted - predictions.label).abs()
    by_run = errors.groupby([predictions.algorithm, predictions.seed, predictions.held_out])
    np.testing.assert_allclose(runs.ood_mae, by_run.mean(), rtol=1e-5)

    trials = listing("trials").groupby(["algorithm", "seed", "held_out"]).id_mae
    assert (runs.id_mae.to_numpy() < trials.max().to_numpy()).mean() > 0.5

    # A lower error is a gain, in percent of the best constant's error.
    means = runs.id_mae.groupby("method").mean()
    saved = means[["RVP", "VREx"]].min() - means.WeightingCorrection
    constant_error = (table.label - table.label.median()).abs().mean()
    effect = listing("claims").set_index("claim").effect[6]
    assert effect == pytest.approx(100 * saved / constant_error, abs=0.01)

    report = Path("results/report.html").read_text()
    assert "RSC was not run on toy, raw, as it needs classes" in report
    assert "MAE by held-out domain" in report


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"group_by": "class"}, "no classes to group by"),
        ({"methods": ["RSC"]}, "RSC needs classes"),
    ],
)
def test_the_study_variance_refuses_what_needs_classes(settings, message):
    with pytest.raises(DgflowError, match=message):
        plan_of(config_with(amounts(), "variance", **settings))
