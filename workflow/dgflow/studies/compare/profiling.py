"""The job that measures how each test domain differs from the others, and maps all domains.

A test domain's *others* are the domains that its splits train on. With forward splits, those are
the earlier ones.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dgflow.data.columns import Column
from dgflow.data.dataset import Dataset
from dgflow.data.preprocessing import FeatureMatrix, Preprocessing
from dgflow.data.splits import Indices
from dgflow.data.table_encoding import calendar_parts
from dgflow.evaluation.domain_map import clip_extremes, principal_plane
from dgflow.jobs.context import JobContext
from dgflow.jobs.index import Index
from dgflow.jobs.record import Record
from dgflow.models.training_summary import character_features
from dgflow.studies.compare.domain_differences import Difference, DomainComparison
from dgflow.studies.compare.domain_distances import domain_distances, place_in_domain
from dgflow.studies.compare.domain_sample import DomainSample, choose_features, read_sample
from dgflow.studies.shared.jobs import ProfileDomains

MOST_DIFFERENCES = 3
"""This many classes and this many columns are kept for each test domain."""
MOST_TERMS = 1000
"""Texts are mapped by this many of tfidf's commonest words and pairs of words."""
MOST_POINTS_PER_DOMAIN = 400

CALENDAR_NAMES = {
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "hour": tuple(f"{hour:02}:00" for hour in range(24)),
}


@dataclass(frozen=True)
class DomainProfile:
    """How one test domain differs from its others.

    Attributes
    ----------
    distance : float or None
        The distance of `evaluation.shift.distance`, or None if sampling noise could explain it.
    labels : list of Difference
        The classes whose shares differ most, or in regression the label if it differs.
    columns : list of Difference
        The columns that moved most.
    n_labels, n_columns : int
        How many of each differ in all.
    """

    distance: float | None
    labels: list[Difference]
    columns: list[Difference]
    n_labels: int
    n_columns: int


@dataclass(frozen=True)
class DomainProfiles(Record):
    """The profiles of one unit's test domains.

    The file's arrays are the map: its `points`, and each point's index into `domains` as `domain`.

    Attributes
    ----------
    backbone : str
    domains : list of str
    by_domain : dict
        Each test domain's profile.
    compared : {"features", "embeddings", "characters"}
        What the distances are between: all features, or only one of these two of the texts.
    has_columns : bool
        Whether the features have named columns, which were compared.
    is_sampled : bool
        Whether the features were too many to use them all. The labels are always all used.
    variance_shares : list of float
        The share of the variance that each axis of the map shows.
    """

    backbone: str
    domains: list[str]
    by_domain: dict[str, DomainProfile]
    compared: str
    has_columns: bool
    is_sampled: bool
    variance_shares: list[float]


def profile_domains(spec: ProfileDomains, context: JobContext) -> None:
    """Write the profile of each test domain, and the points of the map."""
    dataset = Index.read(context.input("features")).read_dataset(spec.domains)
    sample = read_sample(dataset)
    domain = dataset.domain[sample.rows]
    sizes = np.bincount(dataset.domain)
    tests, is_other = _find_others(spec)

    on_all = DomainComparison(dataset.domain, dataset.units, sizes, tests, is_other)
    labels, n_labels = _label_differences(on_all, dataset)
    on_sample = DomainComparison(domain, dataset.units[sample.rows], sizes, tests, is_other)
    columns, n_columns = on_sample.column_differences(list(_columns(sample)), MOST_DIFFERENCES)
    vectors = _to_vectors(sample)
    compared, features = _features_for_distance(sample, vectors)
    distances = domain_distances(on_sample, features, dataset.label[sample.rows])

    by_domain = {}
    for test, code in enumerate(tests):
        by_domain[spec.domains[code]] = DomainProfile(
            distances[test], labels[test], columns[test], n_labels[test], n_columns[test]
        )
    points, variance_shares = principal_plane(vectors)
    profiles = DomainProfiles(
        backbone=context.names.backbone,
        domains=spec.domains,
        by_domain=by_domain,
        compared=compared,
        has_columns=bool(sample.columns),
        is_sampled=len(sample.rows) < len(dataset.label),
        variance_shares=variance_shares.tolist(),
    )
    is_kept = place_in_domain(domain) < MOST_POINTS_PER_DOMAIN
    context.write(profiles, {"points": points[is_kept], "domain": domain[is_kept]})


def _find_others(spec: ProfileDomains) -> tuple[Indices, NDArray[np.bool_]]:
    """Return the test domains' indices, and for each a mask of the domains that are its others."""
    sources = defaultdict(set)
    for split in spec.splits:
        split_sources = split.sources(spec.domains)
        for name in split.test:
            sources[name].update(split_sources)
    tests = [spec.domains.index(name) for name in sources]
    is_other = [[name in others for name in spec.domains] for others in sources.values()]
    return np.array(tests), np.array(is_other)


def _label_differences(
    comparison: DomainComparison, dataset: Dataset
) -> tuple[list[list[Difference]], list[int]]:
    if dataset.classes:
        return comparison.class_differences(dataset.label, dataset.classes, MOST_DIFFERENCES)
    return comparison.column_differences([(Column("label"), dataset.label)], MOST_DIFFERENCES)


def _columns(sample: DomainSample) -> Iterator[tuple[Column, FeatureMatrix]]:
    """Yield each named column with its cells. Of a date, models see only the calendar's parts."""
    for position, column in enumerate(sample.columns):
        cells = sample.features[:, position]
        if column.type != "date":
            yield column, cells
            continue
        for part, values in calendar_parts(cells).items():
            yield Column(f"{column.name} ({part})", "category", CALENDAR_NAMES[part]), values


def _features_for_distance(
    sample: DomainSample, vectors: FeatureMatrix
) -> tuple[str, FeatureMatrix]:
    """Return the name and the values of the features by which `predict` measures a distance."""
    if sample.texts is not None:
        return "characters", character_features(sample.texts.tolist())
    n_columns = len(sample.columns)
    if 0 < n_columns < sample.features.shape[1]:
        return "embeddings", sample.features[:, n_columns:]
    return "features", vectors


def _to_vectors(sample: DomainSample) -> FeatureMatrix:
    """Return the sample as finite numbers on comparable scales, encoded as for a linear model."""
    features = sample.features.copy()
    codes = {index for index, column in enumerate(sample.columns) if column.type != "number"}
    for position in range(features.shape[1]):
        if position not in codes:
            features[:, position] = clip_extremes(features[:, position])

    normalise = "standard" if sample.columns else "auto"
    every_row = np.ones(len(features), bool)
    preprocessing = Preprocessing.fit(features, every_row, normalise, sample.columns, sample.texts)
    encoded = preprocessing.transform_dataset(features, sample.columns, sample.texts)
    if not preprocessing.n_terms:
        return encoded[:, choose_features(encoded.shape[1])]

    n_others = encoded.shape[1] - preprocessing.n_terms
    commonest = np.argsort(preprocessing.arrays["idf"], kind="stable")[:MOST_TERMS]
    kept = np.concatenate([choose_features(n_others), n_others + commonest])
    return encoded[:, kept].toarray()  # type: ignore[attr-defined]
