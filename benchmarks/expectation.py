"""How exported models do on domains that their comparison never saw, in a reduced run."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import dgflow
from benchmarks.harness import RealData, Rows, make_config, project, snakemake
from dgflow.evaluation.calibration import calibration_error, reliability_bins
from dgflow.evaluation.metrics import log_loss

COLUMNS = ("Data", "Model", "Domains in the range", "Its mean width", "Log loss", "ECE")
FILES = ("reviews_minilm.npz", "activities.npz", "pacs_resnet18_a1.npz")
METHODS = ("linear", "ERM")
N_FOLDS = 4
CONFIG = make_config("data.npz", "compare", methods=METHODS, seeds=[0, 1], trials=1)


class DomainScore(NamedTuple):
    """How a model did on one new domain. The range is the accuracy that the model promised."""

    is_in_range: bool
    range_width: float
    log_loss: float
    calibration_error: float


def run(test_data: RealData) -> Rows:
    """Yield one row for each dataset and method, averaged over all of the dataset's domains."""
    for file in FILES:
        arrays = dict(np.load(test_data.path(file)))
        scores: dict[str, list[DomainScore]] = {method: [] for method in METHODS}
        for fold in range(N_FOLDS):
            new_domains = np.unique(arrays["domain"])[fold::N_FOLDS]
            for method, score in score_fold(arrays, new_domains):
                scores[method].append(score)

        for method, domain_scores in scores.items():
            n_in_range = sum(score.is_in_range for score in domain_scores)
            mean = DomainScore(*np.mean(domain_scores, axis=0))
            yield [
                file,
                method,
                f"{n_in_range} of {len(domain_scores)}",
                f"{mean.range_width:.0f}",
                f"{mean.log_loss:.3f}",
                f"{mean.calibration_error:.3f}",
            ]


def score_fold(
    arrays: dict[str, NDArray[Any]], new_domains: NDArray[Any]
) -> Iterator[tuple[str, DomainScore]]:
    """Run a comparison without the new domains, and score each method's model on each of them."""
    is_source = ~np.isin(arrays["domain"], new_domains)
    source_arrays: dict[str, Any] = {name: array[is_source] for name, array in arrays.items()}
    with project(CONFIG) as folder:
        np.savez(folder / "data.npz", **source_arrays)
        snakemake(folder, "candidates")
        for method in METHODS:
            model = dgflow.load(folder / f"results/models/compare/data/raw/{method}.npz")
            for domain in new_domains:
                rows = arrays["domain"] == domain
                yield method, score_domain(model, arrays["X"][rows], arrays["label"][rows])


def score_domain(model: Any, x: NDArray[Any], labels: NDArray[Any]) -> DomainScore:
    """Score a model on the examples of one domain."""
    probabilities = model.predict_proba(x)
    is_class = labels[:, None] == model.classes_
    y_true = is_class.argmax(axis=1)
    accuracy = np.mean(probabilities.argmax(axis=1) == y_true)
    low = model.header_["expectation"]["low"]
    high = model.header_["expectation"]["high"]
    return DomainScore(
        is_in_range=bool(low <= accuracy <= high),
        range_width=100 * (high - low),
        log_loss=log_loss(y_true, probabilities),
        calibration_error=calibration_error(reliability_bins(probabilities, y_true)),
    )
