"""Linear support vector classifiers for a list of C."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dgflow.svc.line_search import Floats
from dgflow.svc.solver import solve_path

Indices = NDArray[np.intp]

ROWS_PER_BLOCK = 4096


@dataclass(frozen=True)
class Svc:
    """What is minimised, and by which solver."""

    solver: str = "path"
    loss: str = "squared_hinge"
    multiclass: str = "ovr"
    intercept_scaling: float = 1.0
    standardise: bool = False


@dataclass(frozen=True)
class FittedPath:
    classes: NDArray[Any]
    coef: Floats
    intercept: Floats
    converged: NDArray[np.bool_]
    radius: float
    """The largest norm of a training example, as the solver saw it."""

    def scores(self, x: Floats) -> Floats:
        """Of shape (examples, Cs, classes)."""
        flat = self.coef.reshape(-1, x.shape[1]).astype(x.dtype)
        return (x @ flat.T).reshape(len(x), *self.intercept.shape) + self.intercept.astype(x.dtype)

    def predict(self, x: Floats, rows: Indices) -> NDArray[Any]:
        """Of shape (rows, Cs)."""
        return self.classes[np.concatenate([self.scores(x[b]).argmax(-1) for b in in_blocks(rows)])]

    def accuracy(self, x: Floats, y: NDArray[Any], rows: Indices) -> Floats:
        return (self.predict(x, rows) == y[rows, None]).mean(axis=0)

    def ramp_risk(self, x: Floats, y: NDArray[Any], rows: Indices) -> Floats:
        """The ramp loss at each C, averaged over the rows and the one-vs-rest problems."""
        total = np.zeros(len(self.coef))
        for block in in_blocks(rows):
            signs = np.where(y[block, None, None] == self.classes, np.float32(1), np.float32(-1))
            total += np.clip(1 - signs * self.scores(x[block]), 0, 1).sum(
                axis=(0, 2), dtype=np.float64
            )
        return total / (len(rows) * len(self.classes))


def in_blocks(rows: Indices) -> list[Indices]:
    return np.split(rows, range(ROWS_PER_BLOCK, len(rows), ROWS_PER_BLOCK))


def fit_path(x: Floats, y: NDArray[Any], rows: Indices, cs: Floats, svc: Svc) -> FittedPath:
    """Fits on `x[rows]`, of which it makes one copy. It predicts only the classes that it saw."""
    classes, labels = np.unique(y[rows], return_inverse=True)
    design = np.full((len(rows), x.shape[1] + 1), svc.intercept_scaling, np.float32)
    features = design[:, :-1]
    for block in in_blocks(np.arange(len(rows))):
        features[block] = x[rows[block]]
    centre, scale = np.zeros(x.shape[1]), np.ones(x.shape[1])
    if svc.standardise:
        centre = features.mean(axis=0, dtype=np.float64)
        features -= centre
        spread = np.sqrt(np.einsum("ij,ij->j", features, features, dtype=np.float64) / len(rows))
        scale = np.where(spread > 0, spread, 1)
        features /= scale

    if len(classes) == 1:
        w, converged = np.zeros((len(cs), 1, design.shape[1])), np.ones(len(cs), bool)
    elif svc.solver == "liblinear":
        w, converged = _liblinear_path(design, labels, cs, svc)
    else:
        positives = np.arange(len(classes)) if len(classes) > 2 else np.array([1])
        signs = np.where(labels == positives[:, None], np.float32(1), np.float32(-1))
        w, converged = solve_path(design, signs, cs)
    if len(classes) == 2:
        w = np.concatenate([-w, w], axis=1)
    coef = w[..., :-1] / scale
    intercept = w[..., -1] * svc.intercept_scaling - coef @ centre
    return FittedPath(
        classes, coef, intercept, converged, float(np.vecdot(design, design).max()) ** 0.5
    )


def svc_path(X: ArrayLike, y: ArrayLike, Cs: ArrayLike) -> tuple[Floats, Floats]:
    """Minimises `(C/n) Σ squared hinge + ‖w‖² + b²`, one class against the rest, for each C.

    Returns `coef` of shape (len(Cs), classes, features) and `intercept` of shape
    (len(Cs), classes), classes sorted. Each C equals scikit-learn's `LinearSVC(C=C / (2 * n))`.
    """
    x, labels, cs = np.asarray(X, dtype=np.float32), np.asarray(y), checked_cs(Cs)
    if x.ndim != 2 or labels.shape != (len(x),):
        raise ValueError(f"X must be (n, features) and y (n,); got {x.shape} and {labels.shape}")
    if not np.isfinite(x).all():
        raise ValueError("X holds a value that is not finite")
    if len(np.unique(labels)) < 2:
        raise ValueError("y needs at least two classes")
    fitted = fit_path(x, labels, np.arange(len(x)), cs, Svc())
    warn_unless(fitted.converged, cs)
    return fitted.coef, fitted.intercept


def checked_cs(given: ArrayLike) -> Floats:
    cs = np.asarray(given, dtype=np.float64)
    if cs.ndim != 1 or not len(cs) or not np.all(np.isfinite(cs) & (cs > 0)):
        raise ValueError(f"Cs must be a list of positive numbers; got {given!r}")
    return cs


def warn_unless(converged: NDArray[np.bool_], cs: Floats) -> None:
    if not converged.all():
        from sklearn.exceptions import ConvergenceWarning

        message = (
            f"The solver did not converge at C = {cs[~converged].tolist()}. Scale the features."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def _liblinear_path(
    design: Floats, labels: Indices, cs: Floats, svc: Svc
) -> tuple[Floats, NDArray[np.bool_]]:
    from sklearn.svm import LinearSVC

    options = {
        "loss": svc.loss,
        "multi_class": svc.multiclass,
        "fit_intercept": False,
        "random_state": 0,
    }
    models = [LinearSVC(C=c / (2 * len(design)), **options).fit(design, labels) for c in cs]
    return np.stack([m.coef_ for m in models]), np.array([m.n_iter_ < m.max_iter for m in models])
