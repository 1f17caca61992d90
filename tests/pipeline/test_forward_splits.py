"""`splits: forward`, which trains on earlier domains and tests on the next. Data are synthetic."""

import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torchvision

from dgflow.api.snakemake_call import SnakemakeCall
from dgflow.core.errors import DgflowError
from dgflow.data.links import names_among
from dgflow.data.splits import Split
from dgflow.evaluation.comparison import expected_later_score
from dgflow.evaluation.prediction_intervals import PredictionInterval
from dgflow.jobs.index import Index
from dgflow.methods.cross_validated import FitMethod
from dgflow.methods.registry import read_run
from dgflow.methods.rows import assign_rows, make_folds
from dgflow.models.record import SavedModel
from dgflow.networks.sweep import Sweep
from dgflow.studies.compare.jobs import ExportCandidate
from helpers import (
    amounts,
    config_for,
    experiment,
    image_files,
    listing,
    plan_of,
    run_here,
    run_job,
    stale,
    surveyed,
    write_files,
)

# In alphabetical order, these would be neither in the order of time nor in its reverse.
MONTHS = ["Nov 2019", "Dec 2019", "Jan 2020", "Feb 2020", "Mar 2020"]
METHODS = ["linear", "boosting", "ERM", "ensemble"]
RUNS = Path("results/runs/compare/toy/raw")


def rows_of_domain(name, size=60, seed=0):
    rng = np.random.default_rng([seed, *name.encode()])
    x, y = rng.normal(size=(2, size)).round(4)
    label = np.where(x + rng.normal(0, 0.5, size) > 0, "yes", "no")
    colour = rng.choice(["green", "red"], size)
    return pd.DataFrame({"domain": name, "x": x, "y": y, "colour": colour, "label": label})


def write(*domains):
    pd.concat(domains).to_csv("toy.csv", index=False)


def forward(dataset=None, **settings):
    quick = {"methods": ["linear"], "log2_c": [-4, 0, 4], "splits": "forward", "metric": "log_loss"}
    entry = {"path": "toy.csv"} | (dataset or {})
    return config_for(entry, experiment("compare", **quick | settings))


def splits_of(config):
    (unit,) = plan_of(config).units
    return unit.splits


def scores_by_month():
    runs = listing("compare_runs").sort_values("method")
    return {month: rows.reset_index(drop=True) for month, rows in runs.groupby("held_out")}


@pytest.fixture(scope="module")
def four_months(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forward")
    with chdir(folder):
        write(*map(rows_of_domain, MONTHS[:4]))
        run_here(forward(methods=METHODS), "all", "candidates")
    return folder


@pytest.fixture
def finished(four_months, project):
    shutil.copytree(four_months, project, dirs_exist_ok=True)


def unlike_the_past(name):
    """A domain that differs in everything that is fitted or judged across domains."""
    rows = rows_of_domain(name, size=400, seed=1)
    rows["x"] = 1000 + 50 * rows.x
    rows.loc[::7, "y"] = np.nan
    rows.loc[::2, "colour"] = "amber"
    rows.loc[::3, "label"] = "maybe"
    copies = [rows_of_domain(month).head(10).assign(domain=name) for month in MONTHS[:3]]
    return pd.concat([rows, *copies])


@pytest.mark.parametrize("n_kept", [3, 4], ids=["changed", "appended"])
def test_a_later_domain_changes_no_earlier_score_and_repeats_no_run(finished, n_kept):
    before = scores_by_month()
    earlier_runs = {str(run.relative_to("results")) for run in RUNS.glob("Jan*/*/*.npz")}
    assert len(earlier_runs) == len(METHODS) + 1

    write(*map(rows_of_domain, MONTHS[:n_kept]), unlike_the_past(MONTHS[n_kept]))
    config = forward(methods=METHODS)
    outdated_splits = {Path(run).parts[4][:3] for run in stale(config) if run.startswith("runs/")}
    assert outdated_splits == {MONTHS[n_kept][:3]}

    # Everything is computed afresh, so that equal scores do not merely come from the same files.
    shutil.rmtree("results")
    run_here(config, "compare_runs")
    after = scores_by_month()
    assert set(after) == set(MONTHS[2 : n_kept + 1])
    for month in MONTHS[2:n_kept]:
        pd.testing.assert_frame_equal(after[month], before[month], check_exact=True)


def test_later_domains_do_not_decide_what_is_a_copy_or_too_small(project):
    # The first two months share a row. A later month is full of near misses, which make that look
    # like chance, and is so large that all the others look too small beside it.
    rng = np.random.default_rng(0)
    columns = list("abcdef")

    def month(name, features):
        table = pd.DataFrame(features.round(4), columns=columns)
        return table.assign(domain=name, label=np.resize(["yes", "no"], len(table)))

    features = rng.normal(size=(3, 15, len(columns)))
    features[1, 0] = features[0, 0]
    months = list(map(month, MONTHS, features))
    near_misses = month(MONTHS[3], features[0, 0] + rng.integers(-1, 2, (900, 6)) / 10_000)

    def earliest_run():
        plan = run_here(forward(), "compare_runs")
        job = next(job for job in plan.jobs.of(FitMethod) if job.spec.split.test == (MONTHS[2],))
        (index,) = job.inputs["features"]
        return job.planned_key, Index.read(Path(index.output)).links

    write(*months)
    key, links = earliest_run()
    assert len(links) == 1
    write(*months, near_misses, month(MONTHS[4], rng.normal(size=(900, 6))))
    survey = surveyed("toy.csv")
    assert survey.small_domains == sorted(MONTHS[:3])
    assert names_among(survey.links, MONTHS[:3]) != links
    assert earliest_run() == (key, links)


def test_every_fold_validates_on_a_later_domain_than_it_trains_on(project):
    names = [f"batch{number}" for number in range(1, 12)]
    write(*(rows_of_domain(name, size=2 if name == "batch9" else 60) for name in names))
    plan = run_here(forward(held_out=["batch11"]), "compare_runs")
    job = next(job for job in plan.jobs.of(FitMethod) if job.spec.method.name == "linear")
    dataset = Index.read(Path(job.inputs["features"][0].output)).read_dataset()

    def numbers(rows):
        return {1 + names.index(dataset.domains[code]) for code in dataset.domain[rows]}

    rows = assign_rows(dataset, job.spec)
    assert numbers(rows.train) == set(range(1, 11))
    _, folds = make_folds(dataset, rows.train, job.spec)
    assert [numbers(fold.validation) for fold in folds] == [{5}, {6}, {7}, {8}, {10}]
    for fold in folds:
        assert numbers(fold.train) == set(range(1, min(numbers(fold.validation))))


def test_a_network_is_selected_on_the_latest_source_and_then_learns_from_it(finished):
    def head_run():
        (path,) = RUNS.glob("Feb*/seed0/ERM*.npz")
        return read_run(path)

    run = head_run()
    assert list(run.train_sizes) == MONTHS[:2]
    (validation,) = run.validation_outputs(run.configurations[0])
    assert [run.domains[code] for code in validation.groups] == [MONTHS[2]] * 60

    # With one checkpoint to choose, only training can carry January's labels into February's test.
    outputs = []
    for labels in (["yes", "no"], ["no", "yes"]):
        months = [rows_of_domain(name) for name in MONTHS[:4]]
        months[2]["label"] = months[2].label.map(dict(zip(["yes", "no"], labels, strict=True)))
        write(*months)
        settings = {"trials": 1, "steps": 1, "stratify": False, "held_out": [MONTHS[3]]}
        run_here(forward(methods=["ERM"], **settings), "compare_runs")
        run = head_run()
        outputs.append([run.validation_outputs(run.configurations[0])[0].probabilities])
        outputs[-1].append(run.test_outputs(run.configurations[0]).probabilities)
    (first_validation, first_test), (second_validation, second_test) = outputs
    np.testing.assert_array_equal(first_validation, second_validation)
    assert not np.allclose(first_test, second_test)


def test_exported_models_are_selected_and_calibrated_on_later_domains(finished):
    def exported(method):
        model = SavedModel.read(Path(f"results/models/compare/toy/raw/{method}.npz"))
        return model.choice.rule, model.calibration.domains

    assert exported("linear") == ("later_domains", MONTHS[1:4])
    assert exported("ERM") == ("latest_domain", MONTHS[3:4])


def test_the_report_goes_in_the_order_of_time(finished):
    assert Path("results/figures/compare_over_time_toy.png").exists()
    report = Path("results/report.html").read_text()
    assert "Scores over time" in report
    assert "from Nov 2019 to Feb 2020, and tests begin at Jan 2020" in report
    assert "left out in turn" not in report
    columns = pd.read_csv("results/tables/compare_by_domain_toy.csv").columns
    assert [name for name in columns if name in MONTHS] == MONTHS[2:4]


def test_a_small_domain_is_trained_on_but_is_no_start(project):
    sizes = {"t1": 2, "t2": 60, "t3": 60, "t4": 60, "t5": 2, "t6": 60}
    write(*(rows_of_domain(name, size) for name, size in sizes.items()))
    assert splits_of(forward()) == {
        "t4": Split(("t4",), train=("t1", "t2", "t3"), forward=True),
        "t6": Split(("t6",), train=("t1", "t2", "t3", "t4", "t5"), forward=True),
    }


def test_an_order_can_be_stated_where_the_names_have_none(project, cli, monkeypatch):
    monkeypatch.setattr(SnakemakeCall, "execute", lambda call: 0)
    monkeypatch.setattr("dgflow.api.preview.measure_core_slowdown", lambda: 1)
    seasons = ["spring", "summer", "autumn"]
    write(*map(rows_of_domain, seasons))
    assert "do not show their order" in cli("compare", "toy.csv", "--splits", "forward", status=2)
    printed = cli("compare", "toy.csv", "--splits", "{forward: [spring, summer, autumn]}")
    assert "in order   spring, summer, autumn" in printed
    assert splits_of(None) == {"autumn": Split(("autumn",), (), ("spring", "summer"), True)}


@pytest.mark.parametrize(
    ("n_domains", "dataset", "settings", "words"),
    [
        (2, {}, {}, "forward needs three domains"),
        (3, {}, {"held_out": ["t1"]}, "'t1' is too early to test on"),
        (3, {}, {"splits": {"forward": ["t0", "t1"]}}, 'lacks "t2"'),
        (3, {}, {"splits": {"forward": ["t0", "t1", "t1", "t2"]}}, "more than once"),
        (3, {"duplicates": "drop"}, {}, "a later copy could remove"),
        (110, {}, {}, "`period`"),
    ],
)
def test_what_cannot_go_forward_is_refused(project, n_domains, dataset, settings, words):
    write(*(rows_of_domain(f"t{number}", size=10) for number in range(n_domains)))
    with pytest.raises(DgflowError, match=words):
        plan_of(forward(dataset, **settings))


def test_an_interval_is_checked_with_earlier_errors_alone():
    errors = {"a": np.full(50, 1.0), "b": np.full(50, 2.0), "c": np.full(50, 1.5)}
    assert PredictionInterval.calibrate(errors, forward=True).coverage == {"b": 0, "c": 1}
    later_errors = errors | {"d": np.full(50, 9.0)}
    assert PredictionInterval.calibrate(later_errors, forward=True).coverage["b"] == 0


def test_the_expected_score_has_no_hindsight():
    # The second candidate wins overall, but until the last domain the first one had been ahead.
    scores = np.array([[[0.7, 0.7, 0.7]], [[0.6, 0.6, 1.0]]])
    hindsight = np.mean([0.6 - 0.7, 1.0 - 0.7])
    expected = expected_later_score(scores, tiers=[0, 0], margin=0, resolution=0.001)
    assert expected == pytest.approx(scores[1].mean() - hindsight)


def test_an_algorithm_that_validates_while_it_trains_says_what_it_missed(project):
    write(*map(rows_of_domain, MONTHS[:4]))
    run_here(forward(methods=["CORAL", "ERM+SWAD", "ERM+DiWA"], held_out=MONTHS[3]), "compare_runs")
    runs = [read_run(path) for path in RUNS.glob("*/seed0/*balanced.npz")]
    assert {run.rule for run in runs} == {"latest_domain"}
    assert {run.method.name for run in runs if not run.notes} == {"CORAL"}
    assert {run.method.name for run in runs if run.notes} == {"ERM+SWAD", "ERM+DiWA"}


def test_a_fine_tune_is_validated_later_and_exported_from_its_second_stage(project, monkeypatch):
    write_files(project / "images", image_files(domains=["day2", "day9", "day10"], each=5))
    torch.manual_seed(0)
    torch.save(torchvision.models.shufflenet_v2_x0_5().state_dict(), "small.pt")
    backbone = {"library": "torchvision", "model": "shufflenet_v2_x0_5", "image_size": 16}
    study = experiment("compare", backbones=["small"], methods=["ERM"], splits="forward")
    study |= {"finetune": True, "trials": 1, "steps": 2, "search": {"batch_size": 4}}
    config = config_for("images", study, backbones={"small": backbone | {"path": "small.pt"}})
    plan = run_here(config, "compare_runs")

    (export,) = [job for job in plan.jobs.of(ExportCandidate) if job.output.endswith("ERM.npz")]
    ((refit,),) = export.on_demand.values()

    def refitted_head():
        run_job(plan, refit)
        run = read_run(Path(refit.output))
        assert list(run.train_sizes) == ["day2", "day9"]
        return run.model_arrays(run.configurations[0])["head.weight"]

    after_both_stages = refitted_head()
    monkeypatch.setattr(Sweep, "_train_again_on_all_sources", lambda *arguments: None)
    assert not np.array_equal(refitted_head(), after_both_stages)


def test_a_regression_goes_forward_with_its_intervals(project):
    table = amounts(
        sizes=[60] * 4, domains=["2020-01-15", "2020-04-15", "2020-07-15", "2020-10-15"]
    )
    table.to_csv("toy.csv", index=False)
    study = experiment("compare", methods=["linear", "ERM"], splits="forward")
    run_here(config_for({"path": "toy.csv", "period": "quarter"}, study), "models")
    model = SavedModel.read(Path("results/models/compare/toy/recommended.npz"))
    assert model.interval.domains == ["2020-Q3", "2020-Q4"]
    assert list(model.interval.coverage) == ["2020-Q4"]
