"""The backbone `tfidf`, which weighs the words and pairs of words in a text by their rarity.

Unlike other backbones it learns from the data, so it is a part of `Preprocessing`, and is fitted on
a split's training rows. What it learns is stored in two plain arrays:

==========  ========================================================================
vocabulary  The terms in alphabetical order, one on each line, as the bytes of UTF-8.
idf         Each term's inverse document frequency.
==========  ========================================================================
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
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
"""Only this many of the commonest terms are kept."""
MIN_TEXTS_PER_TERM = 2
# An inverse document frequency is 1 plus the logarithm of at most the number of texts.
MAX_IDF = 100

Arrays = Mapping[str, NDArray[Any]]


def fit_arrays(texts: Sequence[str]) -> dict[str, NDArray[Any]]:
    """Return the arrays `vocabulary` and `idf` of some training texts."""
    # scikit-learn raises this error if no term is left.
    with suppress(ValueError):
        vectorizer = _make_vectorizer(min_df=MIN_TEXTS_PER_TERM, max_features=MAX_TERMS).fit(texts)
        lines = "\n".join(vectorizer.get_feature_names_out())
        return {"vocabulary": np.frombuffer(lines.encode(), np.uint8), "idf": vectorizer.idf_}
    raise DgflowError(
        "no word occurs in more than one training text, so tfidf has nothing to learn from. "
        "`dgflow check` shows which column is read as text."
    )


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
        raise ValueError(f"its array 'idf' holds numbers that are not from 1 to {MAX_IDF}")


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
