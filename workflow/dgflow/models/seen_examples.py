"""Short hashes of a model's training examples, by which it recognises them when it is evaluated.

A hash covers an image's bytes, or a row's parsed cells and text. It does not depend on a file's
name or format, on the order of rows or columns, or on the label.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dgflow.core.array_checks import require_array
from dgflow.core.parquet import read_chunks, to_matrix
from dgflow.core.store import Arrays
from dgflow.data.example import content_digest
from dgflow.data.parsing.column import category_name
from dgflow.data.readers.prediction.digests import without_differences_of_format
from dgflow.data.row_log import short_hashes
from dgflow.data.rows import Names, row_digests
from dgflow.jobs.context import JobContext
from dgflow.jobs.index import Index
from dgflow.models.record import SavedModel
from dgflow.models.training_labels import TrainingLabels

Hashes = NDArray[np.uint64]
Mask = NDArray[np.bool_]

ARRAY_PREFIX = "seen/"

NEGLIGIBLE_REPEAT_RATE = 0.02
"""If no more of the training rows than this repeat by chance, every match counts as a copy."""
SIGNIFICANCE_LEVEL = 0.001
"""Otherwise matches count as copies if chance would give so many less often than this."""
SMALLEST_HASHED_DOMAIN = 20
"""The rows of a smaller domain could all recur by chance."""


@dataclass(frozen=True)
class SeenExamples:
    """The hashes that a model's file holds, each set in sorted order.

    Attributes
    ----------
    examples : array of uint64
        A hash for each training example. True copies have one between them, so a hash is repeated
        only where different rows are equal by chance.
    groups : array of uint64
        A hash of each training group's name.
    domains : array of uint64
        For each training domain, and for all together, the sum of the examples' hashes.
    """

    examples: Hashes
    groups: Hashes
    domains: Hashes

    @classmethod
    def of(cls, index: Index, model: SavedModel, keeps_groups_apart: bool) -> Self:
        """Hash the examples in the files that a model was fitted on.

        Groups are hashed only if the dataset `keeps_groups_apart`, as it does unless it has
        `duplicates: allow`.
        """
        linked_names = {name for names in index.links for name in names}
        digests_by_domain = []
        group_names = set()
        independent = []
        linked = set()
        for file in index.files:
            digests = []
            for digest, stored_digest, group in _read_examples(file, model):
                digests.append(digest)
                group_names.add(group)
                if model.takes_images or stored_digest in linked_names:
                    linked.add((digest, ""))
                elif group:
                    linked.add((digest, group))
                else:
                    independent.append(digest)
            digests_by_domain.append(digests)

        domains = [short_hashes(digests) for digests in digests_by_domain]
        domains.append(np.concatenate(domains))
        sums = [hashes.sum() for hashes in domains if len(hashes) >= SMALLEST_HASHED_DOMAIN]
        return cls(
            examples=np.sort(short_hashes(independent + [digest for digest, _ in linked])),
            groups=np.unique(_hash_groups(group_names - {""} if keeps_groups_apart else [])),
            domains=np.unique(np.array(sums, np.uint64)),
        )

    def to_arrays(self) -> Arrays:
        """Return the arrays to store in the model's file. An empty one is left out."""
        arrays = {ARRAY_PREFIX + field.name: getattr(self, field.name) for field in fields(self)}
        return {name: hashes for name, hashes in arrays.items() if len(hashes)}

    @classmethod
    def take_from(cls, arrays: dict[str, NDArray[Any]]) -> Self | None:
        """Check the hashes among a model's arrays and remove them. An older model has none."""
        if ARRAY_PREFIX + "examples" not in arrays:
            return None
        sets = {}
        for field in fields(cls):
            name = ARRAY_PREFIX + field.name
            sets[field.name] = np.empty(0, np.uint64)
            if name in arrays:
                sets[field.name] = require_array(arrays, name, np.uint64, (None,))
                del arrays[name]
        return cls(**sets)

    def have_group(self, groups: Names) -> Mask:
        """Return a mask of the examples whose group was trained on."""
        names, positions = np.unique(groups, return_inverse=True)
        return np.isin(_hash_groups(names), self.groups)[positions]

    def recognise(self, digests: Names, domains: Names) -> tuple[Mask, Mask]:
        """Find the training examples among some new ones.

        In a table of a few discrete columns, a new row often equals a training row by chance. There
        the matches count only in a domain, or a whole input, that has more than chance explains.

        Parameters
        ----------
        digests : array of str
            The hash of each example's content.
        domains : array of str

        Returns
        -------
        is_equal : array of bool
            Whether each example equals a training example.
        is_seen : array of bool
            Whether it is taken to be one.
        """
        hashes = short_hashes(digests.tolist())
        known, counts = np.unique(self.examples, return_counts=True)
        positions = known.searchsorted(hashes).clip(max=len(known) - 1)
        n_in_training = np.where(known[positions] == hashes, counts[positions], 0)
        is_equal = n_in_training > 0
        if not self.repeats_by_chance:
            return is_equal, is_equal

        # By Good and Turing's estimate, a new row is unknown as often as a training row is unique,
        # and it equals a unique row as often as a training row is one of a pair.
        n_unique = np.count_nonzero(counts == 1)
        n_paired = 2 * (np.count_nonzero(counts == 2) + 1)
        chance = n_paired / (n_paired + n_unique)

        def holds_copies(rows: Mask) -> bool:
            is_whole_domain = rows.any() and hashes[rows].sum() in self.domains
            return bool(is_whole_domain) or _has_excess_matches(n_in_training[rows], chance)

        is_seen = np.zeros(len(hashes), bool)
        names, domain_codes = np.unique(domains, return_inverse=True)
        for code in range(len(names)):
            in_domain = domain_codes == code
            if holds_copies(in_domain):
                is_seen |= in_domain & is_equal
        # Small domains may show their copies only together.
        if holds_copies(~is_seen):
            return is_equal, is_equal
        if chance <= NEGLIGIBLE_REPEAT_RATE:
            # Only a few common examples repeat, as the texts "" and "Great!" may.
            is_seen |= n_in_training == 1
        return is_equal, is_seen

    @property
    def repeat_rate(self) -> float:
        """The share of the training rows that equal another by chance, as a new row then may."""
        _, counts = np.unique(self.examples, return_counts=True)
        return float(counts[counts > 1].sum() / counts.sum())

    @property
    def repeats_by_chance(self) -> bool:
        """Whether so many rows repeat that one match is no sign of a copy."""
        return self.repeat_rate > NEGLIGIBLE_REPEAT_RATE


def remember_training_data(
    model: SavedModel, inputs: Mapping[str, Sequence[Path]], context: JobContext
) -> tuple[SavedModel, SeenExamples]:
    """Return a model's header with its `training_labels`, and the hashes of its examples.

    `inputs` are those of the job that fitted the model.
    """
    index = Index.read((inputs.get("features") or inputs["manifests"])[0])
    reading = context.runtime.datasets[context.names.dataset].reading
    labels = TrainingLabels.of(index.read_dataset(), reading)
    seen = SeenExamples.of(index, model, keeps_groups_apart=reading.duplicates != "allow")
    return replace(model, training_labels=labels), seen


def _has_excess_matches(n_in_training: NDArray[np.intp], chance: float) -> bool:
    """Return whether too many rows equal a unique training row, beside those that equal none.

    Common rows are left out of this test, since a new domain may well have more of those.
    """
    from scipy.special import bdtrc

    n_matches = np.count_nonzero(n_in_training == 1)
    n_unknown = np.count_nonzero(n_in_training == 0)
    if not n_matches:
        return False
    return bool(bdtrc(n_matches - 1, n_matches + n_unknown, chance) < SIGNIFICANCE_LEVEL)


def _hash_groups(names: Iterable[str]) -> Hashes:
    return short_hashes([content_digest(category_name(name).encode()) for name in names])


def _read_examples(file: Path, model: SavedModel) -> Iterator[tuple[str, str, str]]:
    """Yield the hash of what the model takes of each example, its stored hash, and its group."""
    # The stored hash covers a dataset's text, which a model of its other columns is not given.
    takes_only_columns = bool(model.feature_names) and not model.text_columns
    columns = ["digest", "group", "features"] if takes_only_columns else ["digest", "group"]
    for chunk in read_chunks(file, columns):
        stored_digests = chunk["digest"].to_pylist()
        digests = stored_digests
        if takes_only_columns:
            # An ensemble's first file may have a sentence encoder's features after the cells.
            cells = to_matrix(chunk["features"])[:, : len(model.feature_names)]
            digests = row_digests(without_differences_of_format(cells))
        yield from zip(digests, stored_digests, chunk["group"].to_pylist(), strict=True)
