"""Review and estimates of accuracy, on domains that a model's comparison never saw (reduced)."""

import io
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import dgflow
from benchmarks.harness import RealData, Rows, make_config, project, snakemake

COLUMNS = (
    "Data",
    "Reviewed (%)",
    "Accuracy of the rest (%)",
    "Target met in",
    "Estimate's stated error",
    "Its real error",
    "Estimate trusted in",
)
TARGET = 0.95
N_FOLDS = 4
CONFIG = make_config("data.parquet", "compare", methods=["linear"], seeds=[0])


class DomainResult(NamedTuple):
    """What happened in one new domain. Accuracies and errors are fractions."""

    share_reviewed: float
    accuracy_of_rest: float
    stated_error: float
    real_error: float
    is_trusted: bool


def run(test_data: RealData) -> Rows:
    """Yield a row for each dataset, with means over all of its domains."""
    for name, table in read_tables(test_data):
        domains = np.unique(table.domain)
        results: list[DomainResult] = []
        for fold in range(N_FOLDS):
            results += try_new_domains(table, domains[fold::N_FOLDS].tolist())

        frame = pd.DataFrame(results)
        accuracies = frame.accuracy_of_rest.dropna()
        yield [
            name,
            f"{100 * frame.share_reviewed.mean():.0f}",
            f"{100 * accuracies.mean():.1f}" if len(accuracies) else "none left",
            f"{sum(accuracies >= TARGET)} of {len(accuracies)}",
            f"{100 * fmean(frame.stated_error):.1f}",
            f"{100 * fmean(frame.real_error):.1f}",
            f"{frame.is_trusted.sum()} of {len(frame)}",
        ]


def read_tables(test_data: RealData) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each dataset's name, and its rows with the columns `domain` and `label`."""
    heart = pd.read_csv(test_data.path("tables/heart.csv"))
    yield "heart", heart.rename(columns={"hospital": "domain", "disease": "label"})

    weather = pd.read_csv(test_data.path("tables/weather.csv.gz"))
    weather = weather.drop(columns="RISK_MM").dropna(subset="RainTomorrow")
    yield "weather", weather.rename(columns={"Location": "domain", "RainTomorrow": "label"})

    files = {
        "PACS": "pacs_resnet18_a1.npz",
        "reviews": "reviews_minilm.npz",
        "activities": "activities.npz",
    }
    for name, file in files.items():
        arrays = np.load(test_data.path(file))
        features = list(arrays["X"].astype(np.float32))
        columns = {"features": features, "domain": arrays["domain"], "label": arrays["label"]}
        yield name, pd.DataFrame(columns)


def try_new_domains(table: pd.DataFrame, new_domains: list[Any]) -> list[DomainResult]:
    """Run a comparison without the new domains, and use its model on each of them."""
    with project(CONFIG) as folder:
        table[~table.domain.isin(new_domains)].to_parquet(folder / "data.parquet", index=False)
        model_path = "results/models/compare/data/raw/linear.npz"
        snakemake(folder, model_path)
        model = dgflow.load(folder / model_path)
    return [try_domain(model, table[table.domain == domain]) for domain in new_domains]


def try_domain(model: Any, rows: pd.DataFrame) -> DomainResult:
    """Review one domain and estimate its accuracy without its labels, and then check both."""
    unlabelled = rows.drop(columns=["domain", "label"])
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        predictions = model.predict_frame(unlabelled, target_accuracy=TARGET)
        estimate = model.evaluate(unlabelled, page=False)
    is_correct = predictions.label == rows.label
    return DomainResult(
        share_reviewed=predictions.review.mean(),
        accuracy_of_rest=is_correct[~predictions.review].mean(),
        stated_error=estimate["estimate_error"],
        real_error=abs(estimate["estimated_accuracy"] - is_correct.mean()),
        is_trusted=estimate["estimate_is_trusted"],
    )
