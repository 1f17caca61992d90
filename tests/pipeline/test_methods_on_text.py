"""Trees, a user's estimator and their ensemble on a text beside other columns, all synthetic."""

from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import dgflow
from helpers import config_for, experiment, listing, plan_of, run_here
from text_encoders import save_encoder

pytestmark = pytest.mark.xdist_group("methods_on_text")

MODELS = Path("results/models/compare/toy")
RIDGE = """\
from sklearn.linear_model import Ridge


def estimator(hp):
    return Ridge(tol=1e-8)
"""


def priced_reviews(n_rows=150):
    """A table whose label depends on the words of its text and on a category."""
    rng = np.random.default_rng(0)
    words = rng.choice(["good", "great", "bad", "poor", "the", "was"], size=(n_rows, 12))
    shops = rng.choice(["web", "street"], n_rows)
    n_kind_words = np.isin(words, ["good", "great"]).sum(axis=1)
    return pd.DataFrame(
        {
            "domain": np.repeat(["a", "b", "c"], n_rows // 3),
            "review": [" ".join(row) for row in words],
            "shop": shops,
            "label": 50 + n_kind_words + 10 * (shops == "web") + rng.normal(0, 0.3, n_rows),
        }
    )


def config_with(methods, backbones):
    Path("ridge.py").write_text(RIDGE)
    study = experiment("compare", backbones=backbones, methods=methods, held_out=["a"])
    return config_for(
        "toy.csv",
        study,
        algorithms={"Mine": {"path": "ridge.py"}},
        backbones={"tiny": {"library": "sentence_transformers", "path": "tiny"}},
    )


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A comparison on tfidf and on an encoder, in which every member has the same weight."""
    with chdir(tmp_path_factory.mktemp("text")), pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "dgflow.methods.ensemble_fitting.fit_weights",
            lambda members: np.full(len(members), 1 / len(members)),
        )
        save_encoder(Path("tiny").absolute())
        priced_reviews().to_csv("toy.csv", index=False)
        config = config_with(["Mine", "boosting", "ensemble"], ["tfidf", "tiny"])
        run_here(config, "candidates", "leaderboard")
        return Path.cwd()


def test_every_candidate_beats_the_constant(finished, monkeypatch):
    monkeypatch.chdir(finished)
    board = listing("leaderboard").dropna(subset="score").set_index("method")
    assert sorted(board.index) == ["Mine", "Mine", "boosting", "constant", "ensemble"]
    assert (board.score.drop("constant") < 0.6 * board.score.constant).all()


def test_the_ensembles_model_is_the_average_of_its_members_models(finished):
    table = priced_reviews().head(20)[["review", "shop"]]
    table.loc[3] = ["words that were never seen", "new"]
    members = ["tfidf/Mine.npz", "tiny/Mine.npz", "tiny/boosting.npz"]
    predictions = [dgflow.load(finished / MODELS / name).predict(table) for name in members]
    found = dgflow.load(finished / MODELS / "tfidf/ensemble.npz").predict(table)
    np.testing.assert_allclose(found, np.mean(predictions, axis=0), atol=1e-4)


def test_an_estimator_on_tfidf_equals_a_pipeline_of_scikit_learn(project):
    table = priced_reviews().drop(columns="shop")
    table.to_csv("toy.csv", index=False)
    run_here(config_with(["Mine"], ["tfidf"]), "candidates")
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    expected = make_pipeline(vectorizer, Ridge(tol=1e-8)).fit(table.review, table.label)
    found = dgflow.load(MODELS / "tfidf/Mine.npz").predict(table.review.tolist())
    np.testing.assert_allclose(found, expected.predict(table.review), atol=1e-3)


def test_trees_are_skipped_on_tfidf(project):
    priced_reviews().to_csv("toy.csv", index=False)
    (unit,) = plan_of(config_with(["linear", "boosting", "forest"], ["tfidf"])).units
    reasons = {method.algorithm: method.skip_reason for method in unit.methods}
    assert "sparse" in reasons["boosting"]
    assert "sparse" in reasons["forest"]
