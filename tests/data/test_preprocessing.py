"""A table's categories, dates and missing values become features, as scikit-learn would make."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from dgflow.core.errors import DgflowError
from dgflow.data.columns import Column
from dgflow.data.preprocessing import Preprocessing
from dgflow.data.table_encoding import MAX_CATEGORIES, calendar_parts, encoded_width


def hours_of(dates):
    return (dates - pd.Timestamp("1970-01-01")) // pd.Timedelta(hours=1)


def cells_of(frame):
    """Return a data frame as a matrix of cells and its columns."""
    cells = []
    columns = []
    for name, values in frame.items():
        if pd.api.types.is_numeric_dtype(values):
            cells.append(values)
            columns.append(Column(name))
        elif pd.api.types.is_datetime64_dtype(values):
            cells.append(hours_of(values))
            columns.append(Column(name, "date"))
        else:
            codes, categories = pd.factorize(values)
            cells.append(np.where(codes < 0, np.nan, codes))
            columns.append(Column(name, "category", tuple(categories)))
    return np.column_stack(cells).astype(np.float32), columns


def preprocessed(frame, n_training_rows, normalise="none"):
    """Fit on the first rows, and return the preprocessing and the features of all rows."""
    cells, columns = cells_of(frame)
    is_training_row = np.arange(len(frame)) < n_training_rows
    preprocessing = Preprocessing.fit(cells, is_training_row, normalise, columns)
    return preprocessing, preprocessing.transform_dataset(cells, columns)


def sorted_columns(matrix):
    return sorted(np.asarray(matrix).T.tolist())


def test_missing_numbers_get_the_training_median_and_an_indicator():
    rng = np.random.default_rng(0)
    numbers = rng.lognormal(size=(5000, 3)).astype(np.float32)
    numbers[:, :2][rng.random((5000, 2)) < 0.2] = np.nan
    numbers[4500:] *= 10
    numbers[4600:, 2] = np.nan
    train = numbers[:4500]
    filled = SimpleImputer(strategy="median").fit(train).transform(numbers)
    indicators = MissingIndicator(error_on_new=False).fit(train).transform(numbers)

    frame = pd.DataFrame(numbers, columns=["x", "y", "z"])
    _, features = preprocessed(frame, 4500)
    np.testing.assert_allclose(features, np.hstack([filled, indicators]), rtol=1e-6)

    _, features = preprocessed(frame, 4500, "auto")
    standardised = StandardScaler().fit(filled[:4500]).transform(filled)
    centred = indicators - indicators[:4500].mean(axis=0)
    np.testing.assert_allclose(features, np.hstack([standardised, centred]), atol=1e-4)


def test_rare_and_new_categories_are_pooled_and_missing_is_a_level():
    wards = ["a"] * 5 + ["b"] * 3 + [None] * 2 + ["rare", "odd"] + ["new", "b", None, "rare"]
    frame = pd.DataFrame({"ward": wards})
    encoder = OneHotEncoder(min_frequency=2, handle_unknown="infrequent_if_exist")
    named = frame.fillna("missing")
    expected = encoder.fit(named[:12]).transform(named).toarray()

    preprocessing, features = preprocessed(frame, 12)
    assert sorted_columns(features) == sorted_columns(expected)
    assert preprocessing.table_encoding.columns[0].categories == ("a", "b")


def test_a_new_category_has_no_level_if_none_was_rare():
    _, features = preprocessed(pd.DataFrame({"ward": ["a", "a", "b", "b", "new", None]}), 4)
    assert features.tolist() == [[1, 0], [1, 0], [0, 1], [0, 1], [0, 0], [0, 0]]


def test_only_the_commonest_categories_get_a_level():
    codes = np.repeat(np.arange(150), np.arange(150) + 2)
    frame = pd.DataFrame({"diagnosis": codes.astype(str)})
    encoder = OneHotEncoder(max_categories=MAX_CATEGORIES + 1, sparse_output=False)
    _, features = preprocessed(frame, len(frame))
    assert sorted_columns(features) == sorted_columns(encoder.fit_transform(frame))


def test_ties_at_the_cap_do_not_depend_on_the_order_of_rows_or_on_other_rows():
    names = [f"code {number}" for number in range(MAX_CATEGORIES + 20)] * 2
    forwards, _ = preprocessed(pd.DataFrame({"code": names}), len(names))
    backwards, _ = preprocessed(pd.DataFrame({"code": names[::-1] + ["code 99"] * 9}), len(names))
    assert forwards == backwards


def test_the_parts_of_a_date_are_those_of_pandas():
    hours = np.random.default_rng(0).integers(-(10**6), 10**6, 2000)
    dates = pd.to_datetime(hours, unit="h")
    parts = calendar_parts(np.float32([*hours, np.nan]))
    np.testing.assert_array_equal(parts["month"], [*(dates.month - 1), np.nan])
    np.testing.assert_array_equal(parts["weekday"], [*dates.day_of_week, np.nan])
    np.testing.assert_array_equal(parts["hour"], [*dates.hour, np.nan])


@pytest.mark.parametrize(("step", "width"), [("D", 12 + 7), ("23h", 12 + 7 + 24)])
def test_a_date_gives_the_same_features_28_years_later(step, width):
    dates = pd.date_range("1990-01-01", periods=400, freq=step)
    frame = pd.DataFrame({"day": dates.append(dates + pd.DateOffset(years=28))})
    _, features = preprocessed(frame, 400, "auto")
    assert features.shape == (800, width)
    np.testing.assert_array_equal(features[:400], features[400:])


def test_columns_that_say_nothing_in_training_are_dropped():
    frame = pd.DataFrame(
        {
            "age": [30, 40, 50, 60, 70],
            "constant": [1, 1, 1, 1, 1e6],
            "empty": [np.nan] * 4 + [1e6],
            "one_ward": ["a"] * 4 + ["b"],
            "no_ward": [None] * 4 + ["b"],
        }
    )
    _, features = preprocessed(frame, 4)
    assert features.tolist() == frame[["age"]].to_numpy().tolist()
    with pytest.raises(DgflowError, match="no feature varies among the training examples"):
        preprocessed(frame.drop(columns="age"), 4)


def test_rare_levels_stay_small_and_the_planned_width_is_enough():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "dose": np.where(rng.random(3000) < 0.01, np.nan, rng.normal(500, 100, 3000)),
            "is_rare": (np.arange(3000) == 7).astype(float),
            "diagnosis": rng.zipf(1.3, 3000).astype(str),
            "day": pd.date_range("2020-01-01", periods=3000, freq="5h"),
        }
    )
    _, features = preprocessed(frame, 3000, "standard")
    assert features[:, 0].std() == pytest.approx(1, abs=1e-4)
    assert np.abs(features[:, 1:]).max() < 1
    assert VarianceThreshold().fit(features).get_support().all()

    _, columns = cells_of(frame)
    planned_width = encoded_width(columns, {"diagnosis": frame.diagnosis.nunique()})
    assert features.shape[1] <= planned_width <= features.shape[1] + len(columns)


def test_complete_numbers_keep_their_columns_and_fill_in_a_later_gap():
    frame = pd.DataFrame({"age": [30, 40, 90, np.nan], "constant": [1, 1, 1, 5]})
    preprocessing, features = preprocessed(frame, 3, "if_mixed")
    assert preprocessing.kind == "none"
    assert features.tolist() == [[30, 1], [40, 1], [90, 1], [40, 5]]


def test_a_value_that_overflows_is_reported_by_its_column():
    frame = pd.DataFrame({"ward": list("aabba"), "dose": [0.01, 0.02, 0.03, 0.04, 3e38]})
    with pytest.raises(DgflowError, match="the column 'dose' has a value that overflows"):
        preprocessed(frame, 4, "auto")
