"""No example is scored by a model that was trained on a copy of it, or on its group."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dgflow.core.errors import DgflowError
from dgflow.inputs.jobs import IndexFeatures
from dgflow.jobs.index import Index
from dgflow.methods.base import REFIT
from dgflow.methods.linear import FitLinear
from dgflow.methods.rows import assign_rows, make_folds
from dgflow.networks.jobs import NetworkRun, TrainHeads
from dgflow.networks.sweep import Sweep
from dgflow.studies.linear.jobs import FitPath, LinearRun, RefitPath, VaryDomains
from dgflow.svc.search import PathFitter
from helpers import (
    blobs,
    config_for,
    encoded,
    experiment,
    listing,
    offered,
    plan_of,
    run_here,
    run_job,
    stale,
    stored_project,
    surveyed,
    write_files,
)

pytestmark = pytest.mark.usefixtures("project")
FEATURES = "results/indexes/features/toy/raw.json"
FORMATS = ("PNG", "JPEG", "WEBP")


def photos_in_three_formats(domain_of):
    """Return 120 photos with four arbitrary labels. `domain_of` takes a photo and a format."""
    rng = np.random.default_rng(0)
    files = {}
    for number in range(120):
        colours = Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8))
        photo = colours.resize((24, 24), Image.Resampling.BICUBIC)
        label = rng.integers(4)
        for version, kind in enumerate(FORMATS):
            name = f"{domain_of(number, version)}/class{label}/{number}.{kind.lower()}"
            files[name] = encoded(photo, kind)
    return write_files(Path("data"), files)


def linear_accuracy(**dataset):
    """Return the accuracy on held-out domains, and on the test parts of domains that were seen."""
    study = experiment("linear", log2_c=[4], selection=["oracle"])
    plan = run_here(config_for({"path": "data", **dataset}, study), "linear_runs")
    runs = [LinearRun.read(Path(job.output)) for job in plan.jobs.of(FitPath)]
    return np.mean([run.curves.oracle for run in runs]), np.mean([run.curves.seen for run in runs])


def test_photos_that_were_saved_again_score_no_better_than_chance():
    photos_in_three_formats(lambda number, version: "abcd"[(number + version) % 4])
    assert linear_accuracy(duplicates="allow")[0] > 0.95
    assert max(linear_accuracy()) < 0.4


def test_copies_within_a_domain_stay_on_one_side():
    photos_in_three_formats(lambda number, version: "ab"[number % 2])
    assert linear_accuracy(duplicates="allow")[1] > 0.6
    assert linear_accuracy()[1] < 0.4


def test_domains_that_are_copies_of_each_other_stop_the_run_and_name_a_way_on():
    photos_in_three_formats(lambda number, version: FORMATS[version])
    with pytest.raises(DgflowError, match="nothing is left to train on") as raised:
        linear_accuracy()
    (setting,) = offered(str(raised.value), "duplicates")
    assert linear_accuracy(**setting)[0] > 0.95


def linked_table():
    """Save five domains with rounded copies and shared groups, and return each row's origin."""
    rng = np.random.default_rng(0)
    data = blobs(sizes=(60,) * 5, width=12)
    origin = np.arange(300)
    originals, copies, group_mates = rng.permutation(300)[:120].reshape(3, 40)
    data["X"][copies] = data["X"][originals].round(2)
    origin[copies] = origin[group_mates] = originals
    # A copy has no group, so it is linked to its original's group only through the original.
    data["group"] = np.full(300, "", "U8")
    data["group"][originals] = data["group"][group_mates] = [f"g{row}" for row in originals]
    np.savez("data.npz", **data, id=np.arange(300).astype(str))
    return origin


def test_no_fit_or_fold_of_a_comparison_sees_what_it_is_scored_on():
    origin = linked_table()
    splits = [{"test": ["a"]}, {"test": ["a", "b"], "validation": ["c"]}]
    splits.append({"test": ["a"], "train": ["b"]})
    study = experiment("compare", methods=["linear", "ERM"], splits=splits)
    plan = run_here(config_for("data.npz", study), "features")

    def assert_apart(dataset, first, second):
        origins = origin[dataset.id.astype(int)]
        assert len(first) and len(second) and not set(origins[first]) & set(origins[second])

    fits = plan.jobs.of(FitLinear)
    assert len(fits) == len(splits)
    for job in fits:
        (index,) = job.inputs["features"]
        run_job(plan, index)
        dataset = Index.read(Path(index.output)).read_dataset()
        rows = assign_rows(dataset, job.spec)
        assert len(rows.test) == 60 * len(job.spec.split.test)
        for fold in make_folds(dataset, rows.train, job.spec)[1]:
            assert_apart(dataset, fold.train, fold.validation)
            assert_apart(dataset, fold.validation, rows.test)
        assert_apart(dataset, rows.train, np.r_[rows.test, rows.held_back])

        refit = replace(job.spec, split=REFIT)
        for fold in make_folds(dataset, assign_rows(dataset, refit).train, refit)[1]:
            assert_apart(dataset, fold.train, fold.validation)

    for job in plan.jobs.of(TrainHeads):
        dataset = Index.read(Path(job.inputs["features"][0].output)).read_dataset()
        sweep = Sweep(job.spec, None, dataset, None, None, None)
        scoring = sweep.scoring
        assert_apart(dataset, np.concatenate(sweep.training_rows), scoring.rows)
        assert_apart(dataset, scoring.rows[scoring.is_validation], scoring.rows[scoring.is_target])


def test_no_fit_of_the_linear_study_sees_what_it_is_scored_on(monkeypatch):
    origin = linked_table()
    fits = []
    folds = []
    fit = PathFitter.fit
    fit_and_predict = PathFitter.fit_and_predict

    def record_fit(fitter, rows, cs):
        fits.append(rows)
        return fit(fitter, rows, cs)

    def record_fold(fitter, fold, cs):
        folds.append(fold)
        return fit_and_predict(fitter, fold, cs)

    monkeypatch.setattr(PathFitter, "fit", record_fit)
    monkeypatch.setattr(PathFitter, "fit_and_predict", record_fold)
    study = experiment("linear", log2_c=[0], held_out=["a"], domain_counts=[1, 2])
    plan = run_here(config_for("data.npz", study), "features")
    run_job(plan, plan.jobs.of(IndexFeatures)[0])
    dataset = Index.read(Path(FEATURES)).read_dataset()
    origins = origin[dataset.id.astype(int)]
    is_target = dataset.within(["a"])

    for job in plan.jobs.of(FitPath, VaryDomains):
        run_job(plan, job)
    novel_fits = [rows for rows in fits if not is_target[rows].any()]
    assert len(novel_fits) == len(fits) - 1
    assert not set(origins[np.concatenate(novel_fits)]) & set(origins[is_target])

    run_job(plan, plan.jobs.of(RefitPath)[0])
    assert len(folds) > len(dataset.domains)
    assert not any(set(origins[train]) & set(origins[validation]) for train, validation in folds)


def save_with_copied_domain():
    data = blobs(sizes=(30, 30, 30), width=12)
    data["X"][60:] = data["X"][:30].round(3)
    np.savez("data.npz", **data)


def test_a_comparison_goes_on_without_a_source_that_copies_the_test_domain():
    save_with_copied_domain()
    study = experiment("compare", methods=["linear", "CORAL"], trials=1)
    plan = run_here(config_for("data.npz", study), "leaderboard")
    runs = [NetworkRun.read(Path(job.output)) for job in plan.jobs.of(TrainHeads)[:3]]
    assert [list(run.train_sizes) for run in runs] == [["b"], ["a", "c"], ["b"]]
    assert len(listing("leaderboard")) >= 2


@pytest.mark.parametrize("study", ["linear", "complexity", "variance"])
def test_a_papers_study_stops_at_a_source_that_copies_the_test_domain(study):
    save_with_copied_domain()
    with pytest.raises(DgflowError, match="needs every source domain") as raised:
        run_here(config_for("data.npz", experiment(study, held_out=["a"])))
    (setting,) = offered(str(raised.value), "ignore_domains")
    assert not surveyed("data.npz", **setting).links


def test_only_the_runs_that_had_a_leak_are_redone():
    data = blobs(sizes=(30, 30, 30), width=12)
    data["X"][30] = data["X"][0]
    np.savez("data.npz", **data)
    study = experiment("compare", methods=["linear"], splits="single_source", held_out=["a"])
    run_here(config_for({"path": "data.npz", "duplicates": "allow"}, study), "leaderboard")
    redone = stale(config_for("data.npz", study))
    assert not any(name.startswith(("features", "manifests")) for name in redone)
    assert "runs/compare/toy/raw/b/seed0/svc.npz" in redone
    assert "runs/compare/toy/raw/c/seed0/svc.npz" not in redone


def test_fine_tuning_reads_the_same_links_from_the_manifests():
    origin = linked_table()
    run_here(config_for("data.npz"), "features")
    dataset = Index.read(Path("results/indexes/manifests/toy.json")).read_dataset()
    origins = origin[dataset.id.astype(int)]
    assert dataset.has_links
    assert ((dataset.units[:, None] == dataset.units) == (origins[:, None] == origins)).all()


@pytest.mark.parametrize("version", ["format_1", "format_3"])
def test_stored_runs_are_redone_if_their_data_turns_out_to_have_links(version, monkeypatch):
    stored_project(Path(), version)
    monkeypatch.setattr("dgflow.inputs.plan.links_digest", lambda links, domains: "some links")
    redone = stale()
    assert "runs/linear/table/raw/a/seed0/linear.npz" in redone
    assert not any(name.startswith(("features/table", "manifests/table")) for name in redone)


@pytest.mark.parametrize(("name", "has_links"), [("pacs", False), ("mine", True)])
def test_only_a_built_in_benchmark_keeps_its_protocol(name, has_links):
    linked_table()
    entry = {"path": "data.npz", "domains": dict.fromkeys("abcde", 60)}
    config = {"datasets": {name: entry}, "experiments": [experiment("linear", [name])]}
    (index,) = plan_of(config).jobs.of(IndexFeatures)
    assert bool(index.spec.links_digest) == has_links
