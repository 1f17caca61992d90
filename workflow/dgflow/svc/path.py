"""Fitting of linear support vector classifiers for a list of values of C."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dgflow.svc.line_search import Floats
from dgflow.svc.solver import OnProgress, Solution, solve_path, to_signs

Indices = NDArray[np.intp]

# Rows are copied and scored in blocks of this size, so that temporary arrays stay small.
ROWS_PER_BLOCK = 4096


@dataclass(frozen=True)
class Svc:
    """The settings of a linear support vector classifier, apart from C.

    Attributes
    ----------
    solver : str
        Either "path" for dgflow's solver, or "liblinear" for scikit-learn's `LinearSVC`.
    loss, multiclass : str
        The `loss` and `multi_class` of `LinearSVC`. dgflow's solver supports only the defaults.
    intercept_scaling : float
        The value of the constant feature whose weight gives the intercept. A larger value
        penalises the intercept less.
    standardise : bool
        Whether each feature is scaled to a mean of 0 and a variance of 1 before fitting.
    """

    solver: str = "path"
    loss: str = "squared_hinge"
    multiclass: str = "ovr"
    intercept_scaling: float = 1.0
    standardise: bool = False


@dataclass(frozen=True)
class FittedPath:
    """One fitted linear classifier for each value of C.

    The methods that take `rows` use only those rows of `x` and `y`, without copying them whole.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The sorted labels that occurred in training. No other label is ever predicted.
    coef : ndarray of shape (n_cs, n_classes, n_features)
        The weights, which apply to features that have not been standardised.
    intercept : ndarray of shape (n_cs, n_classes)
        The intercepts.
    converged : ndarray of shape (n_cs,)
        Whether the solver converged at each C.
    radius : float
        The largest norm of a training example, after any standardising and with the constant
        feature. The generalisation bounds need it.
    end : Solution
        The solver's own weights at the largest C, from which a later fit can continue.
    """

    classes: NDArray[Any]
    coef: Floats
    intercept: Floats
    converged: NDArray[np.bool_]
    radius: float
    end: Solution

    def scores(self, x: Floats) -> Floats:
        """Return the decision function, with the shape (n_examples, n_cs, n_classes)."""
        n_cs, n_classes, n_features = self.coef.shape
        all_weights = self.coef.reshape(-1, n_features).astype(x.dtype)
        products = (x @ all_weights.T).reshape(x.shape[0], n_cs, n_classes)
        return products + self.intercept.astype(x.dtype)

    def predict(self, x: Floats, rows: Indices) -> NDArray[Any]:
        """Return the predicted labels, with the shape (n_rows, n_cs)."""
        best_classes = [self.scores(x[block]).argmax(axis=-1) for block in in_blocks(rows)]
        return self.classes[np.concatenate(best_classes)]

    def accuracy(self, x: Floats, y: NDArray[Any], rows: Indices) -> Floats:
        """Return the accuracy at each C."""
        is_correct = self.predict(x, rows) == y[rows, None]
        return is_correct.mean(axis=0)

    def ramp_risk(self, x: Floats, y: NDArray[Any], rows: Indices) -> Floats:
        """Return the ramp loss at each C, averaged over the rows and the one-vs-rest problems.

        The ramp loss is the hinge loss, capped at 1.
        """
        total_loss = np.zeros(len(self.coef))
        for block in in_blocks(rows):
            signs = to_signs(y[block, None, None] == self.classes)
            margins = signs * self.scores(x[block])
            losses = np.clip(1 - margins, 0, 1)
            total_loss += losses.sum(axis=(0, 2), dtype=np.float64)
        return total_loss / (len(rows) * len(self.classes))


def svc_path(X: ArrayLike, y: ArrayLike, Cs: ArrayLike) -> tuple[Floats, Floats]:
    """Fit a linear support vector classifier for each value of C.

    For each class against the rest, this minimises ``(C/n) Σ squared hinge + ‖w‖² + b²`` over the
    n examples. That is the objective of scikit-learn's ``LinearSVC(C=C / (2 * n))``.

    Parameters
    ----------
    X : array-like of shape (n_examples, n_features)
        The training examples.
    y : array-like of shape (n_examples,)
        Their labels, of at least two classes.
    Cs : array-like of shape (n_cs,)
        Positive values of C, in any order.

    Returns
    -------
    coef : ndarray of shape (n_cs, n_classes, n_features)
        The weights, with the classes in sorted order. Two classes get two opposite rows.
    intercept : ndarray of shape (n_cs, n_classes)
        The intercepts.

    Examples
    --------
    >>> coef, intercept = svc_path([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1], Cs=[0.1, 1, 10])
    >>> coef.shape
    (3, 2, 1)
    """
    x = np.asarray(X, dtype=np.float32)
    labels = np.asarray(y)
    cs = validate_cs(Cs)
    if x.ndim != 2 or labels.shape != (len(x),):
        raise ValueError(f"X must be (n, features) and y (n,); got {x.shape} and {labels.shape}")
    if not np.isfinite(x).all():
        raise ValueError("X holds a value that is not finite")
    if len(np.unique(labels)) < 2:
        raise ValueError("y needs at least two classes")

    fitted = fit_path(x, labels, np.arange(len(x)), cs, Svc())
    warn_if_not_converged(fitted.converged, cs)
    return fitted.coef, fitted.intercept


def ignore_progress(n_models: int) -> None:
    """Do nothing. This is the `OnProgress` of a fit whose progress is not shown."""


def fit_path(
    x: Floats,
    y: NDArray[Any],
    rows: Indices,
    cs: Floats,
    svc: Svc,
    on_progress: OnProgress = ignore_progress,
    start: Solution | None = None,
) -> FittedPath:
    """Fit a classifier for each value of C on some of the rows, without checking the arguments.

    Parameters
    ----------
    x : ndarray or csr_array of shape (n_examples, n_features)
        The features of all examples. The training rows are copied once. A sparse array stays
        sparse, and so cannot be standardised.
    y : ndarray of shape (n_examples,)
        The labels of all examples.
    rows : ndarray of int
        The rows to train on.
    cs : ndarray of shape (n_cs,)
        The values of C.
    svc : Svc
        The other settings.
    on_progress : callable
        Is called with the number of values of C that dgflow's solver has just finished.
    start : Solution, optional
        The `end` of an earlier fit on the same rows. It saves time if every C is beyond it.

    Returns
    -------
    FittedPath
        The classifiers, in the order of `cs`.
    """
    n_features = x.shape[1]
    classes, labels = np.unique(y[rows], return_inverse=True)

    design = _design_matrix(x, rows, svc.intercept_scaling)
    if svc.standardise:
        mean, scale = _standardise_in_place(design[:, :-1])
    else:
        mean = np.zeros(n_features)
        scale = np.ones(n_features)

    if start is None or start.c >= cs.min():
        start = Solution(c=0, w=np.zeros((len(classes), n_features + 1)))
    w, converged = _fit_weights(design, labels, len(classes), cs, svc, start, on_progress)
    end = Solution(c=float(cs.max()), w=w[cs.argmax()].copy())

    # The standardising is folded into the weights, so that they apply to the original features.
    coef = w[..., :-1] / scale
    intercept = w[..., -1] * svc.intercept_scaling - coef @ mean
    if isinstance(design, np.ndarray):
        squared_norms = np.vecdot(design, design)
    else:
        squared_norms = design.power(2).sum(axis=1)
    radius = float(squared_norms.max()) ** 0.5
    return FittedPath(classes, coef, intercept, converged, radius, end)


def validate_cs(values: ArrayLike) -> Floats:
    """Return a user's values of C as an array, or raise `ValueError` if they are not valid."""
    cs = np.asarray(values, dtype=np.float64)
    is_nonempty_list = cs.ndim == 1 and len(cs) > 0
    if not is_nonempty_list or not np.all(np.isfinite(cs) & (cs > 0)):
        raise ValueError(f"Cs must be a list of positive numbers; got {values!r}")
    return cs


def warn_if_not_converged(converged: NDArray[np.bool_], cs: Floats) -> None:
    """Issue a `ConvergenceWarning` that lists the values of C at which the solver failed."""
    if converged.all():
        return
    # scikit-learn is slow to import, and dgflow's own solver does not otherwise need it.
    from sklearn.exceptions import ConvergenceWarning

    failed_cs = cs[~converged].tolist()
    message = f"The solver did not converge at C = {failed_cs}. Scale the features."
    warnings.warn(message, ConvergenceWarning, stacklevel=3)


def in_blocks(rows: Indices) -> list[Indices]:
    """Split row indices into blocks of at most `ROWS_PER_BLOCK`."""
    return np.split(rows, range(ROWS_PER_BLOCK, len(rows), ROWS_PER_BLOCK))


def _design_matrix(x: Floats, rows: Indices, constant: float) -> Floats:
    """Return a copy of these rows in float32, with a last constant column for the intercept."""
    if not isinstance(x, np.ndarray):
        # SciPy is slow to import, and dense examples do not need it.
        from scipy.sparse import csr_array, hstack

        constants = csr_array(np.full((len(rows), 1), constant))
        return hstack([x[rows], constants], format="csr", dtype=np.float32)

    design = np.full((len(rows), x.shape[1] + 1), constant, np.float32)
    for block in in_blocks(np.arange(len(rows))):
        design[block, :-1] = x[rows[block]]
    return design


def _standardise_in_place(features: Floats) -> tuple[Floats, Floats]:
    """Centre and scale each column, and return the means and the scales that were removed."""
    mean = features.mean(axis=0, dtype=np.float64)
    features -= mean

    # Unlike `std`, `einsum` makes no temporary copy of the features.
    sum_of_squares = np.einsum("ij,ij->j", features, features, dtype=np.float64)
    std = np.sqrt(sum_of_squares / len(features))
    scale = np.where(std > 0, std, 1)
    features /= scale
    return mean, scale


def _fit_weights(
    design: Floats,
    labels: Indices,
    n_classes: int,
    cs: Floats,
    svc: Svc,
    start: Solution,
    on_progress: OnProgress,
) -> tuple[Floats, NDArray[np.bool_]]:
    """Return weights of shape (n_cs, n_classes, n_columns), and whether each C converged."""
    if n_classes == 1:
        return np.zeros((len(cs), 1, design.shape[1])), np.ones(len(cs), bool)

    if svc.solver == "liblinear":
        w, converged = _fit_with_liblinear(design, labels, cs, svc)
    else:
        positive_classes = np.array([1]) if n_classes == 2 else np.arange(n_classes)
        is_positive = labels == positive_classes[:, None]
        start = Solution(start.c, start.w[positive_classes])
        w, converged = solve_path(design, is_positive, cs, start, on_progress)

    # With two classes, either solver fits only the second. The first has the opposite weights.
    if n_classes == 2:
        w = np.concatenate([-w, w], axis=1)
    return w, converged


def _fit_with_liblinear(
    design: Floats, labels: Indices, cs: Floats, svc: Svc
) -> tuple[Floats, NDArray[np.bool_]]:
    """Fit scikit-learn's `LinearSVC` at each C, and return what `solve_path` would."""
    from sklearn.svm import LinearSVC

    weights = []
    converged = []
    for c in cs:
        model = LinearSVC(
            C=c / (2 * len(design)),
            loss=svc.loss,
            multi_class=svc.multiclass,
            fit_intercept=False,
            random_state=0,
        )
        model.fit(design, labels)
        weights.append(model.coef_)
        converged.append(model.n_iter_ < model.max_iter)
    return np.stack(weights), np.array(converged)
