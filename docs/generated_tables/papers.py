"""The tables of docs/explanation/papers.md, which sets dgflow's results beside the papers'."""

import math
from collections.abc import Sequence

import pandas as pd

from dgflow.studies.complexity import claims as complexity_claims
from dgflow.studies.linear import claims as linear_claims
from dgflow.studies.variance import claims as variance_claims
from generated_tables.markdown import print_table, read_result

DATASET_NAMES = {"rotated_mnist": "RotatedMNIST", "pacs": "PACS"}
CLAIMS = (
    linear_claims.NOVEL_DOMAINS_NEED_SMALLER_C,
    linear_claims.DOMAIN_WISE_PICKS_SMALLER_C,
    linear_claims.DOMAIN_WISE_IS_AS_ACCURATE,
    complexity_claims.COMPLEXITY_EXPLAINS_ACCURACY,
    complexity_claims.NOTHING_BEATS_ERM,
    variance_claims.BEATS_RIVALS,
    variance_claims.DOES_NOT_BEAT_ERM,
    linear_claims.MORE_DOMAINS_ARE_MORE_ACCURATE,
    linear_claims.FEWER_DOMAINS_NEED_SMALLER_C,
    variance_claims.A_PENALTY_BEATS_ERM_ON_NEW_DOMAINS,
    variance_claims.A_PENALTY_BEATS_ERM_IN_DISTRIBUTION,
)
STATEMENTS = {claim.number: f"{claim.number}. {claim.statement}" for claim in CLAIMS}


def verdicts(*runs: str) -> None:
    """Print the effect, interval and verdicts of each claim that these runs test."""
    claims = pd.concat([read_result(f"{run}/claims") for run in runs]).dropna(subset="effect")
    claims = claims.sort_values(["claim", "dataset", "backbone"])
    rows = []
    for claim, is_repeat in zip(claims.itertuples(), claims.claim.duplicated(), strict=True):
        data = DATASET_NAMES.get(claim.dataset, claim.dataset)
        if claim.backbone != "raw":
            data += f", `{claim.backbone}`"
        rows.append(
            [
                "" if is_repeat else STATEMENTS[claim.claim],
                data,
                f"{claim.effect:+z.2f}",
                f"{claim.low:+z.2f} to {claim.high:+z.2f}",
                claim.verdict,
                claim.new_domains_verdict,
            ]
        )
    print_table(["Claim", "Data", "Effect", "Interval", "These domains", "New domains"], rows)


def rotated_mnist_beside_the_paper() -> None:
    """Print the complexity paper's Table 2, and dgflow's."""
    table = read_result("linear/linear_published_rotated_mnist", dtype=str).drop(columns="Backbone")
    header = [f"{column}°" if column.isdigit() else column for column in table.columns]
    print_table(header, table.to_numpy())


def pacs_beside_the_paper() -> None:
    """Print the complexity paper's results on PACS, and dgflow's with other backbones."""
    runs = ("linear", "dinov2_base")
    tables = [read_result(f"{run}/linear_published_pacs", dtype=str) for run in runs]
    # Both tables have the paper's rows.
    table = pd.concat(tables, join="inner").drop_duplicates()
    table = table.sort_values(["Selection", "Source", "Backbone"])
    print_table(table.columns, table.to_numpy())


def domains_or_examples() -> None:
    """Print the points gained by doubling the source domains, and by doubling the examples."""
    rows = []
    for dataset in ("activities", "reviews"):
        samples = read_result(f"domain_counts/linear_samples_{dataset}")
        accuracies = samples.pivot(index="Examples", columns="Source domains", values="Accuracy")
        few_examples, many_examples = accuracies.iloc[0], accuracies.iloc[1]
        for n_domains, n_doubled in ((1, 2), (8, accuracies.columns[4])):
            from_domains = few_examples[n_doubled] - few_examples[n_domains]
            from_examples = many_examples[n_domains] - few_examples[n_domains]
            rows.append([dataset, n_domains, f"{from_domains:+.1f}", f"{from_examples:+.1f}"])
    print_table(["Data", "Source domains", "About twice the domains", "Twice the examples"], rows)


def algorithms_on_pacs() -> None:
    """Print each algorithm's held-out accuracy in the study `complexity`."""
    table = read_result("complexity/complexity_accuracy_pacs")
    print_table(table.Algorithm, [_with_standard_errors(table)])


def penalties_on_frozen_features() -> None:
    """Print each variance penalty's accuracies, beside the average in the paper."""
    table = read_result("variance/variance_accuracy_pacs").set_index(["Method", "Batches"])
    _print_penalties(table.Accuracy, _with_standard_errors(table), paper_column="Average")


def penalties_with_resnet50() -> None:
    """Print each variance penalty's accuracies without art_painting, beside the paper's."""
    table = read_result("resnet50/variance_accuracy_pacs").set_index(["Method", "Batches"])
    _print_penalties(table.Accuracy, table.art_painting, paper_column="art_painting")


def _print_penalties(kinds: pd.Series, accuracies: pd.Series, paper_column: str) -> None:
    """Print a row for each method. `kinds` says if an accuracy is in-distribution or held-out."""
    in_distribution = accuracies[kinds == "in-distribution"]
    held_out = accuracies[kinds == "held-out"]
    published = read_result("variance/variance_published_pacs").query("Source == 'paper'")
    paper = published.set_index(["Method", "Batches"])[paper_column]
    rows = []
    for method in in_distribution.index:
        rows.append([*method, in_distribution[method], paper.get(method, ""), held_out[method]])
    print_table(["Method", "Batches", "In distribution", "In the paper", "Held-out domain"], rows)


def resnet18_fine_tuning() -> None:
    """Print the accuracy on PACS's sketches of heads on frozen features, and of fine-tuning."""
    accuracies = 100 * read_result("finetuning/compare_runs").set_index("method").accuracy
    rows = []
    for method in ("ERM", "ERM+SWAD", "WeightingCorrection"):
        frozen, fine_tuned = accuracies[method], accuracies[f"{method}+finetune"]
        rows.append([method, f"{frozen:.1f}", f"{fine_tuned:.1f}"])
    print_table(["Method", "Frozen", "Fine-tuned"], rows)


def simulation() -> None:
    """Print how the gap, its bound and the gain of weighting correction fall with more domains."""
    paths = read_result("simulation/simulation_paths").query("domain_size == 200")
    at_c_of_one = paths.query("log2_c == 0").assign(gap=paths.gap.abs()).groupby("domains")
    best_points = paths.loc[paths.groupby(["domains", "seed"]).true_risk.idxmin()]
    best_log2_c = best_points.groupby("domains").log2_c.mean()

    methods = read_result("simulation/simulation_methods").query("domain_size == 200")
    means = 100 * methods.groupby(["method", "domains"])[["id_accuracy", "ood_accuracy"]].mean()
    gains = means.loc["WeightingCorrection"] - means.loc["ERM"]
    print_table(
        ["Source domains", *(f"{count:,}" for count in best_log2_c.index)],
        [
            _row("Size of the true gap", at_c_of_one.gap.mean(), decimals=3),
            _row("Theorem 1's bound on it", at_c_of_one.bound.mean(), decimals=2),
            _row("Best log₂ C (the grid ends at 10)", best_log2_c, decimals=1),
            _row("Weighting correction minus ERM, in distribution", gains.id_accuracy, decimals=2),
            _row("Weighting correction minus ERM, on new domains", gains.ood_accuracy, decimals=2),
        ],
    )


def seeds_for_the_default_run() -> None:
    """Print the noise in the pilot of the default run, and the seeds that each claim would need."""
    rows = []
    for claim in read_result("power/claims").itertuples():
        is_possible = math.isfinite(claim.seeds_for_margin)
        rows.append(
            [
                STATEMENTS[claim.claim],
                f"`{claim.experiment}`",
                f"{claim.seed_deviation:.2f}",
                f"{claim.example_error:.2f}" if claim.example_error else "",
                f"{claim.seeds_for_margin:.0f}" if is_possible else "no number is enough",
            ]
        )
    print_table(["Claim", "Study", "S.d. between seeds", "Error from examples", "Seeds"], rows)


def _row(title: str, values: Sequence[float], decimals: int) -> list[str]:
    return [title, *(f"{value:.{decimals}f}" for value in values)]


def _with_standard_errors(table: pd.DataFrame) -> pd.Series:
    return table["Average"].astype(str) + " ± " + table["Average ±"].astype(str)
