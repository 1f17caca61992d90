"""Our in-distribution results beside the variance paper's."""

from dgflow.report.neural_results import selections
from dgflow.report.published import VARIANCE, in_order
from dgflow.report.results import Results
from dgflow.report.summaries import by_domain, held_out_domains
from dgflow.report.table import Entry, Number, Table

STUDIES = ("variance",)
PER_DATASET = True
NEEDS = "published results"

THEIRS = "resnet50, fine-tuned"


def build(results: Results) -> Table:
    dataset, domains = results.cells[0].dataset, held_out_domains(results.cells)
    published = {row[1:]: scores for row, scores in VARIANCE.items() if row[0] == dataset}
    rows: list[list[Entry]] = []
    for cell in results.cells:
        runs = selections(cell, ["training_domain"])
        for method, batches in published:
            chosen = runs[(runs.algorithm == method) & (runs.batches == batches)]
            if len(chosen):
                scores = by_domain(chosen, "id_accuracy", cell, domains, spread=None)[:-1]
                rows.append(["dgflow", cell.setting, method, batches, *scores])
    for (method, batches), (accuracies, average) in published.items():
        scores = [*map(Number, in_order(dataset, accuracies, domains)), Number(average)]
        rows.append(["paper", THEIRS, method, batches, *scores])
    return Table(
        f"Variance penalties on {dataset}, beside the paper",
        "In-distribution accuracy (%). The paper fine-tunes ResNet-50 for 5,001 steps, with 20 "
        "trials and 3 seeds; rows with another backbone or budget are not like for like.",
        ["Source", "Backbone", "Method", "Batches", *domains, "Average"],
        rows,
        heading_columns=2,
    )
