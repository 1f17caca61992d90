"""The backbone `tfidf` agrees with scikit-learn, and learns from training rows alone."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from dgflow.core.errors import DgflowError
from dgflow.data import tfidf
from dgflow.data.columns import Column
from dgflow.data.free_text import split_words
from dgflow.data.preprocessing import Preprocessing
from dgflow.svc import newton
from dgflow.svc.path import Svc, fit_path

N_ROWS = 120
IS_TRAINING_ROW = np.arange(N_ROWS) < 80
NO_CELLS = np.empty((N_ROWS, 0), np.float32)


@pytest.fixture
def texts():
    rng = np.random.default_rng(0)
    words = ["Good", "bad,", "café", "not", "very", *(f"word{number}" for number in range(40))]
    return np.array([" ".join(rng.choice(words, rng.integers(12))) for _ in range(N_ROWS)], object)


def fitted(texts, cells=NO_CELLS, columns=()):
    return Preprocessing.fit(cells, IS_TRAINING_ROW, "auto", columns, texts)


def test_the_features_are_those_of_scikit_learn(texts):
    reference = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    reference.fit(texts[IS_TRAINING_ROW])
    preprocessing = fitted(texts)
    features = preprocessing.transform(NO_CELLS, texts)
    assert isinstance(features, sparse.csr_array)
    assert tfidf.list_terms(preprocessing.arrays) == reference.get_feature_names_out().tolist()
    np.testing.assert_allclose(features.toarray(), reference.transform(texts).toarray(), atol=1e-6)


def test_other_rows_change_nothing_that_is_fitted(texts):
    changed = np.where(IS_TRAINING_ROW, texts, "secret good secret good")
    for name in tfidf.ARRAY_NAMES:
        np.testing.assert_array_equal(fitted(changed).arrays[name], fitted(texts).arrays[name])


def test_other_columns_are_standardised_and_come_first(texts):
    ages = np.random.default_rng(0).normal(50, 10, (N_ROWS, 1)).astype(np.float32)
    training_ages = ages[IS_TRAINING_ROW]
    features = fitted(texts, ages).transform(ages.copy(), texts).toarray()
    expected = (ages - training_ages.mean()) / training_ages.std()
    np.testing.assert_allclose(features[:, :1], expected, atol=1e-5)
    np.testing.assert_array_equal(
        features[:, 1:], fitted(texts).transform(NO_CELLS, texts).toarray()
    )


def test_a_constant_category_beside_a_text_does_no_harm(texts):
    cells = np.zeros((N_ROWS, 1), np.float32)
    columns = [Column("language", "category", ("english",))]
    features = fitted(texts, cells, columns).transform_dataset(cells, columns, texts)
    assert features[:, :1].nnz == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("A 5-star Café👍", ["a", "5", "star", "café", "👍"]),
        ("iPhone很好。", ["iphone", "很", "好"]),
        ("बहुत अच्छी।", ["बहुत", "अच्छी"]),
    ],
)
def test_words_are_found_in_any_script(text, words):
    assert split_words(text) == words


def test_only_the_terms_in_the_most_texts_are_kept(monkeypatch):
    monkeypatch.setattr(tfidf, "MAX_TERMS", 2)
    arrays = tfidf.fit_arrays(["rare rare rare rare", "very good", "very", "good", "very"])
    assert tfidf.list_terms(arrays) == ["good", "very"]


def test_texts_without_a_word_are_an_error():
    with pytest.raises(DgflowError, match="no training text has a word"):
        tfidf.fit_arrays(["...", ""])


@pytest.mark.parametrize(
    ("vocabulary", "idf", "fault"),
    [
        (b"a\na", [1.0, 1.0], "repeated term"),
        (b"a\n\xff", [1.0, 1.0], "not text"),
        (b"a\nb", [1.0], "shape"),
        (b"a\nb", [1.0, np.nan], "not finite"),
        (b"a\nb", [1.0, 1e300], "'idf' .* range 1 to"),
    ],
)
def test_damaged_arrays_are_refused(vocabulary, idf, fault):
    arrays = {"vocabulary": np.frombuffer(vocabulary, np.uint8), "idf": np.array(idf)}
    with pytest.raises(ValueError, match=fault):
        tfidf.check_arrays(arrays)


@pytest.mark.parametrize("uses_newton", [False, True])
def test_the_svc_on_sparse_features_agrees_with_liblinear(texts, uses_newton):
    features = fitted(texts).transform(NO_CELLS, texts)
    labels = np.array(["Good" in text for text in texts])
    c = 512.0
    reference = LinearSVC(C=c / (2 * N_ROWS), tol=1e-8).fit(features.toarray(), labels)
    if uses_newton:
        design = sparse.hstack([features, sparse.csr_array(np.ones((N_ROWS, 1)))], format="csr")
        start = np.zeros(design.shape[1])
        w, _, converged = newton.solve(design, 2.0 * labels - 1, c / N_ROWS, start, np.ones(N_ROWS))
        coef = w[:-1]
    else:
        path = fit_path(features, labels, np.arange(N_ROWS), np.array([c]), Svc())
        coef = path.coef[0, 1]
        converged = path.converged.all()
    assert converged
    np.testing.assert_allclose(coef, reference.coef_[0], atol=0.01)
