"""`dgflow evaluate` and `Model.evaluate`. All data are synthetic."""

import json
import re
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn import metrics

import dgflow
from dgflow.core.store import read_arrays, write_arrays
from dgflow.data.readers.layout import PathPattern
from dgflow.data.readers.prediction.path_labels import roles_by_folders, roles_by_layout
from dgflow.evaluation.expectation import Expectation
from dgflow.evaluation.metrics import METRICS
from dgflow.models.evaluating.predictions import Score
from dgflow.models.evaluating.promised_range import judge
from helpers import (
    FIXTURES,
    amounts,
    blobs,
    config_for,
    experiment,
    image_files,
    run_here,
    write_files,
)

pytestmark = pytest.mark.xdist_group("evaluate")


def patients(n_rows, seed, sites=("a", "b", "c", "d")):
    """A mixed table, with two rows for each patient and a category that is too rare to be kept."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.normal(50, 10, n_rows).round(1),
            "dose": np.where(rng.random(n_rows) < 0.1, np.nan, rng.random(n_rows).round(3)),
            "ward": [f"rare {seed}", *rng.choice(["east", "None"], n_rows - 1)],
            "day": pd.Timestamp("2024-01-13") + pd.to_timedelta(rng.integers(0, 99, n_rows), "D"),
            "site": np.repeat(sites, n_rows // len(sites)),
            "patient": 1000 * seed + np.arange(n_rows) // 2,
        }
    )
    return table.assign(sick=(table.age + rng.normal(0, 5, n_rows) > 47).astype(int))


def answers(n_rows, seed):
    """A table of so few discrete columns that most of its rows repeat by chance."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.choice(["yes", "no", "maybe"], (n_rows, 5))).add_prefix("q")
    labels = np.where((table.q0 == "yes") ^ (rng.random(n_rows) < 0.1), "Y", "N")
    return table.assign(domain=np.repeat(["a", "b", "c"], n_rows // 3), label=labels)


def remarks(n_rows, seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(["good", "bad"], n_rows)
    texts = [f"the visit number {seed} {row} was really {labels[row]}" for row in range(n_rows)]
    domains = np.repeat(["a", "b", "c"], n_rows // 3)
    return pd.DataFrame({"text": texts, "stars": rng.random(n_rows), "domain": domains}).assign(
        label=labels
    )


TRAINED, NEW = patients(240, seed=1), patients(60, seed=2, sites=("x", "y"))
IMAGES, NEW_IMAGES = image_files(each=4), image_files(["x", "y"], each=3, seed=1)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("models")):
        write_files(folder / "images", IMAGES)
        TRAINED.to_csv("patients.csv", index=False)
        answers(300, seed=0).to_csv("answers.csv", index=False)
        amounts().to_csv("amounts.csv", index=False)
        remarks(60, seed=0).drop(columns="stars").to_csv("remarks.csv", index=False)
        remarks(60, seed=0).to_csv("rated.csv", index=False)
        np.savez("blobs.npz", **blobs())
        columns = {"domain": "site", "label": "sick", "group": "patient"}
        tables = {
            "patients": {"path": "patients.csv", "columns": columns, "missing": {"sick": [-9]}},
            "answers": {"path": "answers.csv", "rename": {"Y": "agrees", "N": "disagrees"}},
            "amounts": {"path": "amounts.csv"},
            "rated": {"path": "rated.csv", "columns": {"text": "text"}},
            "images": {"path": "images"},
        }
        others = {
            "remarks": {"path": "remarks.csv", "columns": {"text": "text"}},
            "blobs": {"path": "blobs.npz"},
        }
        quick = {"methods": "linear", "log2_c": [4]}
        studies = [
            experiment("compare", tables, **quick),
            experiment("compare", ["remarks"], ["tfidf"], name="text", **quick),
            experiment("linear", ["blobs"], log2_c=[4]),
        ]
        run_here(config_for("", *studies, datasets=tables | others), "models")
    return {path.parent.name: path for path in folder.glob("results/models/*/*/*.npz")}


@pytest.fixture
def evaluate(models, project):
    def call(name, *arguments, **options):
        return dgflow.load(models[name]).evaluate(*arguments, **options)

    return call


def test_the_scores_are_scikit_learns_and_the_command_prints_the_same(models, evaluate, cli):
    NEW.to_csv("new.csv", index=False)
    result = json.loads(cli("evaluate", models["patients"], "new.csv", "--json"))
    assert "95% confidence interval" in cli.said
    assert result == evaluate("patients", "new.csv") == evaluate("patients", NEW)

    model = dgflow.load(models["patients"])
    y_pred, probabilities = model.predict(NEW), model.predict_proba(NEW)
    expected = {
        "accuracy": metrics.accuracy_score(NEW.sick, y_pred),
        "balanced_accuracy": metrics.balanced_accuracy_score(NEW.sick, y_pred),
        "macro_f1": metrics.f1_score(NEW.sick, y_pred, average="macro"),
        "worst_class": metrics.recall_score(NEW.sick, y_pred, average=None).min(),
        "auroc": metrics.roc_auc_score(NEW.sick, probabilities[:, 1]),
        "log_loss": metrics.log_loss(NEW.sick, probabilities),
    }
    for name, value in expected.items():
        assert result[f"{name}_low"] < result[name] == pytest.approx(value)
        assert result[name] < result[f"{name}_high"]
    assert (result["examples"], result["seen_in_training"]) == (60, 0)
    assert result["constant"]["accuracy"] == (NEW.sick == TRAINED.sick.mode()[0]).mean()
    assert result["majority_share"] == NEW.sick.value_counts(normalize=True).max()
    assert result["classes"][0]["accuracy"] == pytest.approx(expected["worst_class"])
    confidence = probabilities.max(axis=1).mean()
    assert result["calibration"]["mean_confidence"] == pytest.approx(confidence)
    by_site = {domain["name"]: domain["accuracy"] for domain in result["domains"]}
    assert by_site == (NEW.sick == y_pred).groupby(NEW.site).mean().to_dict()
    assert "30 groups" in " ".join(result["notes"])


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "xlsx"])
def test_training_rows_are_left_out_in_any_order_and_format(evaluate, form):
    mixed = pd.concat([NEW, TRAINED[:25]]).sample(frac=1, random_state=0).iloc[:, ::-1]
    mixed = mixed.drop(columns=["site", "patient"])
    inputs = mixed if form == "frame" else f"mixed.{form}"
    if form == "csv":
        mixed.to_csv(inputs, index=False, sep=";", decimal=",")
    elif form != "frame":
        (mixed.to_parquet if form == "parquet" else mixed.to_excel)(inputs, index=False)
    result = evaluate("patients", inputs)
    assert (result["examples"], result["seen_in_training"]) == (60, 25)
    assert result["accuracy"] == evaluate("patients", NEW)["accuracy"]


def test_training_rows_are_recognised_after_pandas_has_read_their_file(evaluate):
    TRAINED.to_csv("trained.csv", index=False)
    table = pd.read_csv("trained.csv")
    assert table.ward.isna().any() and evaluate("patients", table)["seen_in_training"] == 240


def test_if_all_were_seen_there_is_no_score(evaluate, capsys):
    result = evaluate("patients", TRAINED)
    assert (result["examples"], result["seen_in_training"], result["accuracy"]) == (0, 240, None)
    assert "There is no score" in capsys.readouterr().out
    assert evaluate("patients", TRAINED.drop(columns="sick"))["estimated_accuracy"] is None


def test_new_rows_of_a_training_group_are_left_out(evaluate):
    returning = NEW.assign(patient=[1000.0, 1001.0, *NEW.patient[2:]])
    result = evaluate("patients", returning)
    counts = [result[name] for name in ("examples", "seen_in_training", "in_training_groups")]
    assert counts == [58, 0, 2]


def test_rows_that_repeat_by_chance_are_kept_and_a_copied_sample_is_not(evaluate):
    trained, new = answers(300, seed=0), answers(150, seed=1).assign(domain="z")
    result = evaluate("answers", new)
    assert (result["examples"], result["seen_in_training"]) == (150, 0)
    assert "identical to a training row" in result["notes"][0]
    assert {entry["name"] for entry in result["classes"]} == {"agrees", "disagrees"}

    assert evaluate("answers", trained.sample(150, random_state=0))["seen_in_training"] == 150
    both = evaluate("answers", pd.concat([new, trained[trained.domain == "b"]]))
    assert (both["examples"], both["seen_in_training"]) == (150, 100)


def test_labels_match_however_they_are_written(evaluate):
    expected = evaluate("patients", NEW)["accuracy"]
    features = NEW.drop(columns="sick")
    for labels in (NEW.sick * 1.0, NEW.sick.astype(str), NEW.sick == 1, NEW.sick.astype("Int8")):
        assert evaluate("patients", NEW.assign(sick=labels))["accuracy"] == expected
        assert evaluate("patients", features, labels)["accuracy"] == expected
    renamed = NEW.rename(columns={"sick": "Outcome"})
    assert evaluate("patients", renamed, label="outcome")["accuracy"] == expected
    with pytest.raises(dgflow.DgflowError, match="Did you mean 'Outcome'"):
        evaluate("patients", renamed, label="outcom")
    with pytest.raises(dgflow.DgflowError, match="one label for each of the 60"):
        evaluate("patients", features, [0, 1])
    with pytest.raises(dgflow.DgflowError, match=r"labels are 'yes' and 'no'.*'0' and '1'"):
        evaluate("patients", features, ["yes", "no"] * 30)


def test_rows_without_a_label_or_an_answer_are_counted_and_a_new_class_is_wrong(
    models, project, cli
):
    table = NEW.astype({"sick": object, "age": object})
    table.loc[:4, "sick"] = ["", "NA", -9, "<b>2</b>", "<b>2</b>"]
    table.loc[5, "age"] = "old"
    table.to_csv("new.csv", index=False)
    result = json.loads(cli("evaluate", models["patients"], "new.csv", "--json", status=1))
    assert (result["examples"], result["without_label"], result["not_scored"]) == (56, 3, 1)
    n_right = (dgflow.load(models["patients"]).predict(NEW) == NEW.sick)[6:].sum()
    assert result["accuracy"] == n_right / 56 and result["unknown_classes"] == {"<b>2</b>": 2}
    page = Path("evaluation.html").read_text()
    assert "&lt;b&gt;2" in page and "<b>2" not in page and "is not a number" in page


def test_without_labels_it_says_where_it_looked_and_distrusts_shifted_rows(models, evaluate):
    features = NEW.drop(columns="sick")
    result = evaluate("patients", features)
    assert not result["has_labels"] and "accuracy" not in result
    assert "has no column 'sick' or 'label'" in result["notes"][0]
    model = dgflow.load(models["patients"])
    estimates = {
        "confidence": model.predict_proba(features).max(axis=1).mean(),
        "other_domains": model.header_["accuracy_estimator"]["mean_accuracy"],
    }
    assert result["estimated_accuracy"] == pytest.approx(estimates[result["estimate_basis"]])
    assert result["estimate_is_trusted"] and result["estimate_error"] > 0

    in_months = evaluate("patients", features.assign(age=12 * features.age))
    assert in_months["is_shifted"] and not in_months["estimate_is_trusted"]
    assert "'age'" in in_months["warnings"][0]
    assert "is empty" in evaluate("patients", NEW.assign(sick=np.nan))["notes"][0]


def test_a_regression_has_its_errors_and_the_coverage_of_its_interval(models, evaluate):
    new = amounts((10, 10, 20), seed=1)
    pd.concat([new, amounts()[:7]]).to_csv("new.csv", index=False, sep=";", decimal=",")
    result = evaluate("amounts", "new.csv")
    predicted = dgflow.load(models["amounts"]).predict_frame(new)
    assert (result["examples"], result["seen_in_training"]) == (40, 7)
    assert result["mae"] == pytest.approx(metrics.mean_absolute_error(new.label, predicted.value))
    assert result["r2"] == pytest.approx(metrics.r2_score(new.label, predicted.value))
    guess = amounts().label.median()
    assert result["constant"]["mae"] == pytest.approx((new.label - guess).abs().mean())
    coverage = new.label.between(predicted.low, predicted.high).mean()
    assert result["calibration"]["coverage"] == coverage

    assert "cannot be estimated" in evaluate("amounts", new.drop(columns="label"))["summary"][0]
    with pytest.raises(dgflow.DgflowError, match="predicts a number"):
        evaluate("amounts", new.assign(label="high"))


def test_images_are_labelled_by_their_folders_and_recognised_under_other_names(evaluate):
    copies = {f"x/cat/copy {n}.png": IMAGES[f"a/cat/{n}.png"] for n in range(3)}
    files = NEW_IMAGES | copies
    write_files(Path("by_domain"), files)
    write_files(Path("split"), {f"test/{name[2:-4]}{name[0]}.png": files[name] for name in files})
    paths = [Path("by_domain", name) for name in files]
    labels = [path.parent.name for path in paths]
    listed = pd.DataFrame({"path": paths, "label": labels})
    listed.to_csv("listed.csv", index=False)
    opened = [Image.open(path) for path in paths]

    result = evaluate("images", "by_domain")
    assert {domain["name"] for domain in result["domains"]} == {"x", "y"}
    forms = [
        ["split"],
        ["split/test"],
        ["listed.csv"],
        [paths, labels],
        [iter(opened), labels],
        [pd.DataFrame({"image": opened, "label": labels})],
    ]
    for arguments in forms:
        other = evaluate("images", *arguments)
        assert (other["examples"], other["seen_in_training"]) == (12, 3)
        assert other["log_loss"] == pytest.approx(result["log_loss"])

    pixels = evaluate("images", np.stack(opened), labels)
    assert pixels["seen_in_training"] is None and "Could not check" in str(pixels["warnings"])
    assert "no subfolder" in evaluate("images", "by_domain/y/dog")["notes"][0]


def test_texts_are_recognised_in_files_tables_and_lists(evaluate):
    table = pd.concat([remarks(12, seed=1), remarks(60, seed=0)[:5]], ignore_index=True)
    files = {f"{row.label}/{row.Index}.txt": f"{row.text}\n".encode() for row in table.itertuples()}
    write_files(Path("texts"), files)
    results = [
        evaluate("remarks", "texts"),
        evaluate("remarks", table),
        evaluate("remarks", list(table.text), table.label),
        # This model takes only the column beside its dataset's text.
        evaluate("rated", table.drop(columns="text")),
    ]
    assert [(each["examples"], each["seen_in_training"]) for each in results] == [(12, 5)] * 4


def test_the_linear_studys_model_takes_arrays_and_a_folder_of_them(evaluate):
    data = blobs()
    X, y = np.vstack([data["X"][:10], data["X"][:30] + 0.1]), data["label"][np.r_[:10, :30]]
    Path("sites").mkdir()
    np.savez("sites/north.npz", X=X[:20], y=y[:20])
    np.savez("sites/south.npz", X=X[20:].astype(np.float64), label=y[20:] * 1.0)
    in_memory, in_files = evaluate("blobs", X, y), evaluate("blobs", "sites")
    assert (in_memory["examples"], in_memory["seen_in_training"]) == (30, 10)
    assert in_files["accuracy"] == in_memory["accuracy"]
    sizes = {domain["name"]: domain["examples"] for domain in in_files["domains"]}
    assert sizes == {"north": 10, "south": 20}


def test_one_example_gives_strict_json(evaluate):
    for name, table in (("patients", NEW), ("amounts", amounts(seed=1))):
        result = evaluate(name, table[:1])
        assert json.loads(json.dumps(result, allow_nan=False)) == result
        assert result["examples"] == 1


def test_a_model_of_an_earlier_release_is_scored_with_a_warning(project):
    model = dgflow.load(FIXTURES / "comparison/format_2/models/compare/table/recommended.npz")
    schema = model._scorer.input_schema
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(12, schema.width)))
    inputs = table.set_axis(schema.feature_names, axis=1) if schema.feature_names else table.values
    result = model.evaluate(inputs, model.predict(inputs))
    assert (result["accuracy"], result["seen_in_training"], result["constant"]) == (1, None, None)
    assert result["warnings"][0].endswith(model._scorer.saved.how_to_remake)
    assert model.evaluate(inputs)["estimated_accuracy"] is None


def test_the_page_replaces_only_its_own_kind_and_a_failure_to_write_loses_nothing(evaluate):
    Path("evaluation.html").write_text("mine")
    assert [evaluate("patients", NEW)["page"] for _ in range(2)] == ["evaluation-2.html"] * 2
    with pytest.raises(dgflow.DgflowError, match="not an evaluation page"):
        evaluate("patients", NEW, page="evaluation.html")
    unwritten = evaluate("patients", NEW, page="evaluation.html/below/a/file.html")
    assert unwritten["page"] is None and "not written" in unwritten["warnings"][-1]
    assert unwritten["accuracy"] == evaluate("patients", NEW, page=False)["accuracy"]
    assert Path("evaluation.html").read_text() == "mine"
    assert sorted(path.name for path in Path().iterdir()) == [
        "evaluation-2.html",
        "evaluation.html",
    ]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("seen/examples", np.zeros(3)),
        ("seen/groups", np.zeros((2, 2), np.uint64)),
        ("class_counts", [1]),
        ("period", "week"),
    ],
)
def test_a_model_with_a_wrong_record_of_its_training_is_refused(models, project, field, value):
    header, arrays = read_arrays(Path(shutil.copy(models["patients"], "model.npz")))
    (arrays if field in arrays else header["training_labels"])[field] = value
    write_arrays(Path("model.npz"), header, arrays)
    with pytest.raises(dgflow.DgflowError, match=field):
        dgflow.load("model.npz")


def test_a_score_is_outside_the_promised_range_only_if_its_whole_interval_is():
    accuracy = METRICS["accuracy"]
    promise = Expectation("accuracy", 0.8, 0.7, 0.9, 0.9, dict.fromkeys("abc", 0.8), "")
    assert judge(Score(0.8, 0.5, 0.95), promise, accuracy) == "inside"
    assert judge(Score(0.6, 0.3, 0.85), promise, accuracy) == "within_error"
    assert judge(Score(0.6, 0.55, 0.65), promise, accuracy) == "worse"
    assert judge(Score(0.6, 0.55, 0.65), replace(promise, metric="mae"), METRICS["mae"]) == "better"
    too_wide = replace(promise, low=0.2)
    assert judge(Score(0.6, 0.55, 0.65), too_wide, accuracy) == "no_range"
    assert judge(Score(0.1, 0.05, 0.15), too_wide, accuracy) == "worse"


def test_the_labels_level_is_the_one_with_the_models_classes():
    def found(classes, *paths):
        roles = roles_by_folders(paths, classes.__contains__)
        return [(each.get("domain"), each.get("label")) for each in roles]

    assert found(["0", "1"], "0/0/a", "0/1/a", "1/1/a") == [("0", "0"), ("0", "1"), ("1", "1")]
    assert found(["dog"], "dog/p1/a", "fox/p2/a", "a") == [("", "dog"), ("", "fox"), (None, None)]
    in_splits = found(["train", "bus"], "train/train/a", "train/bus/a", "test/bus/a", "test/a")
    assert [label for _, label in in_splits] == ["train", "bus", "bus", None]

    layout = PathPattern("{domain}/{group}/{label}_*")
    roles = roles_by_layout(["p1/dog_1.jpg"], ("/", "data", "north"), layout, ["dog"].__contains__)
    assert roles == [{"domain": "north", "group": "p1", "label": "dog"}]


def test_one_mistyped_row_is_reported_and_leaves_the_estimate_trusted(evaluate):
    features = NEW.drop(columns="sick")
    features.loc[5, "age"] = 999
    result = evaluate("patients", features)
    assert "unlike anything in training" in result["warnings"][0]
    assert result["estimate_is_trusted"] and not result["is_shifted"]


def test_one_true_value_cannot_check_the_promised_range(evaluate):
    row = amounts((10, 10, 20), seed=1)[:1]
    result = evaluate("amounts", row.assign(label=row.label + 1e4))
    assert (result["range_verdict"], result["in_promised_range"]) == ("no_range", None)
    assert re.match(r"MAE is [\d,]+ on 1 example", result["summary"][0])


def test_true_values_in_other_units_get_a_warning(evaluate):
    new = amounts((10, 10, 20), seed=1)
    assert "units" not in str(evaluate("amounts", new)["warnings"])
    warnings = evaluate("amounts", new.assign(label=1000 * new.label))["warnings"]
    assert "Check the labels' units" in str(warnings)


def test_an_absent_class_is_named(evaluate):
    assert "lack" not in str(evaluate("patients", NEW)["notes"])
    assert "no examples of '0'" in str(evaluate("patients", NEW[NEW.sick == 1])["notes"])


@pytest.mark.filterwarnings("ignore::dgflow.ShiftWarning")
def test_a_class_above_the_overall_accuracy_is_not_called_weak(models, evaluate):
    features = blobs(seed=1)["X"]
    labels = dgflow.load(models["blobs"]).predict(features)
    first, second, third = np.unique(labels)
    labels[np.flatnonzero(labels == first)[:1]] = second
    labels[np.flatnonzero(labels == first)[1:]] = third
    summary = " ".join(evaluate("blobs", features, labels)["summary"])
    assert re.search(rf"lowest on '{third}' \([^)]*\)\.", summary)


@pytest.mark.filterwarnings("ignore::dgflow.ShiftWarning")
def test_it_says_if_the_inputs_own_commonest_class_would_beat_the_model(evaluate):
    assert "beats the model" not in str(evaluate("patients", NEW)["summary"])
    mostly_well = NEW.assign(sick=(np.arange(len(NEW)) % 10 == 0).astype(int))
    result = evaluate("patients", mostly_well)
    assert result["constant"]["answer"] == "1"
    assert "'0'. Always predicting it would score 90.0%, which beats the model" in str(
        result["summary"]
    )
