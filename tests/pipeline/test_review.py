"""`predict --target-accuracy`, from the runs to the marked rows. The data is synthetic."""

import io
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

import dgflow
from helpers import blobs, config_for, experiment, run_here

pytestmark = [
    pytest.mark.xdist_group("review"),
    pytest.mark.filterwarnings("ignore::dgflow.ShiftWarning"),
]
DATA = blobs(sizes=[400] * 8, classes=3, width=3, seed=3)
IS_NEW = np.isin(DATA["domain"], ["f", "g", "h"])
MODELS = ["compare/toy/recommended.npz", "linear/toy/raw.npz"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("review")):
        np.savez("toy.npz", **{name: array[~IS_NEW] for name, array in DATA.items()})
        np.savez("new.npz", X=DATA["X"][IS_NEW])
        comparison = experiment("compare", methods="linear", log2_c=[4])
        run_here(config_for("toy.npz", experiment("linear", log2_c=[4]), comparison), "models")
        run_here(config_for("toy.npz", comparison), "tables", "predictions")
    return folder / "results"


@pytest.mark.parametrize("name", MODELS)
def test_the_rest_reach_the_target_on_new_domains(results, name):
    model = dgflow.load(results / "models" / name)
    table = model.predict_frame(DATA["X"][IS_NEW], target_accuracy=0.9)
    is_correct = table.label == DATA["label"][IS_NEW]
    assert is_correct.mean() < 0.85
    assert is_correct[~table.review].mean() > 0.9
    assert table.review.mean() < 0.8


def test_the_command_adds_the_same_column_as_python(results, cli):
    path = results / "models" / MODELS[0]
    new = results.parent / "new.npz"
    printed = pd.read_csv(io.StringIO(cli("predict", path, new, "--target-accuracy", 0.9)))
    assert list(printed) == ["id", "label", "score", "probability", "review"]
    expected = dgflow.load(path).predict_frame(new, target_accuracy=0.9)
    assert printed.review.tolist() == expected.review.tolist()


@pytest.mark.filterwarnings("ignore")
def test_a_certain_but_unusual_row_and_one_without_a_label_are_reviewed(results):
    rows = [1000 * DATA["X"][0], np.full(3, np.nan), DATA["X"][0]]
    table = dgflow.load(results / "models" / MODELS[0]).predict_frame(rows, target_accuracy=0.4)
    assert table.probability[0] > 0.999
    assert table.review.tolist() == [True, True, False]


def test_a_target_out_of_reach_marks_every_row_and_names_one_within_reach(results):
    model = dgflow.load(results / "models" / MODELS[0])
    with pytest.warns(UserWarning, match="every example is marked") as warned:
        assert model.predict_frame(DATA["X"][:500], target_accuracy=0.99999).review.all()
    assert warned[0].filename == __file__
    highest = float(str(warned[0].message).split()[-1].rstrip("."))
    assert not model.predict_frame(DATA["X"][:2000], target_accuracy=highest).review.all()


@pytest.mark.parametrize("target", [95, 1, 0, float("nan"), "0.95"])
def test_a_target_that_is_no_fraction_is_refused(results, target):
    model = dgflow.load(results / "models" / MODELS[0])
    with pytest.raises(dgflow.DgflowError, match=r"such as 0\.95"):
        model.predict_frame(DATA["X"][:5], target_accuracy=target)


def test_the_stored_errors_and_the_table_agree_with_the_stored_predictions(results):
    rows = pd.read_parquet(results / "predictions/compare/toy/raw.parquet")
    rows = rows.query("algorithm == 'linear'")
    accuracies = (rows.label == rows.predicted).groupby(rows.held_out).mean()
    others = (accuracies.sum() - accuracies) / (len(accuracies) - 1)
    stored = dgflow.load(results / "models" / MODELS[0]).header_["accuracy_estimator"]
    assert stored["errors"]["other_domains"] == pytest.approx((others - accuracies).tolist())

    table = pd.read_csv(results / "tables/model_review_toy.csv")
    assert table.Target.tolist() == ["80%", "90%", "95%", "99%"]
    assert table["Reviewed (%)"].is_monotonic_increasing
