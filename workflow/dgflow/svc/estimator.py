"""A scikit-learn classifier that chooses C by leaving out domains."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from dgflow.svc.line_search import Floats
from dgflow.svc.path import Svc, checked_cs, warn_unless
from dgflow.svc.selection import PathFitter

FOLDS_WITHOUT_GROUPS = 3


class DomainSVCCV(ClassifierMixin, BaseEstimator):
    """A linear SVC that minimises `(C/n) Σ squared hinge + ‖w‖² + b²`, one class against the rest.

    `fit` leaves out each of `groups` in turn, takes the C with the best mean accuracy (the
    smallest, if several tie), and refits on everything. Its probabilities are calibrated on the
    groups that were left out. Without `groups` it warns, and uses three stratified folds.

    Parameters
    ----------
    Cs : the values of C to try; by default 2⁻¹⁰, 2⁻⁹, ..., 2¹⁰.

    Attributes
    ----------
    C_ : the chosen value.
    Cs_ : the values tried, in ascending order.
    scores_ : accuracies of shape (domains, Cs), domains sorted.
    temperature_ : what the scores are divided by before the softmax.
    classes_, coef_, intercept_ : as in `LinearSVC`.
    """

    # With metadata routing on, a Pipeline or a search then passes `groups` without being asked.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __init__(self, Cs: ArrayLike | None = None) -> None:
        self.Cs = Cs

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        x, labels = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("DomainSVCCV needs at least two classes; got 1 class")
        self.Cs_ = np.unique(checked_cs(2.0 ** np.arange(-10, 11) if self.Cs is None else self.Cs))
        rows, fitter = np.arange(len(x)), PathFitter(x, codes, self.Cs_, Svc())
        best, self.scores_, self.temperature_ = fitter.choose(rows, _folds(codes, groups))
        fitted = fitter.fit(rows)
        warn_unless(fitter.converged, self.Cs_)
        kept = slice(1 if len(self.classes_) == 2 else 0, None)
        self.C_ = float(self.Cs_[best])
        self.coef_, self.intercept_ = fitted.coef[best, kept], fitted.intercept[best, kept]
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        scores = validate_data(self, X, reset=False) @ self.coef_.T + self.intercept_
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]

    def predict_proba(self, X: ArrayLike) -> Floats:
        scores = self.decision_function(X)
        check_is_fitted(self, "temperature_", msg="This %(name)s predates probabilities. Refit it.")
        both = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        return softmax(both / self.temperature_, axis=1)


def _folds(codes: NDArray[np.intp], groups: ArrayLike | None) -> NDArray[Any]:
    if groups is None:
        warnings.warn(
            "DomainSVCCV got no `groups`, so it falls back on random folds: C and the "
            "probabilities then suit the domains that it saw, and not a new one. Give `groups` to "
            "`fit`. Inside a search or cross-validation, that needs "
            "`sklearn.set_config(enable_metadata_routing=True)`.",
            stacklevel=3,
        )
        return np.argsort(np.argsort(codes, kind="stable")) % FOLDS_WITHOUT_GROUPS
    check_consistent_length(codes, groups)
    names, folds = np.unique(np.asarray(groups).ravel(), return_inverse=True)
    if len(names) < 2:
        raise ValueError("leaving out a domain needs at least two groups; got 1")
    return folds
