"""The probe, a fixed image or text whose features show whether two environments compute alike.

Another version of a library may decode, resize or pool differently. If that happened to only some
domains of a dataset, it would look like a shift between them. So the probe's features are stored
with each domain's, and compared before the domains are used together.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

PROBE_IMAGE = Path(__file__).with_name("probe.jpg")
"""This synthetic image has sharp edges and grain. If it changed, no stored probe would agree."""

PROBE_TEXT = "Dr. Müller's café wasn't OPEN on 3 May:  what a well-meant, unforgettable surprise!"
"""This has capitals, accents, digits and punctuation for a tokenizer. It must not change either."""

MAX_FEATURES_KEPT = 512

TOLERANCE = 0.005
"""Probes that are further apart than this differ by more than rounding."""


def to_probe(features: NDArray[np.float32]) -> list[float]:
    """Return evenly spaced features of the probe, few enough to be stored in a header."""
    n_kept = min(len(features), MAX_FEATURES_KEPT)
    positions = np.linspace(0, len(features) - 1, n_kept, dtype=int)
    return [float(f"{value:.6g}") for value in features[positions]]


def probe_distance(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the Euclidean distance between two probes, as a share of the longer one's length."""
    if len(first) != len(second):
        return 1.0
    distance = np.linalg.norm(np.subtract(first, second))
    if distance == 0:
        return 0.0
    return float(distance / max(np.linalg.norm(first), np.linalg.norm(second)))


def probes_agree(first: Sequence[float], second: Sequence[float]) -> bool:
    """Return whether two probes differ by no more than rounding."""
    return probe_distance(first, second) <= TOLERANCE
