"""Every method and study learns from a raw table, and its model takes raw rows."""

from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dgflow
from dgflow.core.store import read_arrays, write_arrays
from dgflow.inputs.typed_features import read_typed_features
from dgflow.jobs.record import read_header
from dgflow.models.loading import load_model
from helpers import (
    FIXTURES,
    OWN_ESTIMATOR,
    blobs,
    config_for,
    dataset_of,
    experiment,
    listing,
    rows_of,
    run_here,
)

pytestmark = pytest.mark.xdist_group("mixed tables")

FEATURES = ["dose", "age", "ward", "smokes", "admitted"]
MODELS = {
    "constant": "compare/toy/raw/constant.npz",
    "linear": "compare/toy/raw/linear.npz",
    "head": "compare/toy/raw/ERM.npz",
    "estimator": "compare/toy/raw/Logistic.npz",
    "study": "linear/toy/raw.npz",
}
RUNS = {
    "linear": "compare/toy/raw/a/seed0/svc.npz",
    "head": "compare/toy/raw/a/seed0/ERM.balanced.npz",
    "estimator": "compare/toy/raw/a/seed0/Logistic.estimator.npz",
    "study": "linear/toy/raw/a/seed0/linear.npz",
}


def patients():
    """Return a table whose label depends on a category, and on a number in large units."""
    rng = np.random.default_rng(0)
    n_rows = 300
    table = pd.DataFrame(
        {
            "id": [f"p{row}" for row in range(n_rows)],
            "domain": np.repeat(["a", "b", "c"], n_rows // 3),
            "dose": rng.normal(5000, 1000, n_rows).round(),
            "age": rng.integers(20, 90, n_rows).astype(float),
            "ward": rng.choice(["north", "None", "south", "east"], n_rows),
            "smokes": rng.random(n_rows) < 0.3,
            "admitted": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(0, 900, n_rows), unit="D"),
        }
    )
    risk = (table.dose - 5000) / 1000 + np.where(table.ward.isin(["north", "None"]), 1.5, -1.5)
    table["label"] = np.where(risk + rng.normal(0, 0.5, n_rows) > 0, "ill", "well")
    table.loc[[110, 150, 210, 250], "ward"] = ["annex", "loft", "tent", "yard"]
    for name in ("age", "ward", "admitted"):
        table[name] = table[name].mask(rng.random(n_rows) < 0.05)
    return table


def run_on(table, *targets, more_experiments=()):
    table.to_csv("toy.csv", index=False)
    Path("logistic.py").write_text(OWN_ESTIMATOR)
    comparison = experiment(
        "compare",
        methods=["constant", "linear", "ERM", "Logistic"],
        held_out=["a"],
        log2_c=[0, 4, 8],
        steps=40,
        checkpoint_interval=20,
        search={"lr": 0.03},
        keep_weights=True,
    )
    experiments = [comparison, experiment("linear", held_out=["a"]), *more_experiments]
    algorithms = {"Logistic": {"path": "logistic.py"}}
    return run_here(config_for("toy.csv", *experiments, algorithms=algorithms), *targets)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    with chdir(folder):
        run_on(patients(), "compare_runs", "candidates", "models")
    return folder / "results"


def test_stored_categories_are_read_back_as_their_text(results):
    dataset = dataset_of(results / "features/toy/raw")
    cells, columns = read_typed_features(dataset)
    assert [column.type for column in columns] == [
        "number", "number", "category", "boolean", "date",
    ]  # fmt: skip
    codes = np.nan_to_num(cells[:, 2], nan=-1).astype(int)
    wards = np.array([*columns[2].categories, "missing"])[codes]
    expected = patients().set_index("id").ward.fillna("missing")[dataset.id]
    assert wards.tolist() == expected.tolist()


def test_every_method_learns_from_a_mixed_table(results):
    accuracy = listing("compare_runs", results).set_index("method").accuracy
    assert (accuracy.drop("constant") > 0.85).all()
    study = read_header(results / "runs" / RUNS["study"])
    assert all(study["converged"])
    assert study["curves"]["oracle"][study["chosen"]["domain_wise"]] > 0.85


def test_nothing_in_a_test_domain_changes_the_preprocessing_or_the_model(results, project):
    table = patients()
    is_test = table.domain == "a"
    table.loc[is_test, "age"] += 100
    table.loc[is_test, "admitted"] += pd.Timedelta(hours=5000)
    table.loc[0:29, "ward"] = "A first in order"
    table.loc[30:59, "ward"] = "tent"
    table.loc[20:40, "dose"] = np.nan
    run_on(table, "compare_runs", "linear_runs")

    for kind, path in RUNS.items():
        header, arrays = read_arrays(results / "runs" / path)
        new_header, new_arrays = read_arrays(Path("results/runs", path))
        assert header["key"] != new_header["key"]
        assert header["table_encoding"] == new_header["table_encoding"]
        assert "tent" not in header["table_encoding"]["columns"][2]["categories"]
        # These are the outputs on source examples, and a head's weights.
        fitted = [name for name in arrays if "validation/" in name or ".weight" in name]
        assert fitted or kind == "study"
        for name in ["centre", "scale", *fitted]:
            assert arrays[name].tobytes() == new_arrays[name].tobytes(), (kind, name)
        if kind == "study":
            for curve in ("source_ramp", "domain_wise", "instance_wise"):
                assert header["curves"][curve] == new_header["curves"][curve]


@pytest.mark.parametrize("kind", MODELS)
def test_raw_rows_get_the_scores_that_they_had_in_the_run(results, project, cli, kind):
    path = results / "models" / MODELS[kind]
    loaded = load_model(path)
    dataset = dataset_of(results / "features/toy/raw")
    features = loaded.preprocessing.transform_dataset(*read_typed_features(dataset))
    best_scores = loaded.predictor.outputs(features).max(axis=1)

    table = patients().set_index("id").loc[dataset.id].reset_index()
    reordered = table[["id", *reversed(FEATURES)]]
    reordered.to_csv("new.csv", index=False)
    from_file = [float(row["score"]) for row in rows_of(cli("predict", path, "new.csv"))]
    np.testing.assert_allclose(from_file, best_scores, rtol=1e-3, atol=1e-4)
    from_frame = dgflow.load(path).predict_frame(reordered).score
    np.testing.assert_allclose(from_frame, best_scores, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", ["linear", "head", "estimator", "study"])
def test_a_new_category_counts_as_a_rare_one_and_a_gap_as_the_median(results, kind):
    model = dgflow.load(results / "models" / MODELS[kind])
    rows = patients()[FEATURES].iloc[:8]

    def probabilities(**cells):
        return model.predict_proba(rows.assign(**cells))

    with pytest.warns(UserWarning, match="none of the categories in the column 'ward'"):
        of_new_ward = probabilities(ward="never seen")
        np.testing.assert_array_equal(of_new_ward, probabilities(ward="tent"))
    assert not np.allclose(of_new_ward, probabilities(ward="None"))
    median = model.header_["table_encoding"]["medians"][0]
    # A head is fitted on most of the rows, and the others on all of them.
    assert median == pytest.approx(patients().dose.median(), abs=100 if kind == "head" else 0)
    np.testing.assert_array_equal(probabilities(dose=np.nan), probabilities(dose=median))
    with pytest.warns(UserWarning, match="'dose'"):
        assert model.predict(rows.assign(dose=[np.inf, *rows.dose[1:]]))[0] == ""


def test_a_new_row_that_has_lost_a_cell_gets_no_label(results, project):
    Path("new.csv").write_text(
        "ward,smokes,admitted,dose,age\nnorth,true,,5000,30\neast,true,,30\n"
    )
    model = dgflow.load(results / "models" / MODELS["linear"])
    with pytest.warns(UserWarning, match="row 3 has 4 cells, but the header has 5"):
        assert model.predict("new.csv").tolist() == ["ill", ""]


def test_a_table_without_a_header_loses_no_row_and_needs_exactly_the_features(results, project):
    table = patients()[FEATURES].dropna().iloc[:5].copy()
    table.iloc[0, FEATURES.index("age")] = np.nan
    table.to_csv("new.csv", header=False, index=False)
    path = results / "models" / MODELS["linear"]
    with pytest.raises(dgflow.DgflowError, match="has no header to name its columns"):
        dgflow.load(path).predict("new.csv")

    model = dgflow.load(path, accept=["column_order"])
    with pytest.warns(UserWarning, match="seems to have no header"):
        np.testing.assert_allclose(model.predict_proba("new.csv"), model.predict_proba(table))

    # The second row has as many filled cells as the model has features.
    table.iloc[::-1].assign(domain=["a", "", "a", "a", "a"]).to_csv(
        "new.csv", header=False, index=False
    )
    with pytest.raises(dgflow.DgflowError, match=r"no header.*there are 6 and the model takes 5"):
        model.predict("new.csv")


@pytest.mark.parametrize("has_categories", [True, False])
def test_the_papers_studies_standardise_a_mixed_table(project, has_categories):
    table = patients() if has_categories else patients().drop(columns=["ward", "admitted"])
    table.to_csv("toy.csv", index=False)
    quick = {"held_out": ["a"], "trials": 1}
    experiments = [
        experiment("linear", held_out=["a"], domain_counts=[1, 2]),
        experiment("linear", name="unscaled", held_out=["a"], normalise="none", log2_c=[0]),
        experiment("complexity", algorithms=["ERM"], curve_steps=0, **quick),
        experiment("variance", methods=["VREx"], batches=["balanced"], **quick),
    ]
    run_here(config_for("toy.csv", *experiments), "tables")
    for path in Path("results/runs").glob("*/toy/raw/a/seed0/*.npz"):
        _, arrays = read_arrays(path)
        if "unscaled" in path.parts:
            assert "scale" not in arrays
        else:
            assert arrays["scale"][0] == pytest.approx(table.dose.std(), rel=0.1)
    assert len(list(Path("results/runs").glob("*/toy/raw/a/seed0/*.npz"))) == len(experiments)


def test_a_model_of_complete_numbers_fills_in_a_gap_unless_it_is_old(project):
    table = patients()[["domain", "label", "dose", "smokes"]].eval("dose = dose / 1000 - 5")
    table.to_csv("toy.csv", index=False)
    run_here(config_for("toy.csv", experiment("linear", held_out=["a"])), "models")
    model = dgflow.load(Path("results/models", MODELS["study"]))
    assert model.header_["normalise"] == "none"
    filled = model.predict_proba(table.assign(dose=table.dose.median()))
    np.testing.assert_allclose(model.predict_proba(table.assign(dose=np.nan)), filled, atol=1e-6)

    old = dgflow.load(FIXTURES / "comparison/format_3/models/compare/table/raw/linear.npz")
    with pytest.raises(dgflow.DgflowError, match="missing value in the column 'f2'"):
        old.predict(pd.DataFrame({"f0": [1.0], "f1": [1.0], "f2": [np.nan], "f3": [1.0]}))


def test_an_array_with_missing_values_gets_a_model_that_takes_them(project):
    arrays = blobs()
    features = arrays["X"]
    features[::7, 1] = np.nan
    np.savez("toy.npz", **arrays)
    run_here(config_for({"path": "toy.npz", "missing": ["nan"]}), "models")
    model = dgflow.load(Path("results/models", MODELS["study"]))
    medians = model.header_["table_encoding"]["medians"]
    np.testing.assert_allclose(medians, np.nanmedian(features, axis=0), rtol=1e-6)
    assert (model.predict(features) == arrays["label"]).mean() > 0.8


def test_codes_that_parquet_declares_as_categories_are_not_amounts(project):
    rng = np.random.default_rng(0)
    codes = rng.choice([10, 1020, 2310, 3600, 4700, 6260, 9130], 180)
    table = pd.DataFrame(
        {
            "domain": np.repeat(["a", "b", "c"], 60),
            "label": np.isin(codes, [1020, 3600, 6260]),
            "noise": rng.normal(size=180),
            "occupation": pd.Categorical(codes),
        }
    )
    table.to_parquet("toy.parquet")
    dataset = {"path": "toy.parquet", "keep_columns": ["occupation"]}
    run_here(config_for(dataset, experiment("linear", held_out=["a"])), "linear_runs", "models")
    assert (listing("linear_runs").accuracy == 1).all()
    model = dgflow.load(Path("results/models", MODELS["study"]))
    assert (model.predict(table) == table.label).all()


def test_the_report_says_how_the_model_reads_raw_rows(results):
    with chdir(results.parent):
        run_on(patients(), "report")
    sentence = (
        "It takes raw rows: it fills in a missing number with the training median, one-hot encodes "
        "1 categorical column (pooling rare and new values) and uses only the month, weekday and "
        "hour of a date."
    )
    assert sentence in (results / "report.html").read_text()


@pytest.mark.parametrize(
    ("field", "damage", "message"),
    [
        ("medians", lambda medians: [np.nan, *medians[1:]], "medians` must be finite"),
        ("medians", lambda medians: medians[1:], "medians` must be one for each column"),
        ("kept", lambda kept: kept[1:], r"gives \d+ features, but its weights take"),
        ("kept", lambda kept: [*kept[1:], 10**6], "kept` must be increasing positions below"),
        ("kept", lambda kept: [], "kept` must not be empty"),
        ("columns", lambda columns: columns[::-1], "must match `feature_names`"),
        ("columns", lambda columns: [c | {"type": "text"} for c in columns], "type` is invalid"),
        (
            "columns",
            lambda columns: [c | {"categories": ["a", "a"]} for c in columns],
            "list no category twice",
        ),
    ],
)
def test_a_damaged_encoding_is_refused(results, project, field, damage, message):
    header, arrays = read_arrays(results / "models" / MODELS["linear"])
    header["table_encoding"][field] = damage(header["table_encoding"][field])
    write_arrays(Path("model.npz"), header, arrays)
    with pytest.raises(dgflow.DgflowError, match=message):
        dgflow.load("model.npz")
