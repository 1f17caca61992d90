"""Projects features onto a plane, in a way that a few extreme examples cannot spoil."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from dgflow.evaluation.temperature import Floats

TAIL = 0.01
"""This share of the examples at either end of a column may be extreme without having any effect."""
LENGTH_QUANTILE = 0.95
"""No example pulls on the components more than the one at this quantile of distance does."""


def clip_extremes(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return a column's values, with any that lie far beyond the rest moved in. NaN stays NaN."""
    known = values[~np.isnan(values)].astype(np.float64)
    if len(known) < 3:
        return values
    low = np.quantile(known, TAIL, method="higher")
    high = np.quantile(known, 1 - TAIL, method="lower")
    if low == high:
        return values  # It is a rare flag, whose only information is in its extremes.
    return np.clip(values, low - (high - low), high + (high - low))


def principal_plane(features: NDArray[np.float32]) -> tuple[Floats, Floats]:
    """Project examples onto their first two principal components.

    Parameters
    ----------
    features : array of shape (examples, features)

    Returns
    -------
    points : array of shape (examples, 2)
        With only one feature, the second coordinate is 0.
    variance_shares : array of shape (2,)
        The share of the variance that each component shows.
    """
    centred = features - np.median(features, axis=0)
    lengths = np.linalg.norm(centred.astype(np.float64), axis=1)
    limit = np.quantile(lengths, LENGTH_QUANTILE) or lengths.max() or 1.0
    # This also brings the features to a size whose squares cannot overflow.
    bounded = centred / np.maximum(lengths, limit).astype(np.float32)[:, None]
    bounded -= bounded.mean(axis=0)
    scatter = (bounded.T @ bounded).astype(np.float64)

    n_features = len(scatter)
    n_components = min(2, n_features)
    variances, components = eigh(
        scatter, subset_by_index=[n_features - n_components, n_features - 1]
    )
    # A component's sign is arbitrary, so it is fixed by its largest entry.
    largest = np.abs(components).argmax(axis=0)
    components *= np.sign(components[largest, range(n_components)])

    points = np.zeros((len(features), 2))
    points[:, :n_components] = centred @ components[:, ::-1].astype(np.float32) / limit
    variance_shares = np.zeros(2)
    variance_shares[:n_components] = variances[::-1].clip(0) / (np.trace(scatter) or 1)
    return points, variance_shares
