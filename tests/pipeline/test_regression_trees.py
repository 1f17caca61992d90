"""The methods `boosting` and `forest` on a numeric label. All data are synthetic."""

import lightgbm
import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from dgflow.data.columns import Column
from dgflow.evaluation.tasks import Classification, Regression
from dgflow.experiments.run import Configuration
from dgflow.methods.boosting import ROUNDS, BoostingSearch, _parameters
from dgflow.methods.cross_validated import Examples
from dgflow.methods.forest import ForestSearch
from dgflow.methods.trees import CATEGORY, NUMBER, TrainingSet, TreeColumns

every_search = pytest.mark.parametrize("search_class", [BoostingSearch, ForestSearch])


def curved(n_rows=400):
    """Return features, and labels in eighths, to which 1e9 can be added without rounding."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(n_rows, 6)).astype(np.float32)
    labels = 5 + 3 * np.abs(features[:, 0]) + 2 * features[:, 1] + rng.normal(size=n_rows)
    return features, np.round(8 * labels) / 8


def last_model(search_class, features, labels):
    search = search_class(Examples(features, labels, Regression()), seed=0)
    return next(search.fit(np.arange(len(labels)), search.configurations()[-1:]))


def test_boosting_equals_lightgbm_on_the_labels_as_they_are():
    features, labels = curved()
    examples = Examples(features, labels, Regression())
    rows = np.arange(len(labels))
    (predictor,) = BoostingSearch(examples, seed=0).fit(rows, [Configuration(0, 50, {})])

    training = TrainingSet(examples, rows, seed=0)
    parameters = training.parameters | _parameters(training, n_leaves=4) | {"objective": "l2"}
    expected = lightgbm.train(parameters, lightgbm.Dataset(features, labels), 50).predict(features)
    np.testing.assert_allclose(predictor.outputs(features), expected[:, None], atol=1e-5)


def test_the_forest_predicts_as_scikit_learns_does():
    features, labels = curved(3000)
    found = last_model(ForestSearch, features, labels).outputs(features)[:, 0]
    forest = RandomForestRegressor(30, min_samples_leaf=20, random_state=0)
    expected = forest.fit(features, labels).predict(features)
    assert np.abs(found - expected).mean() < 0.1 * labels.std()
    assert found.mean() == pytest.approx(labels.mean(), abs=0.02)


@every_search
@pytest.mark.parametrize(("factor", "offset"), [(1, 1e9), (1e-9, 0), (1e12, 0)])
def test_the_labels_units_and_offset_change_nothing(search_class, factor, offset):
    features, labels = curved()
    expected = last_model(search_class, features, labels).outputs(features)
    predictor = last_model(search_class, features, factor * labels + offset)
    loaded = type(predictor).from_untrusted_arrays(predictor.to_arrays(), Regression())
    np.testing.assert_allclose((loaded.outputs(features) - offset) / factor, expected, atol=1e-5)


@every_search
def test_trees_with_nothing_to_split_predict_the_mean(search_class):
    features, labels = curved()
    no_variation = last_model(search_class, np.ones_like(features), labels)
    # Each of a forest's trees gives the mean of its own sample of the rows.
    np.testing.assert_allclose(no_variation.outputs(features), labels.mean(), atol=0.03)
    one_label = last_model(search_class, features, np.full(len(labels), 0.1))
    loaded = type(one_label).from_untrusted_arrays(one_label.to_arrays(), Regression())
    assert (loaded.outputs(features) == 0.1).all()


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize(("n_rows", "improving_trials"), [(50, [0]), (500, [0, 1])])
def test_rounds_are_added_by_the_same_rule_in_any_units(unit, n_rows, improving_trials):
    search = BoostingSearch(Examples(*curved(n_rows), Regression()), seed=0)
    next(search.fit(np.arange(n_rows), search.configurations()))
    tried = [
        Configuration(trial, n_rounds, {}, validation={"rmse": unit * loss})
        for trial, losses in enumerate([[1, 0.9], [1, 0.99]])
        for n_rounds, loss in zip(ROUNDS, losses, strict=False)
    ]
    assert [c.trial for c in search.further_configurations(tried)] == improving_trials


@pytest.mark.parametrize(
    ("change", "task", "message"),
    [
        ({}, Classification(2), "lacks the array 'class_shares'"),
        ({"class_shares": np.ones(1)}, Regression(), "unexpected arrays: class_shares"),
        ({"label_scaling": np.array([np.nan, 1])}, Regression(), "not finite"),
        ({"label_scaling": np.array([0.0, -1])}, Regression(), "negative standard deviation"),
    ],
)
def test_a_damaged_model_is_refused(change, task, message):
    predictor = last_model(BoostingSearch, *curved(60))
    with pytest.raises(ValueError, match=message):
        type(predictor).from_untrusted_arrays({**predictor.to_arrays(), **change}, task)


def test_an_embedding_after_a_tables_columns_is_read_as_numbers():
    columns = TreeColumns.fit(np.zeros((2, 3), np.float32), [Column("ward", "category")])
    assert columns.kinds.tolist() == [CATEGORY, NUMBER, NUMBER]
