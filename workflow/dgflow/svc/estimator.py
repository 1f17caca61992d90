"""A scikit-learn classifier that chooses C by leaving out domains."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from dgflow.evaluation.cross_validation import Fold, leave_one_group_out
from dgflow.evaluation.selection import best_index
from dgflow.evaluation.temperature import Floats, to_probabilities
from dgflow.svc.path import Svc, validate_cs, warn_if_not_converged
from dgflow.svc.search import PathFitter, fold_accuracies

DEFAULT_CS = 2.0 ** np.arange(-10, 11)
N_FOLDS_WITHOUT_GROUPS = 3


class DomainSVCCV(ClassifierMixin, BaseEstimator):
    """A linear support vector classifier whose C is chosen by leaving out each domain in turn.

    It minimises `(C/n) Σ squared hinge + ‖w‖² + b²` for each class against the rest. It takes the
    C with the best mean accuracy on the domains that were left out, or the smallest C if several
    tie, and then refits on all examples. Its probabilities are calibrated on those same domains.

    Parameters
    ----------
    Cs : list of float, optional
        The values of C to try. The default is 2⁻¹⁰, 2⁻⁹, ..., 2¹⁰.

    Attributes
    ----------
    C_ : float
        The chosen value.
    Cs_ : array of shape (Cs,)
        The values tried, in ascending order.
    scores_ : array of shape (domains, Cs)
        The accuracy on each domain when it was left out, with the domains in sorted order.
    temperature_ : float
        The number that the scores are divided by before the softmax.
    classes_ : array of shape (classes,)
        The classes, in sorted order.
    coef_ : array
        The weights, shaped as in `LinearSVC`.
    intercept_ : array
        The intercepts, shaped as in `LinearSVC`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = DomainSVCCV().fit(X, y, groups=np.arange(len(y)) % 3)
    >>> model.predict(X[:2])
    array([0, 0])
    """

    # With metadata routing on, a Pipeline or a search then passes `groups` without being asked.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __init__(self, Cs: ArrayLike | None = None) -> None:
        self.Cs = Cs

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Choose C, and fit the model on all examples.

        Parameters
        ----------
        X : array-like of shape (examples, features)
            The training examples.
        y : array-like of shape (examples,)
            Their labels.
        groups : array-like of shape (examples,), optional
            Each example's domain. Without it, this warns and uses three stratified folds.

        Returns
        -------
        self
            The fitted estimator.
        """
        features, labels = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(labels)
        self.classes_, class_numbers = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("DomainSVCCV needs at least two classes; got 1 class")
        self.Cs_ = np.unique(validate_cs(DEFAULT_CS if self.Cs is None else self.Cs))

        rows = np.arange(len(features))
        fold_of_row = fold_numbers(class_numbers, groups, type(self).__name__)
        # The temperature is fitted on every nth validation row, and the caller's rows may repeat
        # their labels in a pattern.
        shuffle = np.random.default_rng(0).permutation
        folds = [
            Fold(train, shuffle(validation))
            for train, validation in leave_one_group_out(rows, fold_of_row)
        ]
        fitter = PathFitter(features, class_numbers, Svc())
        results = fitter.cross_validate(folds, self.Cs_)
        self.scores_ = fold_accuracies(results)
        best = best_index(self.scores_.mean(axis=0))
        self.C_ = float(self.Cs_[best])
        self.temperature_ = results[best].temperature

        path = fitter.fit(rows, self.Cs_)
        warn_if_not_converged(np.array(fitter.has_converged(self.Cs_)), self.Cs_)
        # For two classes, scikit-learn keeps only the row of the second.
        first_row = 1 if len(self.classes_) == 2 else 0
        self.coef_ = path.coef[best, first_row:]
        self.intercept_ = path.intercept[best, first_row:]
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return each example's score for each class, or for the second of two classes."""
        check_is_fitted(self)
        scores = validate_data(self, X, reset=False) @ self.coef_.T + self.intercept_
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each example's predicted class."""
        scores = self._scores_by_class(X)
        return self.classes_[scores.argmax(axis=1)]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return calibrated probabilities, as an array of shape (examples, classes)."""
        scores = self._scores_by_class(X)
        check_is_fitted(self, "temperature_", msg="This %(name)s predates probabilities. Refit it.")
        return to_probabilities(scores, self.temperature_)

    def _scores_by_class(self, X: ArrayLike) -> Floats:
        scores = self.decision_function(X)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def fold_numbers(labels: NDArray[Any], groups: ArrayLike | None, estimator: str) -> NDArray[Any]:
    """Return the fold in which each example is left out. A warning names the `estimator`."""
    if groups is None:
        warnings.warn(
            f"{estimator} got no `groups`, so it falls back on random folds: the model then suits "
            "the domains that it saw, and not a new one. Give `groups` to `fit`. Inside a search "
            "or cross-validation, that needs `sklearn.set_config(enable_metadata_routing=True)`.",
            stacklevel=3,
        )
        rank_by_label = np.argsort(np.argsort(labels, kind="stable"))
        return rank_by_label % N_FOLDS_WITHOUT_GROUPS
    check_consistent_length(labels, groups)
    names, group_numbers = np.unique(np.asarray(groups).ravel(), return_inverse=True)
    if len(names) < 2:
        raise ValueError("leaving out a domain needs at least two groups; got 1")
    return group_numbers
