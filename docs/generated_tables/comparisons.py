"""Prints the tables of explanation/results.md that compare methods."""

import textwrap

import pandas as pd

from generated_tables.markdown import print_table, print_text, read_result

LINE_WIDTH = 100
PEERS = ["AutoGluon", "CatBoost"]
TUNED_WEIGHTS_BY_EXPERIMENT = {"attention": "`attention`", "lora": "`lora`", "whole": "`all`"}


def against_peers() -> None:
    """Print the accuracy of the recommended candidate beside those of AutoGluon and CatBoost."""
    scores = read_result("peers/scores").replace({"dataset": {"pacs_features": "PACS"}})
    table = scores.pivot_table("accuracy", index="dataset", columns="model", sort=False)[PEERS]
    recommended = scores[scores.recommended.eq(True)].groupby("dataset")
    best_peer = table.max(axis=1)
    table["dgflow"] = recommended.accuracy.mean()
    table["lead"] = table.dgflow - best_peer
    table["method"] = recommended.model.first()
    table["expected"] = recommended.expected_score.first()

    rows = []
    for dataset, row in table.iterrows():
        accuracies = [_percent(row[model]) for model in [*PEERS, "dgflow"]]
        lead = _points(row.lead)
        rows.append([dataset, *accuracies, lead, f"`{row.method}`", _percent(row.expected)])
    print_table(["Data", *PEERS, "dgflow", "Lead", "Recommended", "Expected score"], rows)

    expected_lead = (table.expected - best_peer).mean()
    _print_paragraph(
        f"The mean lead is {_percent(table.lead.mean())} points, or {_percent(expected_lead)} by "
        "the expected score."
    )


def linear_against_networks() -> None:
    """Print the scores of ERM, CORAL and the linear model on three sets of features."""
    leaderboard = read_result("compare/leaderboard").query("experiment == 'compare'")
    methods = ["ERM", "CORAL", "linear"]
    rows = []
    for dataset in ["PACS", "reviews", "activities"]:
        candidates = leaderboard[leaderboard.dataset == dataset].set_index("method")
        linear = candidates.loc["linear"]
        rows.append(
            [
                dataset,
                *map(_percent, candidates.score[methods]),
                _points(linear.difference),
                _interval(linear.low, linear.high),
                _interval(linear.new_domains_low, linear.new_domains_high),
            ]
        )
    header = ["Data", "`ERM`", "`CORAL`", "`linear`", "Difference"]
    print_table([*header, "On these domains", "On new domains"], rows)


def every_algorithm() -> None:
    """Print each algorithm's difference from ERM on PACS, and how sure the differences are."""
    leaderboard = read_result("algorithms/leaderboard").set_index("method")
    rows = []
    for method, row in leaderboard.iterrows():
        if method == row.baseline:
            comparison = ["", "baseline"]
        else:
            comparison = [_points(row.difference), _interval(row.low, row.high)]
        rows.append([method, _percent(row.score), *comparison, row.failed_runs or ""])
    header = ["Method", "Accuracy (%)", "Difference from ERM", "Uncorrected 95% interval"]
    print_table([*header, f"Failed runs, of {leaderboard.runs.max()}"], rows)

    p_values = leaderboard.p_value.dropna()
    excludes_zero = (leaderboard.new_domains_low > 0) | (leaderboard.new_domains_high < 0)
    _print_paragraph(
        f"After Holm's correction, the smallest p-value is {p_values.min():.2f}, for "
        f"{p_values.idxmin()}. Of the {len(p_values)} intervals on new domains, "
        f"{excludes_zero.sum() or 'none'} excluded zero."
    )

    repeat = read_result("algorithms/leaderboard_other_kernels").set_index("method")
    changes = (repeat.score - leaderboard.score).abs().dropna()
    _print_paragraph(
        "Expect other digits on another CPU, since training magnifies rounding. With other CPU "
        f"kernels and nothing else changed, {len(changes)} of these methods were run again, and "
        f"moved by {_percent(changes.min())} to {_percent(changes.max())} points."
    )


def fine_tuning() -> None:
    """Print the accuracy of DINOv2 when it is frozen, and with each way of fine-tuning it."""
    runs = read_result("tuning/compare_runs").query("method != 'constant'")
    rows = []
    # Every experiment repeats the same linear model.
    for _, run in runs.drop_duplicates(["method", "accuracy"]).iterrows():
        is_frozen = pd.isna(run.step)
        tuned_weights = "frozen" if is_frozen else TUNED_WEIGHTS_BY_EXPERIMENT[run.experiment]
        step = "" if is_frozen else f"{run.step:.0f}"
        accuracies = [_percent(run.validation), _percent(run.accuracy)]
        rows.append([f"`{run.method}`", tuned_weights, step, *accuracies])
    print_table(["Method", "`tune`", "Selected step", "Validation (%)", "Sketch (%)"], rows)


def averaging() -> None:
    """Print how much averaging the trials of a search changed ERM's accuracy."""
    leaderboard = read_result("averaging/leaderboard").set_index("method")
    averaged = leaderboard.loc["ERM+DiWA"]
    _print_paragraph(
        f"On PACS, `ERM+DiWA` scored {_percent(averaged.score)}% and `ERM` "
        f"{_percent(leaderboard.score['ERM'])}%. The 95% interval of the difference is "
        f"{_interval(averaged.low, averaged.high)} points."
    )


def _percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


def _points(difference: float) -> str:
    return f"{100 * difference:+z.1f}"


def _interval(low: float, high: float) -> str:
    return f"{_points(low)} to {_points(high)}"


def _print_paragraph(text: str) -> None:
    print_text(textwrap.fill(text, LINE_WIDTH))
