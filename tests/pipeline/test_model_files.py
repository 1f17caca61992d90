"""Models' files that are edited by hand: what their fields do, and which ones are refused."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer

import dgflow
from dgflow.core import array_checks
from dgflow.core.store import read_arrays, write_arrays
from dgflow.data.preprocessing import normalise_rows
from helpers import FIXTURES, PROJECT, rows_of

pytestmark = [
    pytest.mark.usefixtures("project"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]

MODELS = FIXTURES / "comparison/format_3/models"
SOURCES = {
    "constant": MODELS / "compare/table/raw/constant.npz",
    "linear": MODELS / "compare/table/raw/linear.npz",
    "head": MODELS / "compare/table/raw/ERM.npz",
    "estimator": MODELS / "compare/table/raw/Logistic.npz",
    "finetune": MODELS / "tuned/images/vit/ERM.npz",
    "study": PROJECT / "format_3/models/linear/shapes/vit.npz",
}
IMAGES = PROJECT / "sources/images/a"
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4))).add_prefix("f")
LABELS = FRAME.to_numpy()[:, :3].argmax(axis=1)


def edited(kind, fields=None, arrays=None):
    """Write a stored model with other fields (as in "table.decimal") and arrays (None removes)."""
    header, stored = read_arrays(SOURCES[kind])
    del header["versions"]["sklearn"]
    for dotted_name, value in (fields or {}).items():
        *parents, name = dotted_name.split(".")
        section = header
        for parent in parents:
            section = section[parent]
        section[name] = value
    changed = {**stored, **(arrays or {})}
    kept = {name: array for name, array in changed.items() if array is not None}
    write_arrays(Path("model.npz"), header, kept)
    return "model.npz"


def transparent(fields=None, intercept=(0.0, 0.0, 0.0)):
    """Write a model whose scores are the first three features, with the temperature 2."""
    fields = {"normalise": "none", "calibration.temperature": 2} | (fields or {})
    arrays = {"coef": np.eye(3, 4), "intercept": np.array(intercept), "centre": None, "scale": None}
    return edited("linear", fields, arrays)


def holding(estimator):
    return {"estimator": np.frombuffer(skops.io.dumps(estimator), np.uint8)}


@pytest.mark.parametrize(
    ("label_type", "names", "classes"),
    [
        ("text", ["0", "1", "2"], ["0", "1", "2"]),
        ("integer", ["-1", "0", "9007199254740993"], [-1, 0, 9007199254740993]),
        ("float", ["0.0", "0.5", "2"], [0.0, 0.5, 2.0]),
    ],
)
def test_labels_have_their_type_and_an_unlabelled_example_has_no_class(label_type, names, classes):
    model = dgflow.load(transparent({"classes": names, "label_type": label_type}))
    y_true = np.array(classes)[LABELS]
    assert model.classes_.tolist() == classes
    assert model.predict(FRAME).dtype == y_true.dtype
    assert (model.predict(FRAME) == y_true).all()
    assert (model.predict_frame(FRAME).label == y_true).all()

    incomplete = FRAME.assign(f3=[np.nan, *FRAME.f3[1:]])
    with pytest.warns(UserWarning, match="example 1 has a missing value .* 'f3'"):
        for y_pred in (model.predict(incomplete), model.predict_frame(incomplete).label):
            assert y_pred[0] not in classes
            assert (y_pred == y_true).mean() == 59 / 60


def test_boolean_labels_come_back_as_booleans():
    fields = {"classes": ["FALSE", "TRUE"], "label_type": "boolean", "normalise": "none"}
    arrays = {"coef": np.eye(2, 4), "intercept": np.zeros(2), "centre": None, "scale": None}
    y_pred = dgflow.load(edited("linear", fields, arrays)).predict(FRAME)
    assert y_pred.dtype == bool
    assert (y_pred == (FRAME.f1 > FRAME.f0)).all()


def test_offsets_move_the_label_and_biases_move_the_probabilities(cli):
    offsets = [0.0, 0.7, -0.2]
    biases = [0.3, 0.0, -0.1]
    path = transparent({"class_offsets": offsets, "calibration.biases": biases})
    scores = FRAME.to_numpy()[:, :3]
    probabilities = softmax(scores / 2 + biases, axis=1)
    y_pred = (np.log(probabilities) + offsets).argmax(axis=1)
    assert (y_pred != probabilities.argmax(axis=1)).any()

    FRAME.to_csv("new.csv")
    printed = pd.DataFrame(rows_of(cli("predict", path, "new.csv")))
    assert list(printed.columns) == ["id", "label", "score", "probability"]
    model = dgflow.load(path)
    np.testing.assert_allclose(model.predict_proba(FRAME), probabilities, atol=1e-6)
    for table in (printed.astype(float), model.predict_frame(FRAME).astype(float)):
        assert table.label.tolist() == y_pred.tolist()
        np.testing.assert_allclose(table.score, scores[range(60), y_pred], atol=1e-5)
        np.testing.assert_allclose(table.probability, probabilities[range(60), y_pred], atol=1e-5)


def test_a_class_that_was_never_seen_is_no_overflow():
    model = dgflow.load(transparent({"class_offsets": [9, 0, 0]}, intercept=(-np.inf, 0, 0)))
    assert (model.predict_proba(FRAME)[:, 0] == 0).all()
    assert model.predict(FRAME).tolist() == np.where(FRAME.f1 > FRAME.f2, "1", "2").tolist()


@pytest.mark.parametrize("kind", ["constant", "linear", "head", "estimator"])
@pytest.mark.parametrize(
    ("value", "message"), [(1e36, "--accept huge_values"), (-1e300, "too large for a 32-bit float")]
)
def test_a_huge_feature_is_not_labelled(cli, kind, value, message):
    FRAME[:3].assign(f0=[0, value, 0]).to_csv("new.csv")
    rows = rows_of(cli("predict", edited(kind), "new.csv", "--probabilities", status=1))
    assert [row["id"] for row in rows] == ["1", "3"]
    assert message in cli.said


@pytest.mark.parametrize(
    ("kind", "arrays", "message"),
    [
        ("linear", {"scale": np.full(4, 1e-5)}, "features overflow when they are standardised"),
        ("linear", {"coef": np.eye(3, 4, dtype="f4") * -1e9}, "its scores overflow"),
        ("head", {"hidden_coef": np.full((3, 4), 1e9, "f4")}, "its scores overflow"),
        ("estimator", holding(GaussianNB().fit(FRAME.to_numpy("f4"), LABELS)), "scores overflow"),
    ],
)
def test_an_accepted_huge_feature_is_not_labelled_if_it_overflows(kind, arrays, message):
    model = dgflow.load(edited(kind, arrays=arrays), accept=["huge_values"])
    with pytest.warns(UserWarning, match=f"example 2 cannot be predicted: .*{message}"):
        table = model.predict_frame(FRAME[:3].assign(f0=[0, 1e36, 0]))
    assert table.label[1] == ""
    expected = model.predict_frame(FRAME[:3].assign(f0=0))
    np.testing.assert_allclose(table.probability[[0, 2]], expected.probability[[0, 2]], rtol=1e-5)


def test_a_row_that_an_estimator_refuses_does_not_stop_the_others():
    estimator = make_pipeline(PowerTransformer("box-cox"), LogisticRegression())
    estimator.fit(FRAME.to_numpy() + 9, LABELS)
    arrays = holding(estimator) | {"centre": np.zeros(4), "scale": np.ones(4)}
    model = dgflow.load(edited("estimator", arrays=arrays))
    with pytest.warns(UserWarning, match="example 1 cannot be predicted.*strictly positive"):
        y_pred = model.predict(FRAME[:3].add([-9, 9, 9], axis=0))
    assert y_pred.tolist() == ["", *estimator.predict(FRAME.to_numpy()[1:3] + 9).astype(str)]


def test_a_row_whose_squares_overflow_is_still_scaled_to_length_1():
    rows = np.array([[3e30, -4e30], [3, 4], [0, 0]], np.float32)
    np.testing.assert_allclose(normalise_rows(rows), [[0.6, -0.8], [0.6, 0.8], [0, 0]], rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        ("linear", "classes", "012"),
        ("linear", "classes", ["a", "a", "b"]),
        ("linear", "classes", ["a", "", "b"]),
        ("linear", "label_type", "complex"),
        ("linear", "class_offsets", [1.0]),
        ("linear", "class_offsets", [0, np.nan, 0]),
        ("linear", "calibration.biases", [0, np.inf, 0]),
        ("linear", "calibration.temperature", -1),
        ("linear", "calibration.temperature", np.nan),
        ("linear", "calibration.temperature", "warm"),
        ("linear", "normalise", "minmax"),
        ("linear", "feature_names", ["f0", "F0", "f2", "f3"]),
        ("linear", "table.columns", ["id"]),
        ("linear", "table.decimal", ";"),
        ("linear", "table.encoding", "base64"),
        ("linear", "table.layout", "{id"),
        ("linear", "expectation.level", None),
        ("linear", "backbone.architecture", {}),
        ("linear", "backbone.network.shape", [2, 1, 2]),
        ("linear", "backbone.network.pixel_range", [5, 5]),
        ("finetune", "backbone.architecture", None),
        ("finetune", "backbone.weights", None),
        ("finetune", "backbone.path", "elsewhere"),
        ("study", "backbone.weights.revision", "../main"),
    ],
)
def test_a_wrong_field_is_named(kind, field, value):
    with pytest.raises(dgflow.DgflowError, match=f"not a valid model: its `{field}`"):
        dgflow.load(edited(kind, {field: value}))


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        ("linear", {"method_kind": "oracle"}, "does not know the kind of method 'oracle'"),
        ("linear", {"method_kind": "estimator"}, "unexpected arrays: coef and intercept"),
        ("linear", {"classes": ["a", "b"]}, r"'coef' has the shape \(3, 4\).* \(2, any\)"),
        ("linear", {"classes": ["1", "01", "2"], "label_type": "integer"}, "all be different"),
        ("linear", {"label_type": "boolean"}, "must be of the type boolean"),
        ("linear", {"calibration": None, "class_offsets": [0, 0, 1]}, "with a `calibration`"),
        ("linear", {"feature_names": ["f0"]}, "names 1 features, but its weights take 4"),
        ("linear", {"normalise": "none"}, "unexpected arrays: centre and scale"),
        ("linear", {"backbone.network.shape": [10**5, 10**5, 3]}, "its weights take 4"),
        ("linear", {"backbone.network.library": "keras"}, "its `library` .* 'keras'"),
        ("study", {"backbone.network.image_size": 10**6}, "its `image_size` .* 1000000"),
        ("linear", {"backbone": 3}, "not a valid model"),
        (
            "finetune",
            {"backbone.network.library": "timm", "backbone.network.model": "local-dir:here"},
            "not a path or a URL",
        ),
    ],
)
def test_fields_that_contradict_the_rest_are_refused(kind, fields, message):
    with pytest.raises(dgflow.DgflowError, match=message):
        dgflow.load(edited(kind, fields))


@pytest.mark.parametrize(
    ("kind", "arrays", "message"),
    [
        ("linear", {"head.weight": np.zeros((3, 4))}, "unexpected arrays: head.weight"),
        ("linear", {"backbone/layer": np.zeros(1)}, "unexpected arrays: backbone/layer"),
        ("linear", {"coef": None}, "lacks the array 'coef'"),
        ("linear", {"coef": np.zeros((3, 4), complex)}, "complex128"),
        ("linear", {"coef": np.full((3, 4), np.nan)}, "'coef' holds numbers that are not finite"),
        ("linear", {"intercept": np.zeros(1)}, "'intercept' has the shape"),
        ("linear", {"intercept": np.array([0, np.nan, 0])}, "not finite"),
        ("linear", {"centre": None, "scale": None}, "lacks the array 'centre'"),
        ("linear", {"centre": np.zeros(1)}, "'centre' has the shape"),
        ("linear", {"scale": np.zeros(4)}, "not positive"),
        ("head", {"hidden_intercept": None}, "lacks the array 'hidden_intercept'"),
        ("head", {"coef": np.zeros((3, 5))}, "'coef' has the shape"),
        ("estimator", {"estimator": np.zeros(9, np.uint8)}, "not a zip file"),
        ("estimator", {"estimator_shape": np.array([4, 10**12])}, "4 features and 3 classes"),
        ("estimator", holding([1, 2]), "no scikit-learn classifier"),
        ("estimator", holding(Ridge()), "no scikit-learn classifier"),
        ("estimator", holding(GaussianNB()), "classes are not different numbers"),
        ("estimator", holding(GaussianNB().fit(FRAME.to_numpy(), LABELS - 1)), "numbers below 3"),
        ("estimator", holding(GaussianNB().fit(FRAME.to_numpy()[:, :2], LABELS)), "not 2 features"),
    ],
)
def test_a_wrong_array_is_named(cli, kind, arrays, message):
    printed = cli("predict", edited(kind, arrays=arrays), "new.csv", status=2)
    assert printed.startswith("dgflow: model.npz is not a valid model") and message in printed


def test_a_backbone_that_does_not_fit_the_last_layer_is_refused():
    model = dgflow.load(edited("finetune", arrays={"coef": np.zeros((2, 5))}))
    with pytest.raises(dgflow.DgflowError, match="gives 4 features, but its weights take 5"):
        model.predict(IMAGES)


def test_weights_that_are_not_where_the_header_says_are_asked_for():
    path = edited("study", {"backbone.path": "~no-such-user/vit"})
    with pytest.raises(dgflow.DgflowError, match="`--weights`"):
        dgflow.load(path).predict(IMAGES)
    expected = pd.read_csv(PROJECT / "expected/image_labels.csv").label.tolist()
    assert dgflow.load(path, weights=PROJECT / "sources/vit").predict(IMAGES).tolist() == expected


def test_an_array_that_claims_an_absurd_size_is_refused():
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**9)}
    path = edited("linear", arrays={"coef": None})
    with zipfile.ZipFile(path, "a") as archive, archive.open("coef.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, claim)
    with pytest.raises(dgflow.DgflowError, match="not a valid model"):
        dgflow.load(path)


def test_a_file_that_would_unpack_to_far_more_than_its_size_is_refused(monkeypatch):
    monkeypatch.setattr(array_checks, "BYTES_ALWAYS_UNPACKED", 10**5)
    with np.load(SOURCES["linear"]) as stored:
        np.savez_compressed("small.npz", **stored)
        np.savez_compressed("large.npz", **stored, padding=np.zeros(10**5))
    assert dgflow.load("small.npz").classes_.tolist() == ["0", "1", "2"]
    with pytest.raises(dgflow.DgflowError, match="would unpack to"):
        dgflow.load("large.npz")


def test_an_estimator_from_another_scikit_learn_is_loaded_only_if_accepted():
    expected = dgflow.load(edited("estimator")).predict_proba(FRAME)
    path = edited("estimator", {"versions.sklearn": "0.24.2"})
    with pytest.raises(dgflow.DgflowError, match=r"scikit-learn 0\.24\.2.*--accept other_version"):
        dgflow.load(path)
    assert (dgflow.load(path, accept=["other_version"]).predict_proba(FRAME) == expected).all()


def test_every_stored_model_passes_the_checks():
    paths = [
        path for path in FIXTURES.rglob("*.npz") if "models" in path.relative_to(FIXTURES).parts
    ]
    assert len(paths) >= 25
    for path in paths:
        model = dgflow.load(path, accept=["other_version"])
        assert model.classes_.tolist() == model.header_["classes"]
