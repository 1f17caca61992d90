"""Every prediction is compared with the training data, for each kind of model."""

import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

import dgflow
from dgflow.core.store import read_arrays, write_arrays
from helpers import (
    amounts,
    blobs,
    config_for,
    experiment,
    rows_of,
    run_here,
    stored_project,
)

pytestmark = [pytest.mark.xdist_group("shift"), pytest.mark.filterwarnings("error::UserWarning")]

TABLE_MODELS = ["compare/toy/raw/linear.npz", "compare/toy/raw/ensemble.npz", "linear/toy/raw.npz"]


def patients(seed=0, n_rows=600):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": [f"p{row}" for row in range(n_rows)],
            "domain": np.repeat(["a", "b", "c"], n_rows // 3),
            "age": rng.integers(20, 90, n_rows),
            "grams": rng.normal(3300, 500, n_rows).round() * (rng.random(n_rows) < 0.6),
            "change": rng.normal(size=n_rows).round(6),
            "pulse": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(70, 8, n_rows).round()),
            "ward": rng.choice(["north", "south", "east"], n_rows),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n_rows), "D"),
        }
    )
    return table.assign(label=np.where(table.age + rng.normal(0, 10, n_rows) > 55, "ill", "well"))


def said(model, inputs):
    """The messages of the warnings that a prediction gives."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.predict(inputs)
    assert all(warning.category is dgflow.ShiftWarning for warning in caught)
    assert all(warning.filename == __file__ for warning in caught)
    return [str(warning.message) for warning in caught]


def exported(path, *, backbone="raw", method="constant", **settings):
    study = experiment("compare", backbones=[backbone], methods=[method], **settings)
    target = f"results/models/compare/toy/{backbone}/{method}.npz"
    run_here(config_for(path, study), target)
    return dgflow.load(target)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shift")
    methods = ["linear", "forest", "ensemble"]
    comparison = experiment("compare", methods=methods, held_out=["a"], log2_c=[0], trials=1)
    with chdir(folder):
        patients().to_csv("toy.csv", index=False)
        config = config_for("toy.csv", comparison, experiment("linear", held_out=["a"]))
        run_here(config, *(f"results/models/{name}" for name in TABLE_MODELS))
    return folder / "results/models"


@pytest.fixture(scope="module")
def model(models):
    return dgflow.load(models / TABLE_MODELS[0])


@pytest.mark.parametrize("name", TABLE_MODELS)
@pytest.mark.parametrize("n_rows", [1, 20, 600])
def test_ages_in_months_are_reported_and_rows_like_the_training_rows_are_not(models, name, n_rows):
    model = dgflow.load(models / name)
    rows = patients(seed=1)[:n_rows]
    assert said(model, rows) == said(model, patients()[:n_rows]) == []
    of_column, of_examples = said(model, rows.assign(age=12 * rows.age))
    assert of_column.startswith("the column 'age' is far outside its training range")
    assert f"{12 * rows.age.max()} here, compared with 20 to 89 in training" in of_column
    assert of_examples.startswith(f"{n_rows} of {n_rows} example")


def test_no_training_rows_are_reported_however_they_are_sorted(model):
    for column in ("age", "grams", "change"):
        table = patients().sort_values(column, key=abs)
        for rows in (table[:5], table[-5:], table[-30:], table[table.label == "ill"]):
            assert said(model, rows) == []


@pytest.mark.parametrize("n_rows", [20, 600])
@pytest.mark.parametrize("column", ["grams", "change"])
def test_units_that_shrink_values_are_noticed_within_the_training_range(model, column, n_rows):
    rows = patients(seed=1)[:n_rows]
    messages = said(model, rows.assign(**{column: rows[column] / 1000}))
    assert messages[0].startswith(f"the column '{column}' is")


def test_unknown_categories_are_quoted_once(model):
    rows = patients(seed=1)
    of_column, _ = said(model, rows.assign(ward=rows.ward.replace("north", "N")))
    n_unknown = (rows.ward == "north").sum()
    assert f"'ward' has in {n_unknown} of 600 rows (such as N)" in of_column
    of_column, _ = said(model, rows.assign(ward="7"))
    assert "none of the categories in the column 'ward' (such as 7)" in of_column


def test_missing_values_are_reported_only_beyond_what_training_had(model):
    rows = patients(seed=1)
    assert said(model, rows.assign(age=rows.age.mask(rows.index < 100))) == [
        "the column 'age' is missing in 100 of 600 rows. It was never missing in training."
    ]
    assert said(model, rows.assign(pulse=rows.pulse.mask(rows.index < 50))) == []
    assert said(model, rows[:1].assign(pulse=np.nan)) == []
    (message,) = said(model, rows[:20].assign(pulse=np.nan))
    assert "'pulse' is missing in 20 of 20 rows" in message


def test_a_gap_like_one_in_training_is_not_reported(project):
    table = amounts(sizes=(300, 300, 300))
    table.loc[100:129, "f0"] = np.nan
    table.to_csv("toy.csv", index=False)
    model = exported("toy.csv", held_out=["a"])
    assert said(model, table[100:130]) == []
    (message,) = said(model, table[:100].assign(f0=np.nan))
    assert message.endswith("at most 10% of any domain's rows.")


def test_later_dates_are_no_shift(model):
    rows = patients(seed=1)
    assert said(model, rows.assign(seen=rows.seen + pd.Timedelta(days=5000))) == []


def test_the_command_marks_one_wild_row_and_keeps_its_output_clean(models, cli, project):
    rows = patients(seed=1).astype({"age": object})
    rows.loc[400, "age"] = 700
    rows.loc[3, "age"] = "old"
    rows.to_csv("new.csv", index=False)
    path = models / TABLE_MODELS[0]
    printed = rows_of(cli("predict", path, "new.csv", "--unusual", status=1))
    assert [row["id"] for row in printed if row["unusual"] != "false"] == ["p400"]
    assert "1 of 599 examples is unlike anything in training: p400. Look at 'age'." in cli.said

    rows.drop(index=3).to_csv("new.csv", index=False)
    assert cli("predict", path, "new.csv").startswith("id,label,score,probability\n")
    assert cli.said.count("dgflow: warning:") == 1


def test_many_shifted_columns_give_few_warnings(project):
    table = amounts(width=200)
    table.to_csv("toy.csv", index=False)
    model = exported("toy.csv", held_out=["a"])
    assert said(model, amounts(width=200, seed=1)) == []
    messages = said(model, 100 * table.drop(columns=["domain", "label"]))
    assert len(messages) == 6
    assert messages[4].endswith("and 187 more.")
    assert max(map(len, messages)) < 250


def test_a_trend_may_go_on_as_it_did_in_forward_splits(project):
    table = amounts(sizes=(60, 60, 60), domains=["2020", "2021", "2022"])
    table["year"] = table.domain.astype(int)
    table.to_csv("toy.csv", index=False)
    model = exported({"path": "toy.csv", "keep_columns": ["year"]}, splits="forward")
    assert said(model, table.assign(year=2023)) == []
    assert "the column 'year'" in said(model, table.assign(year=23))[0]


@pytest.fixture(scope="module")
def features_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("features")
    with chdir(folder):
        np.savez("toy.npz", **blobs(width=30))
        exported("toy.npz", held_out=["a"])
    return folder / "results/models/compare/toy/raw/constant.npz"


def test_features_are_compared_as_a_batch_and_one_by_one(features_model):
    model = dgflow.load(features_model)
    arrays = blobs(width=30)
    features = arrays["X"]
    one_class = features[(arrays["domain"] == "a") & (arrays["label"] == 0)]
    for batch in (features, features[:1], one_class, np.tile(features[0], (300, 1))):
        assert said(model, batch) == []
    assert "further from the training data than any held-out" in said(model, features + 2)[0]

    features[7] *= 20
    with pytest.warns(dgflow.ShiftWarning, match="unlike anything in training: 8"):
        frame = model.predict_frame(features, unusual=True)
    assert frame.unusual.dtype == bool
    assert frame.unusual[7] and frame.unusual.sum() <= 3


def test_a_model_of_tfidf_notices_another_script(project):
    rng = np.random.default_rng(0)
    words = ["good", "bad", "the", "film", "was", "very", "plot", "and", "slow", "fine"]
    texts = [" ".join(rng.choice(words, 12)) for _ in range(150)]
    table = pd.DataFrame({"text": texts, "domain": list("abc") * 50, "label": ["x", "y"] * 75})
    table.to_csv("toy.csv", index=False)
    model = exported("toy.csv", backbone="tfidf", held_out=["a"])
    assert said(model, texts) == []
    greek = [" ".join(rng.choice(["καλό", "κακό", "ταινία", "ήταν"], 12)) for _ in range(10)]
    of_batch, of_examples = said(model, greek)
    assert "further from the training data" in of_batch
    assert of_examples.startswith("10 of 10 examples")


def test_a_fine_tuned_model_is_summarised_by_its_own_features(project, monkeypatch):
    config = yaml.safe_load((stored_project(project) / "config.yaml").read_text())
    tuning = {"finetune": True, "trials": 1, "steps": 4, "search": {"batch_size": 4, "lr": 0.05}}
    study = experiment("compare", ["images"], ["vit"], methods=["ERM"], held_out=["a"], **tuning)
    path = "results/models/compare/images/vit/ERM.npz"
    # So short a training gives every image one label, which would stop the export.
    monkeypatch.setattr(
        "dgflow.studies.compare.export.checked_decision", lambda selected, *_: selected.decision
    )
    run_here(config | {"experiments": [study]}, path)

    model = dgflow.load(path)
    assert model.header_["backbone"]["finetuned"]
    files = sorted(Path(config["datasets"]["images"]["path"]).rglob("*.png"))
    assert said(model, files) == []
    backbone = model._scorer._image_features
    features = backbone.compute([backbone.resize(Image.open(file)) for file in files])
    centre = read_arrays(Path(path))[1]["training/vectors/sources/centre"]
    np.testing.assert_allclose(centre, features.mean(axis=0), atol=1e-4)


def test_a_model_without_a_summary_is_silent_and_says_how_to_get_one(models, project, cli):
    header, arrays = read_arrays(models / TABLE_MODELS[0])
    kept = {name: array for name, array in arrays.items() if not name.startswith("training/")}
    write_arrays(Path("old.npz"), header, kept)
    model = dgflow.load("old.npz")
    assert said(model, patients().assign(age=900)) == []
    with pytest.warns(UserWarning, match="none of the categories in the column 'ward'"):
        model.predict(patients().assign(ward="7"))
    assert "dgflow run --force" in cli("predict", "old.npz", "any.csv", "--unusual", status=2)


def test_every_array_of_a_summary_is_checked(models, features_model, project):
    for path in (models / TABLE_MODELS[0], features_model):
        header, arrays = read_arrays(path)
        names = [name for name in arrays if name.startswith("training/")]
        forgeries = [{**arrays, "training/other": np.zeros(1)}]
        for name in names:
            wrong_values = [arrays[name] * np.nan, arrays[name] - 1e300, np.ones((2, 2, 2))]
            forgeries += [{**arrays, name: value} for value in wrong_values]
            forgeries.append({other: arrays[other] for other in arrays if other != name})
        assert names
        for forgery in forgeries:
            write_arrays(Path("forged.npz"), header, forgery)
            with pytest.raises(dgflow.DgflowError, match="is not a valid model"):
                dgflow.load("forged.npz")


def test_a_row_without_any_value_is_unusual_and_one_with_a_gap_is_not(model):
    rows = patients(seed=1)[:100]
    rows.loc[3, ["age", "grams", "change", "pulse", "ward", "seen"]] = np.nan
    rows.loc[5, "age"] = np.nan
    is_unusual = model.predict_frame(rows, unusual=True).unusual
    assert np.flatnonzero(is_unusual).tolist() == [3]


def test_a_review_says_so_if_its_threshold_rests_on_one_test_domain(models, model):
    rows = patients(seed=1)[:20]
    with pytest.warns(UserWarning, match="only 1 domain.* 1 in 2 new domains"):
        model.predict_frame(rows, target_accuracy=0.9)
    # This one is tested on one domain too, but its threshold was set on all three.
    dgflow.load(models / "linear/toy/raw.npz").predict_frame(rows, target_accuracy=0.9)


@pytest.mark.parametrize("trained, given", [("\xa0", " "), (" ", "\xa0")])
def test_a_category_is_known_with_either_kind_of_space(project, trained, given):
    table = patients(n_rows=150)
    as_trained = table.assign(ward=table.ward + f"{trained}wing")
    as_trained.to_csv("toy.csv", index=False)
    model = exported("toy.csv", method="linear", held_out=["a"], log2_c=[0])
    probabilities = model.predict_proba(table.assign(ward=table.ward + f"{given}wing"))
    assert probabilities.tolist() == model.predict_proba(as_trained).tolist()


def test_features_that_are_far_weaker_than_any_in_training_are_unusual(project):
    arrays = blobs(width=128)
    features = np.abs(arrays["X"])
    np.savez("toy.npz", **arrays | {"X": features})
    model = exported("toy.npz")
    # A blank image has such features, which look ordinary once they are normalised.
    typical = features[arrays["label"] == 0].mean(axis=0)
    rows = np.vstack([typical, typical / 2.5])
    assert model.predict_frame(rows, unusual=True).unusual.tolist() == [False, True]


def test_one_category_in_another_spelling_is_named(project):
    table = patients(n_rows=150)
    table.to_csv("toy.csv", index=False)
    model = exported("toy.csv", method="linear", held_out=["a"], log2_c=[0])
    for spelling in ("North", "north.", "ｎｏｒｔｈ"):
        table.loc[0, "ward"] = spelling
        with pytest.warns(UserWarning, match=f"'ward' .* '{spelling}'.* 'north'"):
            model.predict(table)
