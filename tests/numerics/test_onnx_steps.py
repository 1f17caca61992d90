"""Single steps of an ONNX file, against Pillow, LightGBM, pandas and scikit-learn."""

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC

from dgflow.data.columns import Column
from dgflow.data.label_scaling import LabelScaling
from dgflow.data.table_encoding import TableEncoding
from dgflow.methods.boosting import BoostingPredictor
from dgflow.methods.estimator_predictor import EstimatorPredictor
from dgflow.methods.estimator_targets import UNSCALED, ClassifierTarget, RegressorTarget
from dgflow.methods.forest import ForestPredictor
from dgflow.methods.tree_targets import AmountTarget, ClassTarget
from dgflow.methods.trees import CATEGORY, NUMBER, TreeColumns
from dgflow.models.onnx.dates import add_calendar_parts, add_date_codes
from dgflow.models.onnx.graph import Graph
from dgflow.models.onnx.predictors import add_predictor
from dgflow.models.onnx.preprocessing import add_recoding
from dgflow.models.onnx.resizing import add_resizing


def run_step(add_step, values, dtype=np.float64):
    graph = Graph()
    shape = [f"size{axis}" for axis in range(values.ndim)]
    result = add_step(graph, graph.add_input("values", values.dtype, shape))
    graph.add_output("result", result, dtype, shape=None)
    session = onnxruntime.InferenceSession(graph.to_model().SerializeToString())
    return session.run(None, {"values": values})[0]


def onnx_outputs(predictor, features, n_outputs):
    def add_step(graph, values):
        return add_predictor(graph, values, predictor, n_outputs)

    return run_step(add_step, features.astype(np.float64))


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(
    "shape", [(1, 1), (24, 32), (25, 31), (7, 90), (40, 40), (41, 40), (701, 333)]
)
def test_resizing_gives_pillows_very_pixels(shape, mode):
    images = np.random.default_rng(0).integers(0, 256, (2, *shape, 3), np.uint8)
    images[0] = 255

    def add_step(graph, pixels):
        return add_resizing(graph, pixels, width=32, height=24, channels=len(mode))

    for image, resized in zip(images, run_step(add_step, images, np.uint8), strict=True):
        expected = Image.fromarray(image).convert(mode).resize((32, 24), Image.Resampling.BILINEAR)
        np.testing.assert_array_equal(resized.transpose(1, 2, 0), np.atleast_3d(expected))


def test_dates_have_the_month_weekday_and_hour_that_pandas_gives():
    times = pd.date_range("1890-01-01", "2110-01-01", freq="97h")

    def add_step(graph, texts):
        codes = graph.cast(add_date_codes(graph, texts, missing=[]), np.float64)
        return graph.side_by_side(add_calendar_parts(graph, graph.op("Unsqueeze", codes, [1])))

    expected = np.column_stack([times.month - 1, times.day_of_week, times.hour])
    for form in ("%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S.000-05:00"):
        np.testing.assert_array_equal(
            run_step(add_step, times.strftime(form).to_numpy(object)), expected
        )


def test_a_date_is_missing_or_unusable_and_never_guessed():
    texts = np.array(["NA", "NaT", "never", "2023-02-29", "01/02/2024", "2024-13-01"], object)
    codes = run_step(lambda graph, x: add_date_codes(graph, x, ["never"]), texts, np.float32)
    np.testing.assert_array_equal(codes, [np.nan] * 3 + [np.inf] * 3)


def test_a_member_of_an_ensemble_gets_the_indices_of_its_own_categories():
    shared = [Column("age"), Column("ward", "category", ("a", "b", "c"))]
    own = TableEncoding((Column("age"), Column("ward", "category", ("c", "a"))))
    cells = np.array([[70, 0], [1, 1], [2, 2], [np.nan, -1], [0, np.nan]])
    recoded = run_step(lambda graph, values: add_recoding(graph, values, own, shared), cells)
    np.testing.assert_array_equal(recoded, [[70, 1], [1, -1], [2, 0], [np.nan, -1], [0, np.nan]])


def test_trees_split_as_lightgbm_does_at_every_threshold():
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(3000, 4)).astype(np.float32)
    cells[::3, 1] = 0
    cells[:, 3] = rng.integers(-1, 100, len(cells))
    labels = np.sign(cells[:, 1]) + cells[:, 0] * cells[:, 2] + np.sin(cells[:, 3] ** 2)
    cells[::7, 2:] = np.nan
    # No value is filled in, so that NaN also reaches splits that have never met one.
    columns = TreeColumns(np.array([NUMBER] * 3 + [CATEGORY]), np.full(4, np.nan))
    data = lightgbm.Dataset(columns.transform(cells), labels, categorical_feature=[3])
    settings = {"verbosity": -1, "min_data_per_group": 5, "cat_smooth": 5, "num_threads": 1}
    booster = lightgbm.train(settings, data, num_boost_round=12)

    splits = booster.trees_to_dataframe()
    assert (splits.decision_type == "==").sum() > 20
    thresholds = splits.threshold[splits.decision_type == "<="].to_numpy(float)
    nearest = thresholds[np.abs(thresholds) < 100].astype(np.float32)
    edges = [nearest, np.nextafter(nearest, -np.inf), np.nextafter(nearest, np.inf)]
    tiny = np.float32([0, 1e-35, -1e-35, np.nan] * 20)
    cells[:, :3] = rng.choice(np.concatenate([*edges, tiny]), (len(cells), 3))

    predictor = BoostingPredictor(columns, AmountTarget(UNSCALED), [booster], n_rounds=12)
    expected = booster.predict(columns.transform(cells))
    np.testing.assert_allclose(onnx_outputs(predictor, cells, 1)[:, 0], expected, atol=1e-6)


@pytest.mark.parametrize("kind", [BoostingPredictor, ForestPredictor])
@pytest.mark.parametrize("shares", [[0.3, 0, 0.7], [0, 1, 0]])
def test_trees_of_one_leaf_and_classes_that_were_not_seen(kind, shares):
    arrays = {
        "trees": np.frombuffer(
            b"num_leaves=1\nnum_cat=0\nsplit_feature=\nthreshold=\ndecision_type=\n"
            b"left_child=\nright_child=\nleaf_value=0.25",
            np.uint8,
        ),
        **ClassTarget(np.array(shares, float)).to_arrays(),
        **{"column_kinds": np.array([NUMBER]), "fill_values": np.zeros(1)},
    }
    predictor = kind.from_arrays(arrays)
    cells = np.zeros((2, 1), np.float32)
    np.testing.assert_allclose(onnx_outputs(predictor, cells, 3), predictor.outputs(cells))


FEATURES = np.random.default_rng(0).normal(size=(120, 4)).astype(np.float32)


@pytest.mark.filterwarnings("ignore:Attribute `prob")
@pytest.mark.parametrize("classes", [[0, 3], [0, 1, 3]])
@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        LinearSVC(),
        make_pipeline(StandardScaler(), SVC()),
        KNeighborsClassifier(),
        GaussianNB(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_users_classifier_keeps_its_scores(estimator, classes):
    labels = np.array(classes)[FEATURES[:, : len(classes)].argmax(axis=1)]
    estimator.fit(FEATURES[:80], labels[:80])
    predictor = EstimatorPredictor(estimator, 4, ClassifierTarget(4))
    outputs = onnx_outputs(predictor, FEATURES[80:], 4)
    np.testing.assert_allclose(outputs, predictor.outputs(FEATURES[80:]), atol=1e-4)


@pytest.mark.parametrize("estimator", [Ridge(), SVR()], ids=repr)
def test_a_users_regressor_predicts_in_the_labels_units(estimator):
    estimator.fit(FEATURES, FEATURES[:, 0] ** 2)
    predictor = EstimatorPredictor(estimator, 4, RegressorTarget(LabelScaling(1e9, 3.0)))
    expected = 3 * estimator.predict(FEATURES)
    np.testing.assert_allclose(
        onnx_outputs(predictor, FEATURES, 1)[:, 0] - 1e9, expected, atol=1e-4
    )
