"""A dataset with all its domains joined, and its division into train and test examples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dgflow.core.digest import seed_from
from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names, natural_order, quoted
from dgflow.core.parquet import read_chunks, to_matrix
from dgflow.data.manifest import IDENTITY_COLUMNS
from dgflow.data.parsing.cells import to_numbers
from dgflow.data.splits import Indices, Partitioning, Split, hold_back, shuffled_ranks, units_of

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Partition:
    """Masks over a dataset's examples, which give every domain a train part and a test part.

    A domain in `Partitioning.train_only` has only a train part. An example is in neither part if
    its domain's `train_fraction` leaves it out, if it is in such a domain and its unit is in a test
    part, or if it is `leaking`: it is linked to an example that the split holds out.
    """

    train: Mask
    test: Mask
    leaking: Mask


@dataclass(frozen=True)
class Dataset:
    """The examples of all domains, with their classes and domains coded as integers.

    The examples are sorted by domain and then by the hash of their content. Renaming files or
    reordering rows therefore changes no split and no result.

    Attributes
    ----------
    domains, classes : list of str
        The names of the domains and of the classes. Regression has no classes.
    domain, label : ndarray of shape (n_examples,)
        Each example's index into `domains` and into `classes`. In regression, a label is the
        true value as a float.
    group, id : ndarray of shape (n_examples,)
        Each example's group, which may be empty, and its id. Copies have a group in common.
    stored_at : ndarray of shape (n_examples,)
        Each example's row number in the concatenation of `files`.
    files : list of Path
        The Parquet file of each domain.
    has_links : bool
        Whether there are copies, or groups in several domains, that must be kept from leaking.
        It is False for a benchmark, which keeps its published protocol.
    """

    domains: list[str]
    classes: list[str]
    domain: Indices
    label: NDArray[Any]
    group: NDArray[np.str_]
    id: NDArray[np.str_]
    stored_at: Indices
    files: list[Path]
    has_links: bool = False

    @classmethod
    def read(
        cls,
        by_domain: Mapping[str, Path],
        links: Sequence[Sequence[str]] = (),
        task: str = "classification",
        decimal_mark: str = ".",
    ) -> "Dataset":
        """Read everything but the features from each domain's manifest or feature file.

        Each of `links` names the groups and content hashes of one set of linked examples. For
        regression the labels are read as numbers that have this decimal mark.
        """
        files = list(by_domain.values())
        tables = [pa.concat_tables(read_chunks(file, IDENTITY_COLUMNS)) for file in files]
        joined = pa.concat_tables(tables)
        columns = {name: np.array(joined[name].to_pylist()) for name in IDENTITY_COLUMNS}
        if links:
            columns["group"] = _join_linked(columns["group"], columns["digest"], links)

        domain = np.repeat(np.arange(len(files)), [len(table) for table in tables])
        # The last key is the primary one, so `domain` is already in the sorted order.
        order = np.lexsort((columns["id"], columns["label"], columns["digest"], domain))

        if task == "regression":
            classes = []
            label = to_numbers(pa.array(columns["label"][order]), decimal_mark)
        else:
            classes = sorted(np.unique(columns["label"]).tolist(), key=natural_order)
            class_codes = {name: code for code, name in enumerate(classes)}
            label = np.array([class_codes[name] for name in columns["label"][order].tolist()])
        return cls(
            domains=list(by_domain),
            classes=classes,
            domain=domain,
            label=label,
            group=columns["group"][order],
            id=columns["id"][order],
            stored_at=order,
            files=files,
            has_links=bool(links),
        )

    def read_features(self) -> NDArray[np.float32]:
        """Return the features as an array of shape (n_examples, n_features).

        Each block of rows goes straight to its sorted position, so the array is never copied.
        """
        positions = np.argsort(self.stored_at)
        features = None
        start = 0
        for block in self._feature_blocks():
            if features is None:
                features = np.empty((len(positions), block.shape[1]), np.float32)
            stop = start + len(block)
            features[positions[start:stop]] = block
            start = stop
        assert features is not None
        return features

    def _feature_blocks(self) -> Iterator[NDArray[np.float32]]:
        """Yield the features in the order in which they are stored, a block of rows at a time."""
        for file in self.files:
            for chunk in read_chunks(file, ["features"]):
                yield to_matrix(chunk["features"])

    def within(self, domains: Sequence[str]) -> Mask:
        """Return a mask of the examples that belong to these domains."""
        codes = [self.domains.index(name) for name in domains]
        return np.isin(self.domain, codes)

    @property
    def strata(self) -> Indices:
        """What samples and folds are stratified by: the class, or in regression nothing."""
        return self.label if self.classes else np.zeros_like(self.domain)

    @cached_property
    def units(self) -> Indices:
        """Each example's unit, which it shares with its copies and with the rest of its group."""
        return units_of(self.group)

    def linked_to(self, scored: Mask | Indices) -> Mask:
        """Return a mask of the examples that a model must not see if it is scored on these."""
        if not self.has_links:
            return np.zeros(len(self.domain), bool)
        return np.isin(self.units, self.units[scored])

    def training_mask(self, split: Split, seed: int, partitioning: Partitioning) -> Mask:
        """Return a mask of a split's training examples: the train parts of its source domains."""
        partition = self.partition(seed, partitioning, split)
        return partition.train & self.within(split.sources(self.domains))

    def partition(
        self, seed: int, partitioning: Partitioning, split: Split | None = None
    ) -> Partition:
        """Divide every domain into a train part and a test part, without dividing any unit.

        A domain's parts depend only on the seed and on that domain's name and examples, so
        adding another domain does not change them. The one exception is a unit that spans
        several domains, because it must fall on the same side in all of them.

        Parameters
        ----------
        seed : int
            The experiment's seed.
        partitioning : Partitioning
            The sizes of the parts, and whether to stratify them by class.
        split : Split, optional
            If it is given, the examples that would leak its held-out domains are in neither part.

        Returns
        -------
        Partition
            The masks of the train and test examples.

        Raises
        ------
        DgflowError
            If a part that a domain should have would be empty, or nothing is left to train on.
        """
        leaking = self.leaking(split) if split else np.zeros(len(self.domain), bool)
        strata = self.strata if partitioning.stratify else np.zeros_like(self.domain)
        to_divide = ~leaking & ~self.within(partitioning.train_only)
        if split and not to_divide[self.within(split.sources(self.domains))].any():
            raise leak_error(
                ("no source domain is large enough to validate on when holding out ")
                + join_names(split.held_out),
                "Add a domain with independent examples.",
            )
        test = self._test_parts(to_divide, strata, partitioning.test_fraction, seed)

        can_train = ~leaking & ~np.isin(self.units, self.units[test])
        train = np.zeros(len(self.domain), bool)
        for code, name in enumerate(self.domains):
            remaining = np.flatnonzero((self.domain == code) & can_train)
            if len(remaining):
                train[remaining] = _sample_fraction(
                    strata=strata[remaining],
                    fraction=partitioning.train_fraction.get(name, 1),
                    seed=seed_from("shrink", seed, name),
                )
        return Partition(train, test, leaking)

    def _test_parts(self, to_divide: Mask, strata: Indices, fraction: float, seed: int) -> Mask:
        """Return a mask of about `fraction` of these examples in each domain."""
        test = np.zeros(len(self.domain), bool)
        units = self.units

        # Units that span domains are divided first, once for all domains.
        shared = self._spans_domains(to_divide)
        if shared.any():
            test[shared] = hold_back(
                labels=np.zeros_like(strata[shared]),
                units=units[shared],
                fraction=fraction,
                seed=seed_from("shared", seed),
            )

        for code, name in enumerate(self.domains):
            in_domain = (self.domain == code) & to_divide
            if not in_domain.any():
                continue
            unshared = in_domain & ~shared
            if unshared.any():
                test[unshared] = hold_back(
                    labels=strata[unshared],
                    units=units[unshared],
                    fraction=fraction,
                    seed=seed_from("split", seed, name),
                )

            if test[in_domain].all() or not test[in_domain].any():
                n_units = len(set(units[in_domain]))
                copies = " Copies of an example count as one group." if self.has_links else ""
                raise DgflowError(
                    f"domain '{name}' has too few examples or groups ({n_units}) "
                    f"to be split into train and test.{copies} "
                    f"Leave it out with `ignore_domains: [{quoted(name)}]`."
                )
        return test

    def leaking(self, split: Split) -> Mask:
        """Return a mask of the examples that a split must not use. None is in a test domain.

        They are the source examples that are linked to a held-out one, and the validation
        examples that are linked to a test one.

        Raises
        ------
        DgflowError
            If that leaves nothing to train on, or nothing of a validation domain.
        """
        sources = split.sources(self.domains)
        leaking = self.within(sources) & self.linked_to(self.within(split.held_out))
        leaking |= self.within(split.validation) & self.linked_to(self.within(split.test))
        # A single remaining unit cannot be divided into a train part and a test part.
        for code in np.unique(self.domain[leaking]):
            in_domain = self.domain == code
            if len(np.unique(self.units[in_domain & ~leaking])) == 1:
                leaking |= in_domain

        if leaking[self.within(sources)].all():
            raise leak_error(
                f"nothing is left to train on when holding out {join_names(split.held_out)}",
                "Add a domain with independent examples.",
            )
        for name in split.validation:
            if leaking[self.within([name])].all():
                raise leak_error(
                    f"nothing is left of the validation domain '{name}' when testing on "
                    f"{join_names(split.test)}",
                    "Choose another `validation` domain.",
                )
        return leaking

    def require_every_source(self, split: Split) -> None:
        """Raise a `DgflowError` if a whole source domain would leak the held-out domains."""
        leaking = self.leaking(split)
        for name in split.sources(self.domains):
            if leaking[self.within([name])].all():
                raise leak_error(
                    f"this study needs every source domain, but nothing is left of '{name}' when "
                    f"holding out {join_names(split.held_out)}",
                    f"Leave it out with `ignore_domains: [{quoted(name)}]`.",
                )

    def _spans_domains(self, used: Mask) -> Mask:
        """Return a mask of the used examples whose unit is used in more than one domain."""
        unit_domain_pairs = np.unique(np.stack([self.units, self.domain])[:, used], axis=1)
        domains_per_unit = np.bincount(unit_domain_pairs[0], minlength=len(self.units))
        return used & (domains_per_unit[self.units] > 1)


def leak_error(problem: str, remedy: str) -> DgflowError:
    """Return the error for a split or fold that cannot be made without a leak."""
    return DgflowError(
        f"{problem}. The domains share groups or copies of examples, which are removed from "
        f"training to prevent a leak. {remedy} To allow the leak instead, give the dataset "
        "`duplicates: allow`."
    )


def _join_linked(
    groups: NDArray[np.str_], digests: NDArray[np.str_], links: Sequence[Sequence[str]]
) -> NDArray[np.str_]:
    """Return each example's group, after giving all examples of a linked set the same one."""
    common_name = {name: names[0] for names in links for name in names}
    joined = [
        common_name.get(group or digest, group)
        for group, digest in zip(groups.tolist(), digests.tolist(), strict=True)
    ]
    return np.array(joined)


def _sample_fraction(strata: Indices, fraction: float, seed: int) -> Mask:
    """Return a mask of about `fraction` of each stratum, with at least one example in all."""
    ranks = shuffled_ranks(strata, np.arange(len(strata)), seed)
    return ranks <= max(fraction, ranks.min())
