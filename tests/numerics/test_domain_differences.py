"""Planted differences between domains are found, and noise is not. All data are synthetic."""

import numpy as np
import pytest
from sklearn.decomposition import PCA

from dgflow.data.columns import Column
from dgflow.evaluation.domain_map import clip_extremes, principal_plane
from dgflow.studies.compare.domain_differences import DomainComparison
from dgflow.studies.compare.domain_distances import domain_distances
from helpers import distance_from_sources


def each_against_the_rest(n_rows, units=None, sizes=None):
    domain = np.repeat(np.arange(len(n_rows)), n_rows)
    units = np.arange(len(domain)) if units is None else units
    is_other = ~np.eye(len(n_rows), dtype=bool)
    tests = np.arange(len(n_rows))
    return DomainComparison(domain, units, np.array(sizes or n_rows), tests, is_other)


def first_domains_differences(comparison, cells, column=None):
    differences, _ = comparison.column_differences([(column or Column("x"), cells)], most=1)
    return differences[0]


@pytest.mark.parametrize("group_size", [1, 4])
def test_domains_of_any_size_rarely_differ_by_chance(group_size):
    rng = np.random.default_rng(0)
    n_units = [3, 8, 20, 60, 200]
    units = np.repeat(np.arange(sum(n_units)), group_size)
    comparison = each_against_the_rest([n * group_size for n in n_units], units)
    codes = Column("code", "category", tuple(map(str, range(300))))

    alarms = []
    for _ in range(100):
        numbers = rng.normal(size=(sum(n_units), 3)) @ rng.normal(size=(3, 8))
        labels = rng.choice(3, sum(n_units), p=[0.8, 0.15, 0.05])[units]
        gaps = np.where(rng.random(len(numbers)) < 0.3, np.nan, numbers[:, 0])
        categories = rng.integers(300, size=len(numbers)).astype(float)
        columns = [(Column("gaps"), gaps[units]), (codes, categories[units])]
        _, n_columns = comparison.column_differences(columns, most=3)
        _, n_classes = comparison.class_differences(labels, "abc", most=3)
        distances = domain_distances(comparison, numbers[units], labels)
        alarms.append([any(n_columns), any(n_classes), any(distances)])
    assert (np.mean(alarms, axis=0) <= 0.08).all()


def test_a_trifle_is_not_reported_however_many_examples_show_it():
    comparison = each_against_the_rest([50_000, 50_000])
    cells = np.random.default_rng(0).normal(size=100_000) + 0.1 * comparison.domain
    assert first_domains_differences(comparison, cells) == []


def test_a_change_of_spread_is_not_described_by_equal_medians():
    comparison = each_against_the_rest([1000, 1000])
    cells = np.random.default_rng(0).normal(size=2000) * np.where(comparison.domain, 1, 5)
    (difference,) = first_domains_differences(comparison, cells)
    is_below = cells <= difference.value
    assert difference.kind == "at_most"
    assert [difference.in_domain, difference.in_others] == pytest.approx(
        is_below.reshape(2, -1).mean(1)
    )


def test_a_small_domain_below_a_nearly_constant_column_is_found():
    comparison = each_against_the_rest([30, 1000])
    cells = np.where(comparison.domain, 100.0, np.arange(1030))
    (difference,) = first_domains_differences(comparison, cells)
    assert (difference.kind, difference.in_domain, difference.in_others) == ("median", 14.5, 100)


def test_rare_categories_still_count_in_the_shares():
    comparison = each_against_the_rest([4000, 4000])
    cells = np.where(np.arange(8000) < 3000, 0.0, np.arange(8000) % 2500)
    column = Column("product", "category", tuple(map(str, range(2500))))
    (difference,) = first_domains_differences(comparison, cells, column)
    assert (difference.value, difference.in_domain) == ("0", pytest.approx(0.75))


def test_many_small_new_categories_count_together():
    comparison = each_against_the_rest([200, 400])
    cells = np.where(comparison.domain, np.arange(600) % 40, 20 + np.arange(600) % 40)
    column = Column("product", "category", tuple(map(str, range(60))))
    (difference,) = first_domains_differences(comparison, cells.astype(float), column)
    assert (difference.kind, difference.in_domain) == ("new_categories", pytest.approx(0.5))


def test_the_others_count_by_their_full_sizes_and_not_by_their_samples():
    comparison = each_against_the_rest([100, 100, 100], sizes=[100, 900, 100])
    cells = np.where(comparison.domain == 1, 1, np.nan)
    (difference,) = first_domains_differences(comparison, cells)
    assert (difference.kind, difference.in_domain) == ("missing", 1)
    assert difference.in_others == pytest.approx(0.1)


def test_the_distance_is_the_one_that_predict_warns_by():
    comparison = each_against_the_rest([100, 150, 200])
    is_moved = comparison.domain == 0
    features = np.random.default_rng(0).normal(size=(450, 20)) + is_moved[:, None]
    labels = np.arange(450) % 2
    distance, *_ = domain_distances(comparison, features, labels)
    expected = distance_from_sources(features[~is_moved], labels[~is_moved], features[is_moved])
    assert distance == pytest.approx(expected)
    assert distance == pytest.approx(1, abs=0.1)


def test_the_map_shows_the_principal_components_despite_an_outlier():
    features = np.random.default_rng(0).normal(size=(500, 6)) * [5, 3, 1, 1, 1, 1]
    reference = PCA(2).fit(features)
    features[0, 4] = 1e30
    points, shares = principal_plane(features.astype(np.float32))
    for drawn, expected in zip(points[1:].T, reference.transform(features[1:]).T, strict=True):
        assert abs(np.corrcoef(drawn, expected)[0, 1]) > 0.99
    assert shares == pytest.approx(reference.explained_variance_ratio_, abs=0.03)
    assert clip_extremes(features[:, 4]).max() < 10


@pytest.mark.parametrize("features", [np.arange(9.0)[:, None], np.ones((9, 3))])
def test_a_map_needs_neither_two_features_nor_any_variance(features):
    points, shares = principal_plane(features.astype(np.float32))
    assert np.isfinite(points).all() and not points[:, 1].any() and shares[1] == 0
