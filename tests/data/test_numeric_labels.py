"""How labels that are amounts are recognised, read and checked. All data are synthetic."""

from pathlib import Path

import numpy as np
import pytest

from dgflow.jobs.index import Index
from helpers import (
    amounts,
    config_for,
    experiment,
    image_files,
    offered,
    plan_of,
    refusal,
    run_here,
    surveyed,
    write_files,
)

TABLE = amounts()


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(**columns):
    TABLE.assign(**columns).to_csv("t.csv", index=False)
    return "t.csv"


def labels_as_jobs_read_them(path, **settings):
    config = config_for(path, experiment("compare", methods=["constant"]))
    config["datasets"]["toy"] |= settings
    run_here(config, "compare_runs")
    return np.sort(Index.read(Path("results/indexes/features/toy/raw.json")).read_dataset().label)


def with_thousands(mark, decimal):
    return [
        f"{1000 * value:_.2f}".replace(".", decimal).replace("_", mark) for value in TABLE.label
    ]


def test_a_table_with_decimal_commas_gives_the_same_labels():
    TABLE.to_csv("t.csv", index=False, sep=";", decimal=",")
    np.testing.assert_array_equal(labels_as_jobs_read_them("t.csv"), np.sort(TABLE.label))


@pytest.mark.parametrize(("mark", "decimal"), [(",", "."), (".", ","), (" ", ",")])
def test_thousands_may_be_separated(mark, decimal):
    labels = labels_as_jobs_read_them(saved(label=with_thousands(mark, decimal)))
    np.testing.assert_allclose(labels, np.sort(1000 * TABLE.label))


def test_a_point_beside_decimal_commas_is_not_taken_for_a_decimal_mark():
    prices = (5 * TABLE.label).round().astype(int)
    written = [f"{price:,}".replace(",", ".") for price in prices]
    assert prices.min() < 1000 < prices.max()
    TABLE.assign(label=written).to_csv("t.csv", index=False, sep=";", decimal=",")
    assert "thousands separator" in refusal("t.csv")
    np.testing.assert_array_equal(labels_as_jobs_read_them("t.csv", decimal=","), np.sort(prices))


def test_a_comma_that_could_mean_either_is_asked_about():
    written = [f"{round(10 * value):,}" for value in TABLE.label]
    message = refusal(saved(label=written))
    assert "thousands separator" in message
    labels = labels_as_jobs_read_them("t.csv", decimal=".")
    np.testing.assert_array_equal(labels, np.sort([round(10 * value) for value in TABLE.label]))


def test_floats_in_a_typed_file_keep_all_their_digits():
    table = TABLE.assign(label=1.7e9 + TABLE.label / 7)
    table.to_parquet("t.parquet")
    np.testing.assert_array_equal(labels_as_jobs_read_them("t.parquet"), np.sort(table.label))


def test_ratings_are_classes_and_the_note_offers_regression():
    ratings = np.resize([1, 2, 3, 4, 5], len(TABLE))
    survey = surveyed(saved(label=ratings))
    assert survey.classes == ["1", "2", "3", "4", "5"]
    (setting,) = offered(survey.notes[0], "task")
    np.testing.assert_array_equal(labels_as_jobs_read_them("t.csv", **setting), np.sort(ratings))


def test_two_classes_and_fractions_need_no_note():
    assert surveyed(saved(label=np.resize([0, 1], len(TABLE)))).notes == []
    assert surveyed(saved()).notes == []


def test_changing_the_task_extracts_no_features_again():
    path = saved(label=np.resize([1, 2, 3, 4, 5], len(TABLE)))

    def keys(task):
        config = config_for(path, experiment("compare", methods=["constant"]))
        config["datasets"]["toy"]["task"] = task
        jobs = plan_of(config).jobs
        return {job.spec.KIND: job.planned_key for job in jobs.of(object)}

    as_classes, as_amounts = keys("classification"), keys("regression")
    assert as_classes["features"] == as_amounts["features"]
    assert as_classes["constant_run"] != as_amounts["constant_run"]


def test_folders_that_are_named_by_ages_can_be_regression():
    write_files(Path("faces"), image_files(classes=("20", "35", "70"), each=4))
    assert surveyed("faces").task == "classification"
    survey = surveyed("faces", task="regression")
    assert survey.domains["a"].label_range == pytest.approx([20, 125 / 3, 70])


@pytest.mark.parametrize("stray", ["unknown", "-", "#DIV/0!", "<5", "inf", "-9999"])
def test_a_label_that_is_no_amount_is_named_and_can_be_left_out(stray):
    message = refusal(saved(label=[stray, *TABLE.label[1:]]))
    assert stray in message
    (setting,) = offered(message, "ignore_classes")
    assert sum(domain.size for domain in surveyed("t.csv", **setting).domains.values()) == 269


@pytest.mark.parametrize(
    ("labels", "settings", "cause"),
    [
        ([f"${value}" for value in TABLE.label], {}, "plain number with no unit"),
        (np.resize(["cat", "dog"], 270), {"task": "regression"}, "'cat'"),
        (np.full(270, 3.5), {"task": "regression"}, "every label is 3.5"),
        (TABLE.label * 1e-12, {}, "standard deviation"),
        (TABLE.label * 1e20, {"task": "regression"}, "above the limit"),
    ],
)
def test_unusable_labels_are_refused_with_the_cause(labels, settings, cause):
    assert cause in refusal(saved(label=labels), **settings)


def test_the_label_in_other_units_is_a_leak():
    message = refusal(saved(log_label=np.log(TABLE.label).round(5)))
    assert offered(message, "ignore_columns") == [{"ignore_columns": ["log_label"]}]


def test_a_reversed_copy_of_a_label_with_many_zeros_is_a_leak():
    labels = (TABLE.label - 200).clip(lower=0).round(2)
    assert "'refund' gives the label away" in refusal(saved(label=labels, refund=-2 * labels))


def test_parts_that_sum_to_the_label_are_a_leak():
    first_part = np.random.default_rng(1).uniform(0, 100, len(TABLE)).round(2)
    second_part = (TABLE.label - first_part).round(2)
    first_part[0] = np.nan
    message = refusal(saved(casual=first_part, registered=second_part))
    assert offered(message, "ignore_columns") == [{"ignore_columns": ["casual", "registered"]}]


def test_a_strong_predictor_is_only_warned_of():
    noise = np.random.default_rng(1).normal(0, 5, len(TABLE))
    (warning,) = surveyed(saved(estimate=TABLE.label + noise)).warnings
    assert "'estimate' predicts the label" in warning


def test_a_label_that_is_an_exact_function_of_its_features_is_no_leak():
    assert surveyed(saved(label=2 * TABLE.f0 - 3 * TABLE.f1 + TABLE.f2 / 2)).warnings == []


@pytest.mark.parametrize("name", ["target", "Sale_Price"])
def test_a_column_of_amounts_is_suggested_as_the_label(name):
    table = TABLE.rename(columns={"label": name}).assign(kind=np.resize(["old", "new"], len(TABLE)))
    table.to_csv("t.csv", index=False)
    assert offered(refusal("t.csv"), "columns") == [{"columns": {"label": name}}]


def test_a_row_of_totals_is_not_trained_on():
    table = TABLE.copy()
    table.loc[len(table)] = {**TABLE.sum(numeric_only=True), "domain": "Total"}
    table.to_csv("t.csv", index=False)
    assert offered(refusal("t.csv"), "ignore_domains") == [{"ignore_domains": ["Total"]}]
