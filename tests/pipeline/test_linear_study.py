from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.svm import LinearSVC

from dgflow.core.store import read_arrays
from dgflow.data.splits import Partitioning
from helpers import blobs, config_for, dataset_of, experiment, listing, run_here

pytestmark = pytest.mark.usefixtures("project")
GRID = [-4, 0, 4, 8]


def accuracies(x, y, train, test):
    models = (LinearSVC(C=2.0**power / (2 * len(train)), tol=1e-10) for power in GRID)
    return [model.fit(x[train], y[train]).score(x[test], y[test]) for model in models]


@pytest.mark.parametrize("solver", ["path", "liblinear"])
def test_the_study_matches_scikit_learn_on_the_same_split(solver):
    np.savez("toy.npz", **blobs(sizes=(60, 90, 120, 80)))
    study = experiment("linear", held_out=["a"], solver=solver)
    run_here(config_for("toy.npz", study), "linear_runs", "linear_paths")

    corpus = dataset_of("results/features/toy/raw")
    x, y, target = corpus.read_features(), corpus.label, corpus.domain == 0
    split = corpus.partition(0, Partitioning())
    train = np.flatnonzero(split.train & ~target)
    folds = LeaveOneGroupOut().split(train, groups=corpus.domain[train])
    left_out = np.mean([accuracies(x, y, train[fit], train[out]) for fit, out in folds], axis=0)
    whole = accuracies(x, y, train, target)

    curves, runs = listing("linear_paths"), listing("linear_runs").set_index("selection")
    assert curves.domain_wise.tolist() == pytest.approx(left_out)
    assert curves.novel.tolist() == pytest.approx(accuracies(x, y, train, target & split.test))
    assert runs.log2_c.domain_wise == GRID[left_out.argmax()]
    assert runs.accuracy.domain_wise == pytest.approx(whole[left_out.argmax()])
    assert runs.accuracy.oracle == pytest.approx(max(whole))


def test_shuffling_the_held_out_labels_changes_no_choice_but_the_oracles():
    data, found = blobs(), []
    study = experiment("linear", held_out=["a"], log2_c=list(range(-6, 9)), normalise="standard")
    for _ in range(2):
        np.savez("toy.npz", **data)
        run_here(config_for("toy.npz", study, seeds=[0, 1, 2]), "linear_runs", "linear_paths")
        found.append((listing("linear_runs"), listing("linear_paths")))
        np.random.default_rng(0).shuffle(data["label"][:60])
    (before, before_curves), (after, after_curves) = found
    changed = before.selection[before.log2_c != after.log2_c]
    assert set(changed) == {"oracle"}
    rules = ["domain_wise", "instance_wise"]
    pd.testing.assert_frame_equal(before_curves[rules], after_curves[rules])


def test_missing_and_tiny_classes_shift_no_label():
    cells = {"a": [0, 1, 2], "b": [1, 2], "c": [0, 2], "d": [0, 1, 2]}
    rows = [(name, label) for name, labels in cells.items() for label in labels for _ in range(15)]
    rows += [("a", 3), ("b", 4), ("b", 4)]
    domain, label = map(np.array, zip(*rows, strict=True))
    x = np.eye(5)[label] + np.random.default_rng(0).normal(0, 0.01, (len(rows), 5))
    np.savez("toy.npz", X=x, domain=domain, label=np.array(list("vwxyz"))[label])
    run_here(config_for("toy.npz", experiment("linear", log2_c=[8])), "predictions")
    predicted = pd.read_parquet("results/predictions/linear/toy/raw.parquet")
    # Only a class that no source domain has can be wrong.
    assert set(predicted.label[predicted.label != predicted.predicted]) == {"y", "z"}


def test_a_choice_at_the_edge_of_the_grid_is_flagged_and_counted():
    np.savez("toy.npz", **blobs())
    study = experiment("linear", log2_c=[0, 1], selection=["domain_wise"])
    run_here(config_for("toy.npz", study), "linear_runs", "flagged_runs")
    assert set(listing("linear_runs")["flags"]) == {"edge_of_grid"}
    assert listing("flagged_runs").Flagged.tolist() == [3]


def test_the_model_is_refitted_on_everything_and_knows_what_to_expect():
    np.savez("toy.npz", **(data := blobs()))
    run_here(config_for("toy.npz"), "models", "linear_runs")
    header, arrays = read_arrays(Path("results/models/linear/toy/raw.npz"))
    svc = LinearSVC(C=2.0 ** header["log2_c"] / (2 * 270), tol=1e-10).fit(data["X"], data["label"])
    np.testing.assert_allclose(arrays["coef"], svc.coef_, atol=2e-3)
    nested = listing("linear_runs").query("selection == 'domain_wise'").accuracy
    assert header["expected_accuracy"]["mean"] == pytest.approx(nested.mean())
    assert header["expected_accuracy"]["worst"] == pytest.approx(nested.min())
    assert header["classes"] == ["0", "1", "2"]


def test_the_simulation_is_labelled_and_its_bound_holds():
    study = {"study": "simulation", "domain_counts": [3, 300], "domain_sizes": [20]}
    run_here({"seeds": [0, 1], "experiments": [study | {"log2_c": GRID}]})
    paths = listing("simulation_paths")
    assert (paths.gap < paths.bound).all() and paths.converged.all()
    gaps = paths.query("log2_c == 8").groupby("domains").gap.mean()
    assert abs(gaps[300]) < gaps[3] / 3
    assert len(list(Path("results/figures").glob("simulation_*.p*"))) == 6
    assert "synthetic" in Path("results/report.html").read_text()
