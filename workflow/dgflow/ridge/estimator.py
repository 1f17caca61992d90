"""A scikit-learn regressor that chooses C by leaving out domains."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from dgflow.evaluation.cross_validation import leave_one_group_out
from dgflow.evaluation.temperature import Floats
from dgflow.ridge.path import RidgeFitter
from dgflow.svc.estimator import DEFAULT_CS, fold_numbers
from dgflow.svc.path import validate_cs, warn_if_not_converged


class DomainRidgeCV(RegressorMixin, BaseEstimator):
    """Ridge regression whose C is chosen by leaving out each domain in turn.

    It minimises `(C/n) Σ squared error + ‖w‖²`, as `Ridge(alpha=n / C)` does. It takes the C with
    the lowest mean absolute error on the domains that were left out, where every domain counts
    equally, and then refits on all examples.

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
    errors_ : array of shape (domains, Cs)
        The mean absolute error on each domain when it was left out, with the domains sorted.
    coef_ : array of shape (features,)
        The weights.
    intercept_ : float
        The intercept.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = DomainRidgeCV().fit(X, y, groups=np.arange(len(y)) % 3)
    >>> model.predict(X[:2]).shape
    (2,)
    """

    # With metadata routing on, a Pipeline or a search then passes `groups` without being asked.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __init__(self, Cs: ArrayLike | None = None) -> None:
        self.Cs = Cs

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Choose C, and fit the model on all examples.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (examples, features)
            The training examples.
        y : array-like of shape (examples,)
            Their labels.
        groups : array-like of shape (examples,), optional
            Each example's domain. Without it, this warns and uses three folds, in each of which
            the labels have much the same range.

        Returns
        -------
        self
            The fitted estimator.
        """
        features, labels = validate_data(
            self, X, y, accept_sparse="csr", dtype=[np.float64, np.float32], ensure_min_samples=2
        )
        self.Cs_ = np.unique(validate_cs(DEFAULT_CS if self.Cs is None else self.Cs))
        fitter = RidgeFitter(features, labels)
        rows = np.arange(len(labels))
        folds = leave_one_group_out(rows, fold_numbers(fitter.labels, groups, type(self).__name__))
        fitter.expect_folds(folds)

        errors = []
        for fold in folds:
            predictions = np.hstack(list(fitter.fit_and_predict(fold, self.Cs_)))
            errors.append(np.abs(predictions - fitter.labels[fold.validation, None]).mean(axis=0))
        self.errors_ = np.array(errors)
        best = self.errors_.mean(axis=0).argmin()
        self.C_ = float(self.Cs_[best])

        path = fitter.fit(rows, self.Cs_[[best]])
        warn_if_not_converged(np.array(fitter.has_converged(self.Cs_)), self.Cs_)
        self.coef_ = path.coef[0]
        self.intercept_ = float(path.intercept[0])
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Return each example's predicted value."""
        check_is_fitted(self)
        features = validate_data(self, X, accept_sparse="csr", reset=False)
        return features @ self.coef_ + self.intercept_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
