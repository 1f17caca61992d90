import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import datasets

from dgflow.data.missing_codes import NumberRanges, find_codes
from dgflow.data.value_sample import MAX_VALUES, ValueSample
from helpers import offered, refusal, surveyed

pytestmark = pytest.mark.usefixtures("project")

N_ROWS = 300
ROW = np.arange(N_ROWS)
rng = np.random.default_rng(0)
SHUFFLED = rng.permutation(N_ROWS)
SCATTERED = 1000 + 37 * SHUFFLED
HEIGHTS = rng.normal(170, 10, N_ROWS).round(1)
SCALE = rng.integers(1, 6, N_ROWS)
CHILDREN = rng.poisson(1, N_ROWS)


def write_table(columns, file="data.csv"):
    """Write these columns beside three sorted domains, a label and one plain measurement."""
    noise = np.random.default_rng(1)
    table = pd.DataFrame(columns)
    n_rows = len(table)
    table["depth"] = noise.normal(size=n_rows).round(3)
    table["domain"] = np.array(["north", "south", "west"])[3 * np.arange(n_rows) // n_rows]
    table["label"] = noise.choice(["no", "yes"], n_rows)
    if file.endswith(".parquet"):
        table.to_parquet(file, index=False)
    else:
        table.to_csv(file, index=False)
    return file


def with_codes(values, codes_by_rows):
    values = np.array(values, float)
    for rows, code in codes_by_rows:
        values[rows] = code
    return values


def texts(pattern, numbers):
    return [pattern.format(number) for number in numbers]


@pytest.mark.parametrize(
    ("name", "values", "setting"),
    [
        ("patient_id", SCATTERED, "ignore_columns"),
        ("subject", SCATTERED, "ignore_columns"),
        ("EncounterID", 10**9 + 3 * SHUFFLED, "ignore_columns"),
        ("record_number", SCATTERED, "ignore_columns"),
        ("mrn", texts("A{}", SCATTERED), "ignore_columns"),
        ("barcode", texts("seen by number {} today", SCATTERED), "ignore_columns"),
        ("price", texts("${:,}", SCATTERED), "ignore_columns"),
        ("share", texts("{} %", SHUFFLED % 40), "ignore_columns"),
        ("mass", texts("{}kg", HEIGHTS), "ignore_columns"),
        ("visit_date", 20240101 + SHUFFLED % 28, "ignore_columns"),
        ("timestamp", 45_000 + SHUFFLED / 7, "ignore_columns"),
        ("when", 1_700_000_000_000 + 86_400_000 * SHUFFLED, "ignore_columns"),
        ("admission_type_id", SCALE, "categorical"),
        ("ward_code", with_codes(SCALE, [(slice(9), 99)]), "categorical"),
        ("zip", 10001 + SHUFFLED % 120, "categorical"),
    ],
)
def test_a_doubtful_column_stops_a_run_until_either_answer_is_given(name, values, setting):
    message = refusal(write_table({name: values}))
    assert message.count("the column") == 1
    assert offered(message, r"\w+")[0] == {setting: [name]}
    assert offered(message, "keep_columns") == [{"keep_columns": [name]}]
    is_feature = name in surveyed("data.csv", **{setting: [name]}).feature_names
    assert is_feature == (setting == "categorical")
    assert name in surveyed("data.csv", keep_columns=[name]).feature_names


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("patient_nbr", 5000 + SHUFFLED // 2),
        ("subject#", ROW // 10),
        ("patientid", texts("P{}", np.minimum(ROW, 280))),
        ("machine", texts("unit-{}", ROW // 10)),
    ],
)
def test_a_column_whose_individuals_repeat_is_offered_as_the_group(name, values):
    (settings,) = offered(refusal(write_table({name: values})), "columns")
    assert settings == {"columns": {"group": name}}
    assert surveyed("data.csv", **settings).feature_names == ["depth"]


def test_a_second_group_or_one_for_each_domain_is_to_be_ignored():
    write_table({"user": ROW // 100, "machine": texts("m{}", ROW // 20), "patient": ROW // 5})
    message = refusal("data.csv")
    assert offered(message, "columns") == [{"columns": {"group": "patient"}}]
    assert offered(message, "ignore_columns") == [{"ignore_columns": ["user", "machine"]}]


@pytest.mark.parametrize(
    ("values", "codes_by_rows"),
    [
        (HEIGHTS, [(-1, -9999)]),
        (HEIGHTS - 170, [(slice(200, None), -999.9)]),
        (HEIGHTS, [(slice(5), -999), (slice(5, 9), 999)]),
        (HEIGHTS, [(7, -1)]),
        (CHILDREN, [(slice(12), -1), (slice(12, 15), -9)]),
        (SCALE, [(-1, 99)]),
        (SCALE, [(3, 98), (slice(4, 20), 99)]),
        (HEIGHTS / 200, [(slice(20), -1)]),
    ],
)
def test_codes_for_a_missing_value_are_found_and_become_missing(values, codes_by_rows):
    coded = with_codes(values, codes_by_rows)
    (settings,) = offered(refusal(write_table({"x": coded})), "missing")
    codes = sorted(code for _, code in codes_by_rows)
    assert settings == {"missing": {"x": codes}}
    summary = surveyed("data.csv", missing={"x": list(map(str, codes))}).column_summaries[0]
    assert summary.missing_share == pytest.approx(np.isin(coded, codes).mean())
    assert "x" in surveyed("data.csv", keep_columns=["x"]).feature_names


def test_a_code_in_many_columns_is_set_once_unless_it_is_real_in_another():
    columns = {name: with_codes(rng.permutation(HEIGHTS), [(slice(9), -999)]) for name in "abcd"}
    message = refusal(write_table(columns), missing={"a": ["refused"]})
    assert offered(message, "missing") == [{"missing": {"a": ["refused"], "*": [-999]}}]
    message = refusal(write_table(columns | {"profit": 7 * SHUFFLED - 1500}))
    assert offered(message, "missing") == [{"missing": {name: [-999] for name in "abcd"}}]


def test_an_array_is_asked_only_about_the_clearest_codes():
    data = {"domain": ROW % 3, "label": SHUFFLED % 2}
    np.savez("a.npz", X=np.c_[HEIGHTS, with_codes(SCALE, [(slice(9), -1), (9, 99)])], **data)
    assert surveyed("a.npz").width == 2
    np.savez("a.npz", X=np.c_[HEIGHTS, with_codes(SCALE, [(-1, -9999)])], **data)
    assert offered(refusal("a.npz"), "missing") == [{"missing": {"*": [-9999]}}]
    assert surveyed("a.npz", missing={"*": ["-9999"]}).warnings == []
    assert "-9999" in surveyed("a.npz", accept=["missing_codes"]).warnings[0]


def test_ordinary_measurements_and_counts_need_no_settings():
    names = (
        "number_diagnoses blood_type patient_age n_patients visit_number household lines_of_code"
    )
    columns = {name: rng.integers(0, 9, N_ROWS) for name in names.split()}
    columns |= {name: rng.permutation(SCATTERED) for name in ("acid", "valid", "lipid", "income")}
    columns |= {word: rng.poisson(0.4, N_ROWS) for word in ("patient", "code", "zip", "user")}
    columns |= {
        "temperature": np.maximum(rng.integers(-9, 20, N_ROWS), -1),
        "t_min": rng.integers(-1, 25, N_ROWS),
        "mood": rng.integers(-1, 2, N_ROWS),
        "age": with_codes(rng.integers(18, 90, N_ROWS), [(0, 99)]),
        "oxygen": rng.integers(93, 100, N_ROWS),
        "longitude": with_codes(HEIGHTS / 10 - 110, [(slice(3), -99.9)]),
        "age_band": [f"[{10 * step}-{10 * step + 10})" for step in SHUFFLED % 9],
        "floor": texts("{}th", 4 + SHUFFLED % 9),
        "seat": texts("{}C", SHUFFLED % 30),
        "city": texts("city {}", SHUFFLED % 40),
    }
    assert surveyed(write_table(columns)).feature_names == [*columns, "depth"]


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_the_tables_of_scikit_learn_need_no_settings(name):
    features = getattr(datasets, f"load_{name}")(as_frame=True).data
    assert surveyed(write_table(features)).width == features.shape[1] + 1


def test_zeros_far_below_the_other_values_get_a_note():
    columns = {"chol": with_codes(2 * HEIGHTS, [(slice(40), 0)]), "children": CHILDREN}
    (note,) = surveyed(write_table(columns)).notes
    assert offered(note, "missing") == [{"missing": {"chol": [0]}}]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.sampled_from([-9999, -9, -1, 0, 1, 2.5, 40, 98, 99, 999, np.nan]), min_size=2),
    st.integers(1, 5),
)
def test_ranges_and_codes_do_not_depend_on_the_batches(values, batch_size):
    cells = np.array(values, np.float32)[:, None]
    whole = NumberRanges(1)
    whole.add(cells)
    batched = NumberRanges(1)
    for start in range(0, len(cells), batch_size):
        batched.add(cells[start : start + batch_size])
    assert find_codes(batched[0], "x") == find_codes(whole[0], "x")
    if batched[0].n_present:
        assert batched[0].extremes == (np.nanmin(cells), np.nanmax(cells))


def test_the_sample_is_bounded_and_sees_repeats_that_lie_far_apart():
    sample = ValueSample()
    for domain in (0, 1):
        for batch in np.split(np.arange(50_000, dtype=np.float32), 10):
            sample.add(batch, np.full(len(batch), domain))
    assert sample.n_values == sample.n_in_several_domains == MAX_VALUES
    assert sample.distinct_share == 0.5
