"""Domains that are too small to test on. All data are synthetic."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from dgflow.core.errors import DgflowError
from dgflow.data.splits import Partitioning, Split
from dgflow.jobs.context import JobContext
from dgflow.jobs.index import Index
from dgflow.methods.cross_validated import FitMethod
from dgflow.methods.rows import assign_rows, make_folds
from dgflow.models.record import SavedModel
from dgflow.networks.jobs import NetworkRun
from helpers import (
    blobs,
    config_for,
    experiment,
    learners,
    listing,
    offered,
    plan_of,
    refusal,
    run_here,
    stale,
    surveyed,
)

pytestmark = pytest.mark.usefixtures("project")

# The small domains come between the others, so leaving them out moves the later ones' rows.
SIZES = {"a": 60, "b": 1, "c": 90, "d": 3, "e": 120}


def write_table(sizes, group_of=lambda domain, row: ""):
    arrays = blobs(list(sizes.values()), domains=list(sizes))
    table = pd.DataFrame(arrays["X"]).add_prefix("x")
    table["domain"] = arrays["domain"]
    table["label"] = np.array(["cat", "dog", "owl"])[arrays["label"]]
    table["id"] = [f"{domain}-{row}" for row, domain in enumerate(table.domain)]
    groups = [group_of(domain, row) for row, domain in enumerate(table.domain)]
    if any(groups):
        table["group"] = groups
    table.to_csv("toy.csv", index=False)
    return table


def compare(**settings):
    quick = {"methods": ["linear"], "log2_c": [-4, 0, 4]}
    return config_for("toy.csv", experiment("compare", **quick | settings))


def read_dataset():
    return Index.read(Path("results/indexes/features/toy/raw.json")).read_dataset()


def domains_of(dataset, rows):
    return {dataset.domains[code] for code in dataset.domain[rows]}


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([900, 900, 20, 19, 1], ["d", "e"]),
        ([12, 9, 4, 2], []),
        ([12, 9, 4, 1], ["d"]),
        ([100, 100, 9, 5], ["d"]),
        # Single rows do not lower the mean size.
        ([100, 100, 2, *[1] * 20], list("cdefghijklmnopqrstuvw")),
    ],
)
def test_a_domain_is_small_if_it_cannot_be_split_or_is_far_below_the_rest(sizes, expected):
    write_table(dict(zip("abcdefghijklmnopqrstuvw", sizes, strict=False)))
    assert surveyed("toy.csv").small_domains == expected


def test_a_benchmark_keeps_every_domain_that_can_be_split():
    write_table({"a": 300, "b": 300, "c": 3})
    assert surveyed("toy.csv", domains=dict.fromkeys("abc")).small_domains == []


def test_one_warning_names_and_counts_them(cli):
    write_table(SIZES | {"f": 30}, lambda domain, row: "alone" if domain == "f" else f"g{row}")
    printed = cli("check", "toy.csv")
    expected = (
        "3 domains with 34 examples in all are too small to test on: 'b' (1), 'd' (3) and "
        "'f' (30 in one group)."
    )
    assert " ".join(printed.split()).count(expected) == 1


@pytest.mark.parametrize(
    ("sizes", "group_of", "cause"),
    [
        (
            {f"s{number}": 1 for number in range(30)},
            lambda domain, row: "",
            "each of the 30 domains has only one example",
        ),
        (
            {"a": 30, "b": 30},
            lambda domain, row: domain,
            "each of the 2 domains has only one group",
        ),
        ({"a": 30, "b": 1}, lambda domain, row: "", "1 of the 2 domains has only one example"),
        ({"a": 300, "b": 3}, lambda domain, row: "", "two domains, but 1 domain with 3 examples"),
    ],
)
def test_too_few_testable_domains_are_one_problem(sizes, group_of, cause):
    write_table(sizes, group_of)
    (line,) = refusal("toy.csv").splitlines()
    assert cause in line


def test_accepting_that_problem_tests_on_every_domain_that_can_be_split():
    write_table({"a": 300, "b": 3, "c": 1})
    (settings,) = offered(refusal("toy.csv"), "accept")
    assert surveyed("toy.csv", **settings).testable_domains == ["a", "b"]


def test_a_class_that_only_a_small_domain_has_stops_nothing():
    table = write_table(SIZES)
    table.loc[table.domain == "b", "label"] = "emu"
    table.to_csv("toy.csv", index=False)
    assert not [note for note in surveyed("toy.csv").notes if "domain 'b'" in note]
    run_here(compare(held_out=["a"]), "compare_runs")
    assert learners("compare_runs").accuracy.item() > 1 / 2


def test_compare_trains_on_them_and_never_tests_or_validates_on_them():
    write_table(SIZES)
    plan = run_here(compare(methods=["linear", "CORAL"]), "compare_runs")
    assert set(listing("compare_runs").held_out) == {"a", "c", "e"}

    dataset = read_dataset()
    small_rows = np.flatnonzero(dataset.within(["b", "d"]))
    spec = plan.jobs.by_output["results/runs/compare/toy/raw/a/seed0/svc.npz"].spec
    rows = assign_rows(dataset, spec)
    rule, folds = make_folds(dataset, rows.train, spec)
    assert rule == "domain_wise"
    assert [domains_of(dataset, fold.validation) for fold in folds] == [{"c"}, {"e"}]
    assert all(np.isin(small_rows, fold.train).all() for fold in folds)
    assert domains_of(dataset, rows.held_back) == {"c", "e"}

    run = NetworkRun.read(Path("results/runs/compare/toy/raw/a/seed0/CORAL.balanced.npz"))
    assert run.train_sizes == {"c": 72, "e": 96 + 4}
    assert set(run.trials[0].checkpoints[0].test) == {"a", "c", "e"}


def test_one_large_source_beside_small_ones_is_validated_on_its_own_examples():
    write_table({"a": 60, "b": 1, "c": 90})
    plan = run_here(compare(held_out=["a"]), "compare_runs")
    dataset = read_dataset()
    spec = plan.jobs.of(FitMethod)[0].spec
    rule, folds = make_folds(dataset, assign_rows(dataset, spec).train, spec)
    assert rule == "instance_wise"
    assert all(domains_of(dataset, fold.train) == {"b", "c"} for fold in folds)


def test_a_small_domain_leaks_no_group_into_training():
    # Every group of the small domains is in a large domain too.
    def group_of(domain, row):
        shared = {60: "g0", 151: "g70", 152: "g71", 153: "g200"}
        return shared.get(row, f"g{row}")

    write_table(SIZES, group_of)
    plan = run_here(compare(), "results/indexes/features/toy/raw.json")
    dataset = read_dataset()
    is_small = dataset.within(["b", "d"])
    n_trained = set()
    for seed in range(20):
        partition = dataset.partition(seed, Partitioning(train_only=("b", "d")), Split(("a",)))
        scored = partition.test | dataset.within(["a"])
        is_unseen = ~np.isin(dataset.group, dataset.group[scored])
        assert (partition.train == is_unseen)[is_small].all()
        assert not partition.test[is_small].any()
        n_trained.add(partition.train[is_small].sum())
    assert len(n_trained) > 1

    for job in plan.jobs.of(FitMethod):
        _, folds = make_folds(dataset, assign_rows(dataset, job.spec).train, job.spec)
        for fold in folds:
            assert set(dataset.group[fold.train]).isdisjoint(dataset.group[fold.validation])


def test_a_split_that_names_a_number_trains_on_every_other_domain():
    write_table({"1": 60, "7": 90, "13": 1, "20": 120})
    plan = run_here(compare(splits=[{"test": [7]}]), "compare_runs")
    assert plan.units[0].splits == {"split1": Split(("7",), train=("1", "13", "20"))}
    assert set(listing("compare_runs").held_out) == {"7"}


def test_single_source_splits_leave_them_out():
    write_table(SIZES)
    (unit,) = plan_of(compare(splits="single_source")).units
    assert list(unit.splits) == unit.held_out == ["a", "c", "e"]


@pytest.mark.parametrize(
    ("settings", "tested"),
    [
        ({"held_out": ["d"]}, "d"),
        ({"splits": [{"test": ["d"]}]}, "d"),
        ({"splits": [{"validation": ["d"], "test": ["a"]}]}, "a"),
        ({"splits": [{"train": ["b", "d"], "test": ["a"]}]}, "a"),
    ],
)
def test_one_that_can_be_split_takes_the_role_that_the_config_names(settings, tested):
    write_table(SIZES)
    run_here(compare(methods=["linear", "ERM"], **settings), "compare_runs")
    assert listing("compare_runs").held_out.tolist() == [tested] * 3


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"held_out": ["b"]}, "held_out"),
        ({"splits": [{"test": ["b"]}]}, "test"),
        ({"splits": [{"validation": ["b"], "test": ["a"]}]}, "validation"),
        ({"splits": [{"train": ["b"], "test": ["a"]}]}, "train"),
    ],
)
def test_naming_one_that_cannot_be_split_is_an_error(settings, key):
    write_table(SIZES)
    with pytest.raises(DgflowError, match=f"{key}: the domain 'b' of 'toy' has only one example"):
        plan_of(compare(**settings))


def test_they_do_not_count_as_a_third_domain():
    write_table({"a": 60, "b": 1, "c": 90})
    with pytest.raises(DgflowError, match=r"three domains.*2 \(a, c\) that are large enough"):
        plan_of(config_for("toy.csv", experiment("variance")))


def test_the_papers_studies_give_the_results_of_a_dataset_without_them():
    table = write_table(SIZES)
    studies = [
        experiment("linear", domain_counts=[1, 2]),
        experiment("variance", methods=["ERM"], held_out=["e"], batches=["balanced"]),
    ]

    def results_of(dataset):
        run_here(config_for(dataset, *studies), "linear_runs", "variance_runs", "predictions")
        predictions = [
            pq.read_table(file) for file in Path("results/predictions").rglob("*.parquet")
        ]
        tables = [
            Path(f"results/tables/{name}_runs.csv").read_text() for name in ("linear", "variance")
        ]
        return predictions, tables

    predictions, tables = results_of({"path": "toy.csv"})
    label_of_id = dict(zip(table.id, table.label, strict=True))
    assert len(predictions) == 2
    for rows in (prediction.to_pandas() for prediction in predictions):
        assert rows.id.map(label_of_id).tolist() == rows.label.tolist()
    assert results_of({"path": "toy.csv", "ignore_domains": ["b", "d"]}) == (predictions, tables)


def test_runs_that_an_older_release_made_on_a_small_domain_are_kept(monkeypatch):
    write_table({"a": 60, "c": 90, "d": 3})
    todays_header = JobContext.header

    def older_header(*arguments):
        return {
            name: value for name, value in todays_header(*arguments).items() if name != "columns"
        }

    with monkeypatch.context() as older_release:
        older_release.setattr("dgflow.data.small_domains.MIN_EXAMPLES", 0)
        older_release.setattr(JobContext, "header", older_header)
        run_here(compare(), "compare_runs")
    shutil.rmtree("results/.surveys")

    plan = plan_of(compare())
    assert plan.units[0].held_out == ["a", "c", "d"]
    assert not [output for output in stale(compare()) if output.startswith("runs/")]
    (warning,) = plan.data_warnings["toy"]
    assert "delete results/manifests/toy." in warning

    shutil.rmtree("results/manifests/toy")
    run_here(compare(), "compare_runs")
    assert plan_of(compare()).units[0].held_out == ["a", "c"]


def test_a_model_is_refitted_on_them_and_not_calibrated_on_them():
    write_table(SIZES)
    run_here(compare(), "models")
    model = SavedModel.read(Path("results/models/compare/toy/recommended.npz"))
    assert model.choice.domains == list(SIZES)
    assert model.calibration.domains == ["a", "c", "e"]


def test_they_are_no_second_source_for_an_algorithm_that_compares_domains():
    write_table({"a": 60, "b": 1, "c": 90})
    (unit,) = plan_of(compare(methods=["linear", "CORAL"])).units
    assert set(unit.runs_by_method) == {"constant", "linear"}
