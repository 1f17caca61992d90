"""`dgflow export`. Each ONNX file is run in a process without dgflow. All data are synthetic."""

import json
import pickle
import re
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import pandas as pd
import pytest
import skops.io
import timm
import torch
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid

import dgflow
from dgflow.core.store import read_arrays, write_arrays
from dgflow.models.onnx import graph
from helpers import (
    FIXTURES,
    PROJECT,
    ROOT,
    amounts,
    completed,
    config_for,
    experiment,
    picture,
    run_here,
    stored_project,
)

pytestmark = [
    pytest.mark.usefixtures("project"),
    pytest.mark.xdist_group("onnx"),
    pytest.mark.filterwarnings("ignore::dgflow.ShiftWarning"),
]

STORED = FIXTURES / "comparison/format_3/models/compare/table/raw"
SALES = FIXTURES / "sales/format_3/models/compare/sales"
MANUAL = (ROOT / "docs/how-to/onnx.md").read_text()
TABLE_EXAMPLE, IMAGE_EXAMPLE = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
KEEP_ANSWER = """
import sys, numpy
assert not {"dgflow", "torch"} & sys.modules.keys()
numpy.savez("answer", label=labels.astype(str), probabilities=probabilities)
"""
NUMBERS = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4))).add_prefix("f")


def run_alone(*requests):
    """Return the outputs by name, for each batch of each pair of an ONNX file and its batches."""
    Path("request").write_bytes(pickle.dumps(requests))
    completed([sys.executable, ROOT / "tests/onnx_runner.py", "request", "answer"], Path())
    return pickle.loads(Path("answer").read_bytes())


def inputs_for(path, table):
    """Return a table's columns as the manual feeds them, with objects as onnxruntime reads them."""
    inputs = {}
    for value in onnx.load(path).graph.input:
        if value.type.tensor_type.elem_type == onnx.TensorProto.STRING:
            cells = table[value.name].to_numpy(object, na_value=np.nan)
            inputs[value.name] = np.array([str(cell) for cell in cells], object)
        else:
            inputs[value.name] = table[value.name].to_numpy(float, na_value=np.nan)
    return inputs


def assert_agrees(outputs, model_path, examples, tolerance=1e-5, **options):
    model = dgflow.load(model_path, accept=["other_version"], **options)
    expected = model.predict_frame(examples)
    if "value" in expected:
        assert list(outputs) == ["value", "low", "high"]
        for name in outputs:
            np.testing.assert_allclose(outputs[name], expected[name], rtol=tolerance, atol=1e-4)
        return
    assert outputs["label"].tolist() == expected.label.tolist()
    if "probability" in expected:
        probabilities = expected.filter(regex="^p_")
        np.testing.assert_allclose(outputs["probabilities"], probabilities, atol=tolerance)
    else:
        np.testing.assert_allclose(outputs["scores"].max(axis=1), expected.score, atol=tolerance)


def assert_all_agree(cli, models, table):
    requests = []
    for number, model in enumerate(models):
        cli("export", model, f"{number}.onnx", "--accept", "other_version")
        requests.append((f"{number}.onnx", [inputs_for(f"{number}.onnx", table)]))
    for model, (outputs,) in zip(models, run_alone(*requests), strict=True):
        assert_agrees(outputs, model, table)


def edited(source, fields=None, arrays=None):
    header, stored = read_arrays(source)
    del header["versions"]["sklearn"]
    write_arrays(Path("model.npz"), header | (fields or {}), {**stored, **(arrays or {})})
    return "model.npz"


def run_with_full_ensembles(config, *targets):
    """Run the jobs, and give every possible member of an ensemble a weight of its own."""

    def weights(members):
        ranks = np.arange(1, len(members) + 1)
        return ranks / ranks.sum()

    with patch("dgflow.methods.ensemble_fitting.fit_weights", weights):
        run_here(config, *targets)


def patients(n_rows, seed):
    """Return a table with every type of column, each of which bears on the label."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.normal(50, 10, n_rows).round(1),
            "chol": rng.choice([0, 180, 210, 250, 300, np.nan], n_rows),
            "sex": rng.choice(["male", "female", "not asked", None], n_rows),
            "ward": rng.choice([7, 12, 30], n_rows),
            "smokes": rng.random(n_rows) < 0.4,
            "insured": rng.choice(["true", "false", "maybe", "perhaps"], n_rows),
            "allergy": rng.choice(["None", "tree nuts"], n_rows),
            "dose": rng.choice(["0.50", "1.50"], n_rows),
            "seen": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 9000, n_rows), "h"),
        }
    )
    risk = (table.age - 50) / 10 + table.chol.isin([0, 300]) + (table.sex == "male") + table.smokes
    risk += 2 * (table.ward == 7) + 2 * (table.seen.dt.month > 6) + (table.insured == "true")
    risk += 2 * (table.seen.dt.hour > 12) - 2 * (table.seen.dt.day_of_week > 4)
    risk += 2 * (table.allergy == "None") + 2 * (table.dose == "1.50")
    label = pd.qcut(risk + rng.normal(size=n_rows), 3, labels=["mild", "moderate", "severe"])
    return table.assign(domain=rng.choice(["a", "b", "c"], n_rows), label=label)


@pytest.fixture(scope="module")
def table_models(tmp_path_factory):
    """The folder of a mixed table's candidates, beside which is the model of the study linear."""
    with chdir(tmp_path_factory.mktemp("onnx_tables")):
        patients(400, seed=0).to_csv("table.csv", index=False)
        missing = {"chol": [0], "sex": ["not asked"]}
        dataset = {"path": "table.csv", "categorical": ["ward", "dose"], "missing": missing}
        methods = ["linear", "boosting", "forest", "ERM", "ensemble"]
        comparison = experiment("compare", methods=methods, held_out=["a"], log2_c=[4, 8])
        study = experiment("linear", held_out=["a"])
        run_with_full_ensembles(config_for(dataset, comparison, study), "candidates", "models")
        return Path("results/models/compare/toy/raw").resolve()


def test_every_kind_of_model_of_a_mixed_table_agrees_with_predict(table_models, cli):
    table = patients(200, seed=1).astype({"ward": object, "sex": object})
    table.loc[:7, "ward"] = [7.0, "007", " 12 ", 99, np.nan, "NA", "-0", "1e3"]
    table.loc[8:11, "sex"] = [" male", "Male", "?", "  "]
    table.loc[12:13, "insured"] = ["TRUE", "False"]
    table.loc[21:24, "allergy"] = "tree\N{NO-BREAK SPACE}nuts"
    table.loc[14:20, ["age", "seen"]] = np.nan, pd.NaT
    models = [*table_models.glob("*.npz"), table_models.parents[2] / "linear/toy/raw.npz"]
    assert len(models) == 7
    assert_all_agree(cli, models, table)


def test_models_for_regression_agree_with_predict(cli):
    table = amounts()
    table.assign(label=table.label + 1e6).to_csv("table.csv", index=False)
    comparison = experiment("compare", methods=["linear", "forest", "ensemble"], held_out=["a"])
    run_with_full_ensembles(config_for("table.csv", comparison), "candidates")
    models = sorted(Path("results/models/compare/toy/raw").glob("*.npz"))
    assert len(models) == 4
    assert_all_agree(cli, models, amounts(seed=1))


def test_models_of_earlier_releases_agree_with_predict(cli):
    models = [*STORED.glob("*.npz"), *PROJECT.glob("format_?/models/linear/table/raw.npz")]
    assert len(models) == 7
    assert_all_agree(cli, models, NUMBERS)
    forward = [SALES / f"raw/{name}.npz" for name in ("linear", "boosting", "ERM")]
    assert_all_agree(cli, forward, pd.read_csv(FIXTURES / "sales/sales.csv"))


def test_features_without_names_are_one_matrix_and_the_decision_rule_is_kept(cli):
    calibration = {"temperature": 2.0, "domains": ["a"], "biases": [0.3, 0.0, -0.1]}
    fields = {"feature_names": [], "calibration": calibration, "class_offsets": [0.0, 0.7, -0.2]}
    model = edited(STORED / "linear.npz", fields)
    assert "features  float32 [examples, 4]" in cli("export", model, "model.onnx")
    matrix = NUMBERS.to_numpy(np.float32)
    ((outputs,),) = run_alone(("model.onnx", [{"features": matrix}]))
    assert_agrees(outputs, model, matrix)
    likeliest = dgflow.load(model).classes_[outputs["probabilities"].argmax(axis=1)]
    assert (outputs["label"] != likeliest).any()


@pytest.mark.parametrize(
    ("label_type", "classes", "no_label"),
    [("text", ["a", "b", "c"], ""), ("integer", [-1, 0, 5], -2), ("float", [0.5, 1, 2], np.nan)],
)
def test_an_unusable_row_gets_no_label_and_spoils_no_other(cli, label_type, classes, no_label):
    fields = {"label_type": label_type, "classes": list(map(str, classes))}
    cli("export", edited(STORED / "ERM.npz", fields), "model.onnx")
    table = NUMBERS.assign(f3=[np.nan, np.inf, 1e20, *NUMBERS.f3[3:]])
    ((outputs,),) = run_alone(("model.onnx", [inputs_for("model.onnx", table)]))
    np.testing.assert_equal(outputs["label"][:3].tolist(), [no_label] * 3)
    assert np.isnan(outputs["probabilities"][:3]).all()
    assert_agrees({name: outputs[name][3:] for name in outputs}, "model.npz", table[3:])


def test_a_column_may_be_named_like_an_output(cli):
    model = edited(STORED / "linear.npz", {"feature_names": ["label", "f1", "f2", "f3"]})
    assert "predicted_label" in cli("export", model, "model.onnx")


@pytest.fixture(scope="module")
def exported_ensemble(table_models):
    """The mixed table's ensemble as ONNX, and what the command printed in a process of its own."""
    path = table_models.parent / "ensemble.onnx"
    command = (
        "import sys\nfrom dgflow.cli.main import main\n"
        "assert main(['export', 'raw/ensemble.npz', 'ensemble.onnx']) == 0\n"
        "assert 'torch' not in sys.modules"
    )
    return path, completed([sys.executable, "-c", command], path.parent)


def test_a_batch_may_have_one_row_or_none(table_models, exported_ensemble):
    path, _ = exported_ensemble
    table = patients(10, seed=1)
    batches = [inputs_for(path, table[:n_rows]) for n_rows in (1, 0)]
    ((one, none),) = run_alone((path, batches))
    assert_agrees(one, table_models / "ensemble.npz", table[:1])
    assert none["probabilities"].shape == (0, 3)


def test_the_command_is_quiet_and_needs_no_torch(exported_ensemble):
    _, printed = exported_ensemble
    assert printed.startswith("Wrote ensemble.onnx")
    assert printed.endswith("does not check its inputs for shift, as `dgflow predict` does.\n")
    assert re.search(r"seen +string \[examples\] +a date", printed)


def test_the_manuals_table_example_agrees_with_predict(table_models, exported_ensemble):
    model = table_models / "ensemble.npz"
    shutil.copy(exported_ensemble[0], "heart.onnx")
    table = patients(30, seed=1).astype({"age": object, "smokes": object})
    table.loc[:1, ["age", "smokes", "ward", "seen"]] = "?", None, None, None
    table.to_csv("new_patients.csv", index=False)
    completed([sys.executable, "-c", TABLE_EXAMPLE + KEEP_ANSWER], Path())
    assert_agrees(dict(np.load("answer.npz")), model, "new_patients.csv")

    written = onnx.load("heart.onnx")
    onnx.checker.check_model(written, full_check=True)
    metadata = {entry.key: json.loads(entry.value) for entry in written.metadata_props}
    assert metadata["classes"] == ["mild", "moderate", "severe"]
    assert sorted(metadata["categories"]["ward"]) == ["12", "30", "7"]
    assert metadata["inputs"][0]["name"] == "age"
    assert metadata["expectation"] == dgflow.load(model).header_["expectation"]


def assert_images_agree(cli, model, *flags, tolerance=1e-3, **options):
    cli("export", model, "birds.onnx", *flags)
    rng = np.random.default_rng(0)
    batches = [[picture(rng, n, size) for n in range(3)] for size in ((8, 8), (41, 5))]
    (results,) = run_alone(("birds.onnx", [{"images": np.stack(batch)} for batch in batches]))
    for outputs, batch in zip(results, batches, strict=True):
        assert_agrees(outputs, model, batch, tolerance, **options)


def test_an_ensemble_of_pixels_and_joined_backbones_and_the_manuals_image_example(project, cli):
    stored_project(project)
    torch.manual_seed(0)
    torch.save(timm.create_model("test_resnet").state_dict(), "timm.pt")
    backbones = {
        "raw": {"image_size": 3},
        "vit": {"library": "transformers", "path": "vit", "image_size": 8},
        "net": {"library": "timm", "model": "test_resnet", "path": "timm.pt", "image_size": 32},
    }
    methods = ["linear", "ensemble"]
    comparison = experiment("compare", ["images"], ["raw", "net+vit"], methods=methods)
    comparison |= {"held_out": ["a"], "log2_c": [4]}
    run_with_full_ensembles({"experiments": [comparison], "backbones": backbones}, "candidates")
    assert_images_agree(cli, "results/models/compare/images/raw/linear.npz", tolerance=1e-5)

    (model,) = Path("results/models").rglob("ensemble.npz")
    assert len(dgflow.load(model).header_["other_backbones"]) == 2
    assert_images_agree(cli, model)
    assert str(Path(torch.__file__).parent).encode() not in Path("birds.onnx").read_bytes()

    orientation = Image.Exif()
    orientation[0x0112] = 6
    picture(np.random.default_rng(0), size=(50, 30)).save("photo.jpg", exif=orientation)
    printed = completed([sys.executable, "-c", IMAGE_EXAMPLE + KEEP_ANSWER], Path())
    assert re.match(r"(cat|dog) \{'cat': [\d.e-]+, 'dog': ", printed)
    assert_agrees(dict(np.load("answer.npz")), model, "photo.jpg", tolerance=1e-3)


def test_a_fine_tuned_model_of_an_earlier_release_agrees_with_predict(cli):
    assert_images_agree(cli, FIXTURES / "models/Focal+finetune.npz")


def test_the_study_linears_model_gets_the_weights_that_it_does_not_hold(cli):
    model = PROJECT / "format_3/models/linear/shapes/vit.npz"
    weights = PROJECT / "sources/vit"
    assert "`--weights`" in cli("export", model, "birds.onnx", status=2)
    assert_images_agree(cli, model, "--weights", weights, weights=weights)


def assert_refused(cli, model, reason):
    """Check that the command gives the reason, and leaves an earlier file as it was."""
    Path("out").mkdir()
    Path("out/model.onnx").write_text("earlier")
    assert reason in cli("export", model, "out/model.onnx", status=2)
    assert {file.name: file.read_text() for file in Path("out").iterdir()} == {
        "model.onnx": "earlier"
    }


def test_a_model_of_text_is_refused(cli):
    assert_refused(cli, SALES / "tfidf/linear.npz", "cannot be exported to ONNX: it reads text")


@pytest.mark.parametrize(
    ("estimator", "reason"),
    [
        (NearestCentroid(), "skl2onnx cannot convert its NearestCentroid"),
        # skl2onnx converts this one, but it weights the neighbours in another way.
        (
            KNeighborsClassifier(weights="distance", algorithm="brute"),
            "predictions differ from dgflow",
        ),
    ],
)
def test_an_estimator_without_a_faithful_conversion_is_refused(cli, estimator, reason):
    features = NUMBERS.to_numpy(np.float32)
    estimator.fit(features, features[:, :3].argmax(axis=1))
    arrays = {"estimator": np.frombuffer(skops.io.dumps(estimator), np.uint8)}
    assert_refused(cli, edited(STORED / "Logistic.npz", arrays=arrays), reason)


def test_a_model_that_is_too_large_is_refused(cli, monkeypatch):
    monkeypatch.setattr(graph, "MAX_BYTES", 1000)
    assert_refused(cli, FIXTURES / "models/linear.npz", "over 2 GB")


def test_a_backbone_that_torch_cannot_convert_is_refused(cli, monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("Pages of advice") from NotImplementedError("no such operator\nmore")

    monkeypatch.setattr(torch.onnx, "export", fail)
    reason = "torch cannot convert its backbone vit (no such operator)."
    assert_refused(cli, FIXTURES / "models/linear.npz", reason)


def test_without_the_extra_the_command_says_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert_refused(
        cli, STORED / "linear.npz", "needs onnxruntime. To install the extra `dgflow[onnx]`"
    )


def test_no_model_is_overwritten(cli):
    shutil.copy(STORED / "linear.npz", "model.npz")
    Path("link.onnx").symlink_to("model.npz")
    Path("folder.onnx").mkdir()
    assert "is the model itself" in cli("export", "model.npz", "model.npz", status=2)
    assert "is the model itself" in cli("export", "model.npz", "link.onnx", status=2)
    assert "must end in .onnx" in cli("export", STORED / "ERM.npz", "model.npz", status=2)
    assert "is a folder" in cli("export", "model.npz", "folder.onnx", status=2)
    assert Path("model.npz").read_bytes() == (STORED / "linear.npz").read_bytes()
