"""The methods `boosting` and `forest`. All data are synthetic."""

from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

import dgflow
from dgflow.core.errors import DgflowError
from dgflow.core.store import read_arrays, write_arrays
from dgflow.data.columns import UNSEEN, Column
from dgflow.evaluation.tasks import Classification
from dgflow.evaluation.temperature import to_probabilities
from dgflow.experiments.run import Configuration
from dgflow.methods.boosting import ROUNDS, BoostingPredictor, BoostingSearch, _parameters
from dgflow.methods.cross_validated import Examples
from dgflow.methods.forest import ForestSearch
from dgflow.methods.trees import TrainingSet, TreeColumns
from helpers import blobs, config_for, experiment, listing, run_here

every_search = pytest.mark.parametrize("search_class", [BoostingSearch, ForestSearch])
every_method = pytest.mark.parametrize("method", ["boosting", "forest"])


def first_model(search_class, examples, rows=None):
    search = search_class(examples, seed=0)
    rows = np.arange(len(examples.labels)) if rows is None else rows
    return next(search.fit(rows, search.configurations()[-1:]))


def examples_with_a_category(n_classes):
    data = blobs(classes=n_classes)
    codes = np.random.default_rng(0).integers(20, size=len(data["X"]))
    data["X"][:, 0] = np.where(codes < 5, data["label"], codes)
    columns = [Column("code", "category"), *(Column(f"x{number}") for number in range(5))]
    return Examples(data["X"], data["label"], Classification(n_classes), columns)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_boosting_in_stages_equals_lightgbm_trained_at_once(n_classes):
    data = blobs(classes=n_classes)
    examples = Examples(data["X"], data["label"], Classification(n_classes))
    rows = np.arange(len(data["X"]))
    search = BoostingSearch(examples, seed=0)
    list(search.fit(rows, [Configuration(0, 100, {})]))
    (predictor,) = search.fit(rows, [Configuration(0, 50, {})])

    training = TrainingSet(examples, rows, seed=0)
    parameters = training.parameters | _parameters(training, n_leaves=4)
    expected = lightgbm.train(parameters, lightgbm.Dataset(data["X"], data["label"]), 50)
    probabilities = to_probabilities(predictor.outputs(data["X"]), 1)
    found = probabilities[:, 1] if n_classes == 2 else probabilities
    np.testing.assert_allclose(found, expected.predict(data["X"]), atol=1e-9)


@pytest.mark.parametrize(("n_rows", "improving_trials"), [(50, [0]), (500, [0, 1])])
def test_boosting_adds_rounds_only_while_they_help_more_than_chance(n_rows, improving_trials):
    rows = np.arange(n_rows)
    search = BoostingSearch(
        Examples(rows[:, None].astype(np.float32), rows % 2, Classification(2)), seed=0
    )
    next(search.fit(rows, search.configurations()))

    def further_after(losses):
        tried = [
            Configuration(trial, n_rounds, {}, validation={"log_loss": loss})
            for trial in losses
            for n_rounds, loss in zip(ROUNDS, losses[trial], strict=False)
        ]
        return [(c.trial, c.setting) for c in search.further_configurations(tried)]

    assert further_after({0: [0.6, 0.6], 1: [0.6, 0.61]}) == []
    further = further_after({0: [0.6, 0.5], 1: [0.6, 0.59]})
    assert further == [(trial, ROUNDS[2]) for trial in improving_trials]


def test_the_forest_gives_the_probabilities_of_scikit_learns_for_a_rare_class():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 4)).astype(np.float32)
    labels = (features[:, 0] + 0.5 * rng.normal(size=3000) > 1.6).astype(int)
    predictor = first_model(ForestSearch, Examples(features, labels, Classification(2)))
    found = to_probabilities(predictor.outputs(features), 1)[:, 1]
    forest = RandomForestClassifier(min_samples_leaf=20, random_state=0).fit(features, labels)
    assert np.abs(found - forest.predict_proba(features)[:, 1]).mean() < 0.02
    assert found.mean() == pytest.approx(labels.mean(), abs=0.005)


@every_search
@pytest.mark.parametrize("n_classes", [2, 4])
def test_saved_trees_give_the_same_scores(search_class, n_classes):
    examples = examples_with_a_category(n_classes)
    predictor = first_model(search_class, examples)
    arrays = predictor.to_arrays()
    assert b"cat_threshold" in arrays["trees"].tobytes()
    loaded = type(predictor).from_untrusted_arrays(arrays, Classification(n_classes))
    features = examples.features.copy()
    features[::7] = np.nan
    np.testing.assert_allclose(loaded.outputs(features), predictor.outputs(features), atol=1e-12)


@every_search
@pytest.mark.parametrize("seen", [[1], [0, 2], [0, 1, 3]])
@pytest.mark.parametrize("has_variation", [True, False])
def test_a_class_that_the_rows_lack_is_never_predicted(search_class, seen, has_variation):
    data = blobs(classes=4)
    features = data["X"] if has_variation else np.ones_like(data["X"])
    rows = np.flatnonzero(np.isin(data["label"], seen))
    predictor = first_model(
        search_class, Examples(features, data["label"], Classification(4)), rows
    )
    loaded = type(predictor).from_untrusted_arrays(predictor.to_arrays(), Classification(4))
    assert np.flatnonzero(np.isfinite(loaded.outputs(features)).all(axis=0)).tolist() == seen


def test_cells_become_what_trees_can_split_on():
    columns = [Column("when", "date"), Column("age"), Column("ward", "category"), Column("dose")]
    hour = 24 * 31 + 5  # This is five o'clock on Sunday 1 February 1970.
    training = np.array([[hour, 10, 0, np.nan], [hour, 20, 1, 2], [hour, 60, 0, 3]], np.float32)
    encoding = TreeColumns.fit(training, columns)
    new = np.array([[hour, np.nan, UNSEEN, np.nan], [np.nan, 7, np.nan, 1], [0, 7, 1, 1]])
    expected = [[20, 1, np.nan, 1, 6, 5], [7, 0, 1, 1, 6, 5], [7, 3, 1, 0, 3, 0]]
    np.testing.assert_array_equal(encoding.transform(new.astype(np.float32)), expected)
    assert encoding.categorical_features == [1]
    assert encoding.width == 6


def write_table():
    """Write a table in which the label is 'yes' for some wards, or if the dose is missing."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"domain": np.repeat(list("abc"), 150), "age": rng.normal(50, 9, 450)})
    table["ward"] = rng.choice(list("pqrstu"), 450)
    table["dose"] = np.where(rng.uniform(size=450) < 0.25, np.nan, rng.normal(size=450))
    table["label"] = np.where(table.ward.isin(["q", "t"]) | table.dose.isna(), "yes", "no")
    table.to_csv("toy.csv", index=False)
    return table


@every_method
def test_trees_learn_from_categories_and_missing_values(project, method):
    table = write_table()
    study = experiment("compare", methods=[method], held_out=["a"])
    run_here(config_for("toy.csv", study), "models", "leaderboard")
    assert listing("leaderboard").set_index("method").score[method] > 0.97

    model = dgflow.load("results/models/compare/toy/recommended.npz")
    assert model.header_["method_kind"] == method
    assert np.mean(model.predict(table) == table.label) > 0.97
    new = pd.DataFrame({"age": [np.nan, 40], "ward": ["q", "new"], "dose": [0.1, np.nan]})
    assert model.predict(new).tolist() == ["yes", "yes"]


DAMAGES = {
    "a child beyond the tree": ("left_child=", "left_child=999"),
    "a feature beyond the table": ("split_feature=", "split_feature=77"),
    "more leaves than it has": ("num_leaves=", "num_leaves=9"),
    "sets of categories that it lacks": ("num_cat=", "num_cat=9"),
    "a line of another kind": ("leaf_value=", "is_linear=1\nleaf_value="),
    "a word for a number": ("leaf_value=", "leaf_value=nan "),
}


@pytest.fixture(scope="module")
def boosted_arrays():
    return first_model(BoostingSearch, examples_with_a_category(2)).to_arrays()


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_tree_is_refused_before_lightgbm_reads_it(boosted_arrays, damage):
    text = boosted_arrays["trees"].tobytes().decode().replace(*DAMAGES[damage], 1)
    arrays = {**boosted_arrays, "trees": np.frombuffer(text.encode(), np.uint8)}
    with pytest.raises(ValueError, match="its tree 0 is damaged"):
        BoostingPredictor.from_untrusted_arrays(arrays, Classification(2))


def test_a_tree_that_loops_is_refused_when_its_model_is_opened(project):
    np.savez("toy.npz", **blobs())
    study = experiment("compare", methods=["boosting"], held_out=["a"])
    run_here(config_for("toy.npz", study), "models")
    path = Path("results/models/compare/toy/recommended.npz")
    header, arrays = read_arrays(path)
    start, _, rest = arrays["trees"].tobytes().decode().partition("left_child=")
    looping = f"{start}left_child=0 {rest.partition(' ')[2]}"
    write_arrays(path, header, {**arrays, "trees": np.frombuffer(looping.encode(), np.uint8)})
    with pytest.raises(DgflowError, match="not a valid model: its tree 0 is damaged"):
        dgflow.load(path)
