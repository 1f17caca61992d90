"""The backbone `tfidf`, which weighs the words and pairs of words in a text by their rarity.

Unlike other backbones it learns from the data, so it is a part of `Preprocessing`, and is fitted on
a split's training rows. What it learns is stored in two plain arrays:

==========  ========================================================================
vocabulary  The terms in alphabetical order, one on each line, as the bytes of UTF-8.
idf         Each term's inverse document frequency.
==========  ========================================================================
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dgflow.core.array_checks import require_array, require_finite
from dgflow.core.errors import DgflowError
from dgflow.data.free_text import WORD_PATTERN

if TYPE_CHECKING:
    from sklearn.feature_extraction.text import TfidfVectorizer

ARRAY_NAMES = ("vocabulary", "idf")

MAX_TERMS = 50_000
"""Only this many terms are kept, which are those that occur in the most texts."""
# An inverse document frequency is 1 plus the logarithm of at most the number of texts.
MAX_IDF = 100

Arrays = Mapping[str, NDArray[Any]]


def fit_arrays(texts: Sequence[str]) -> dict[str, NDArray[Any]]:
    """Return the arrays `vocabulary` and `idf` of some training texts."""
    try:
        vectorizer = _make_vectorizer().fit(texts)
    except ValueError as error:  # scikit-learn raises this if it finds no term.
        raise DgflowError(
            "no training text has a word in it, so tfidf has nothing to learn from. "
            "`dgflow check` shows which column is read as text."
        ) from error
    # scikit-learn's own `max_features` breaks ties in a way that depends on the processor.
    kept = np.sort(np.argsort(vectorizer.idf_, kind="stable")[:MAX_TERMS])
    lines = "\n".join(vectorizer.get_feature_names_out()[kept])
    return {"vocabulary": np.frombuffer(lines.encode(), np.uint8), "idf": vectorizer.idf_[kept]}


def restore_vectorizer(arrays: Arrays) -> "TfidfVectorizer":
    """Return the fitted vectorizer that these arrays describe."""
    vectorizer = _make_vectorizer(vocabulary=list_terms(arrays))
    vectorizer.idf_ = arrays["idf"].astype(np.float32)
    return vectorizer


def list_terms(arrays: Arrays) -> list[str]:
    """Return the words and pairs of words, in the order of their features."""
    return arrays["vocabulary"].tobytes().decode().split("\n")


def check_arrays(arrays: Arrays) -> None:
    """Raise a `ValueError` unless a model's file has a valid `vocabulary` and `idf`."""
    require_array(arrays, "vocabulary", np.uint8, (None,))
    try:
        terms = list_terms(arrays)
    except UnicodeError:
        raise ValueError("its array 'vocabulary' is not text in UTF-8") from None
    if "" in terms or len(set(terms)) < len(terms):
        raise ValueError("its array 'vocabulary' has an empty or a repeated term")
    idf = require_finite(arrays, "idf", (len(terms),))
    if idf.min() < 1 or idf.max() > MAX_IDF:
        raise ValueError(f"its array 'idf' holds numbers outside the range 1 to {MAX_IDF}")


def _make_vectorizer(**settings: Any) -> "TfidfVectorizer":
    # Planning imports this module, and must not import scikit-learn.
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(
        token_pattern=WORD_PATTERN,
        ngram_range=(1, 2),
        sublinear_tf=True,
        dtype=np.float32,
        **settings,
    )
