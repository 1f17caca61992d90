"""Compares a stream of new examples with a model's training data, in constant memory."""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from dgflow.core.names import format_count, join_names
from dgflow.data.preprocessing import FeatureMatrix
from dgflow.evaluation.shift.columns import SMALLEST_SHARE
from dgflow.evaluation.shift.left_out import is_more_than_chance
from dgflow.evaluation.shift.novelty import Novelty
from dgflow.evaluation.shift.ranges import Mask
from dgflow.evaluation.shift.vectors import UNUSUAL_SHARE, VectorSummary
from dgflow.models.column_check import ColumnCheck
from dgflow.models.record import SavedModel
from dgflow.models.training_summary import (
    TrainingSummary,
    character_features,
    compares_characters,
    count_cells,
)

N_IDS_SHOWN = 3
MOST_REMEMBERED = 20_000
"""Copies of an example count once. This many examples are remembered to recognise them by."""
CHANCE_FACTOR = 2
"""Unusual examples are reported if they are this many times as common as in the worst domain."""


class ShiftCheck:
    """The check of one batch, which is given the batch a chunk at a time.

    Parameters
    ----------
    saved : SavedModel
    summary : TrainingSummary
        If it is empty, as for a model of an earlier release, nothing is ever reported.
    """

    def __init__(self, saved: SavedModel, summary: TrainingSummary) -> None:
        self._saved = saved
        self._summary = summary
        self._columns = ColumnCheck(saved, summary.columns) if summary.columns else None
        self._vectors = _VectorCheck(summary.vectors) if summary.vectors else None
        self._n_examples = 0
        self._n_unusual = 0
        self._extreme_ids: list[str] = []
        self._unusual_ids: list[str] = []

    def add(self, ids: Sequence[str], features: FeatureMatrix, texts: Sequence[str]) -> Mask:
        """Take in some examples, and return which of them are unlike anything in training.

        Parameters
        ----------
        ids : sequence of str
        features : array of shape (examples, features)
            The features that the model takes, before any preprocessing.
        texts : sequence of str
        """
        is_unusual = np.zeros(len(ids), bool)
        is_extreme = np.zeros(len(ids), bool)
        if self._columns:
            cells = features[:, : count_cells(self._saved)]
            is_unusual, is_extreme = self._columns.add(cells)
            if not self._vectors:
                # The model has nothing to go by in an empty row, however sure it is.
                is_unusual |= np.isnan(cells).all(axis=1)
        if self._vectors:
            summary = self._vectors.summary
            vectors = self._select_vectors(features, texts, summary)
            novelty = self._vectors.add(vectors)
            is_unusual |= summary.is_unusual(novelty)
            is_unusual |= summary.sources.has_odd_length(vectors)
            is_extreme |= novelty.distance > summary.extreme_above

        self._n_examples += len(ids)
        self._n_unusual += int(is_unusual.sum())
        for shown, mask in ((self._extreme_ids, is_extreme), (self._unusual_ids, is_unusual)):
            n_wanted = N_IDS_SHOWN - len(shown)
            shown += [ids[row] for row in np.flatnonzero(mask)[:n_wanted]]
        return is_unusual

    def quote_categories(self, unknown_categories: Mapping[int, Sequence[str]] | None) -> None:
        """Take in the text of some unknown categories, which the features hold only as a code."""
        if self._columns and unknown_categories:
            self._columns.unknown_categories = unknown_categories

    @property
    def is_shifted(self) -> bool:
        """Whether the batch as a whole differs from the training data, and not just a few rows."""
        has_many_unusual = self._n_unusual >= SMALLEST_SHARE * self._n_examples
        return bool(self._batch_warnings() or (has_many_unusual and self._example_warnings()))

    def warnings(self) -> list[str]:
        """Return all the warnings about the examples so far."""
        return self._batch_warnings() + self._example_warnings()

    def _batch_warnings(self) -> list[str]:
        """Return the warnings about the batch's columns and about its distance."""
        checks = [check for check in (self._columns, self._vectors) if check]
        return [message for check in checks for message in check.warnings()]

    def _example_warnings(self) -> list[str]:
        """Return a warning if any example is extreme, or more are unusual than chance gives."""
        vectors = self._summary.vectors
        chance = min(CHANCE_FACTOR * (vectors.unusual_share if vectors else UNUSUAL_SHARE), 1)
        are_many = is_more_than_chance(self._n_unusual, self._n_examples, chance)
        if not (self._extreme_ids or are_many):
            return []

        shown = list(dict.fromkeys(self._extreme_ids + self._unusual_ids))[:N_IDS_SHOWN]
        if self._n_unusual > len(shown):
            shown.append(f"{self._n_unusual - len(shown):,} more")
        verb = "is" if self._n_unusual == 1 else "are"
        examples = format_count(self._n_examples, "example")
        sentences = [
            f"{self._n_unusual:,} of {examples} {verb} unlike anything in "
            f"training: {join_names(shown)}.",
            self._columns.describe_unusual() if self._columns else "",
            "To mark such examples, use `--unusual` (in Python, `predict_frame(..., "
            "unusual=True)`).",
        ]
        return [" ".join(filter(None, sentences))]

    def _select_vectors(
        self, features: FeatureMatrix, texts: Sequence[str], summary: VectorSummary
    ) -> FeatureMatrix:
        if compares_characters(self._saved):
            return character_features(texts)
        start = self._summary.first_feature
        return features[:, start : start + len(summary.sources.centre)]


class _VectorCheck:
    """The running sums of a batch's feature vectors."""

    def __init__(self, summary: VectorSummary) -> None:
        self.summary = summary
        self._moments = summary.moments(np.empty((0, len(summary.sources.centre))))
        self._checksums: set[int] = set()

    def add(self, vectors: FeatureMatrix) -> Novelty:
        """Take in some vectors, and return the novelty of each."""
        is_new = [self._is_new(vector) for vector in vectors]
        self._moments = self._moments.plus(self.summary.moments(vectors[is_new]))
        return self.summary.novelty(vectors)

    def warnings(self) -> list[str]:
        """Return a warning if the batch is clearly further away than any left-out domain was."""
        if self.summary.least_distance(self._moments) <= self.summary.distance_limit:
            return []
        distance = self.summary.sources.distance(self._moments)
        return [
            "these examples are further from the training data than any held-out domain was "
            f"(distance {distance:.2f}, compared with at most "
            f"{self.summary.furthest_domain:.2f}). The model may do worse than its expected range."
        ]

    def _is_new(self, vector: FeatureMatrix) -> bool:
        checksum = zlib.crc32(vector.tobytes())
        if checksum in self._checksums:
            return False
        if len(self._checksums) < MOST_REMEMBERED:
            self._checksums.add(checksum)
        return True
