"""The study `linear` on a numeric label, in one project that also has a dataset with classes."""

import contextlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error

import dgflow
from dgflow.data.splits import Partitioning
from dgflow.jobs.index import Index
from dgflow.models.record import SavedModel
from helpers import amounts, blobs, config_for, experiment, listing, run_here

GRID = [-4, 0, 4, 8]
TABLE = amounts(sizes=(60, 90, 120, 80), width=20, domains=list("abcd"))
FEATURES = [f"f{index}" for index in range(20)]
MODEL = "results/models/linear/prices/raw.npz"


@pytest.fixture(scope="module", autouse=True)
def finished_project(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("linear_regression")):
        np.savez("toy.npz", **blobs())
        TABLE.to_csv("prices.csv", index=False)
        study = experiment("linear", datasets=["toy", "prices"], domain_counts=[1, 2])
        config = config_for("toy.npz", study, seeds=[0, 1])
        config["datasets"]["prices"] = {"path": "prices.csv"}
        run_here(config)
        yield


def of_prices(name):
    return listing(name).query("dataset == 'prices'")


def errors(x, y, train, test):
    models = (Ridge(alpha=len(train) / 2.0**power).fit(x[train], y[train]) for power in GRID)
    return [mean_absolute_error(y[test], model.predict(x[test])) for model in models]


def test_curves_and_choices_match_scikit_learn_on_the_same_split():
    (index,) = Path("results/indexes").glob("features/prices/raw.json")
    dataset = Index.read(index).read_dataset()
    x = dataset.read_features().astype(np.float64)
    y = dataset.label
    is_target = dataset.domain == 0
    partition = dataset.partition(0, Partitioning())
    train = np.flatnonzero(partition.train & ~is_target)
    by_source = []
    for source in (1, 2, 3):
        is_left_out = dataset.domain[train] == source
        by_source.append(errors(x, y, train[~is_left_out], train[is_left_out]))
    left_out = np.mean(by_source, axis=0)
    whole = errors(x, y, train, is_target)

    curves = of_prices("linear_paths").query("held_out == 'a' and seed == 0")
    assert curves.domain_wise_mae.tolist() == pytest.approx(left_out)
    assert curves.novel_mae.tolist() == pytest.approx(
        errors(x, y, train, is_target & partition.test)
    )
    runs = of_prices("linear_runs").query("held_out == 'a' and seed == 0").set_index("selection")
    assert runs.log2_c.domain_wise == GRID[left_out.argmin()]
    assert runs.mae.domain_wise == pytest.approx(whole[left_out.argmin()])
    assert runs.mae.oracle == pytest.approx(min(whole))
    assert not runs["flags"].fillna("").str.contains("no_better").any()


def test_errors_and_accuracies_never_share_a_column():
    runs = listing("linear_runs")
    assert runs.mae.notna().equals(runs.dataset == "prices")
    assert runs.accuracy.notna().equals(runs.dataset == "toy")
    assert of_prices("linear_paths").novel.isna().all()

    table = listing("linear_selection").set_index("Dataset")
    mean_error = runs.query("selection == 'domain_wise'").mae.mean()
    assert table["Domain-wise MAE"].dropna().to_dict() == {
        "prices": pytest.approx(mean_error, abs=0.05)
    }
    assert table["Domain-wise acc."].dropna().index.tolist() == ["toy"]
    summary = " ".join(Path("results/summary.txt").read_text().split())
    assert f"MAE was {table['Domain-wise MAE'].prices} with domain-wise" in summary
    assert f"accuracy was {table['Domain-wise acc.'].toy}% with domain-wise" in summary
    assert not Path("results/tables/linear_bound_prices.csv").exists()


def test_the_worst_domain_has_the_largest_error():
    row = listing("linear_by_domain_prices").query("Score == 'MAE'").iloc[0]
    assert row.Worst == row[list("abcd")].max()


def test_claims_count_error_saved_as_a_percentage_of_the_constants():
    claims = of_prices("claims").set_index("claim")
    constant_error = (TABLE.label - TABLE.label.median()).abs().mean()
    means = of_prices("linear_runs").groupby("selection").mae.mean()
    saved = means.instance_wise - means.domain_wise
    assert claims.effect[3] == pytest.approx(100 * saved / constant_error)
    assert claims.unit[3] == "points of MAE saved"

    samples = listing("linear_samples_prices").query("Examples == Examples.max()")
    one_domain, two_domains = samples.sort_values("Source domains").MAE
    assert claims.effect[8] == pytest.approx(
        100 * (one_domain - two_domains) / constant_error, abs=0.25
    )

    curves = of_prices("linear_paths").set_index("log2_c").groupby(["seed", "held_out"])
    gaps = curves.novel_mae.idxmin() - curves.seen_mae.idxmin()
    assert claims.effect[1] == pytest.approx(gaps.mean())


def test_the_exported_model_is_ridge_with_an_interval_from_left_out_domains():
    saved = SavedModel.read(Path(MODEL))

    def fit(rows):
        return Ridge(alpha=len(rows) / 2.0**saved.log2_c).fit(rows[FEATURES], rows.label)

    predicted = dgflow.load(MODEL).predict(TABLE[FEATURES])
    np.testing.assert_allclose(predicted, fit(TABLE).predict(TABLE[FEATURES]), rtol=1e-5)

    covered = []
    for domain, rows in TABLE.groupby("domain"):
        residuals = fit(TABLE[TABLE.domain != domain]).predict(rows[FEATURES]) - rows.label
        covered.append((residuals.abs() <= saved.interval.half_width).mean())
    assert np.mean(covered) == pytest.approx(0.9, abs=0.01)
    assert saved.interval.domains == list("abcd")
    assert saved.expectation.metric == "mae"


def test_exported_predictions_have_the_listed_errors():
    predictions = pd.read_parquet("results/predictions/linear/prices/raw.parquet")
    keys = ["held_out", "seed", "selection"]
    predictions["error"] = (predictions.predicted - predictions.label).abs()
    listed = of_prices("linear_runs").groupby(keys).mae.mean()
    np.testing.assert_allclose(predictions.groupby(keys).error.mean(), listed)
