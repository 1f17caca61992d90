"""The manual's results are those of the files in reproduction/.

Each function below gives the passages of one section, which may hold no other decimal number.
"""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dgflow.pipeline.config import experiments_of, load_config
from helpers import ROOT

KEPT = ROOT / "reproduction"
NAMES = {"rotated_mnist": "RotatedMNIST", "pacs": "PACS"}
SECTIONS = {}


def section(page, title):
    return lambda passages: SECTIONS.setdefault((page, title), passages)


def kept(name, **options):
    return pd.read_csv(KEPT / f"{name}.csv", **options)


def rows(*each):
    lines = ("| " + " | ".join(map(str, cells)) + " |" for cells in each)
    return re.sub(r"-(?=\d)", "−", "\n".join(lines))


def data_of(row):
    return NAMES.get(row.dataset, row.dataset) + f", `{row.backbone}`" * (row.backbone != "raw")


def verdicts(run):
    claims = kept(f"{run}/claims").dropna(subset="effect").sort_values("claim", kind="stable")
    for row, is_repeat in zip(claims.itertuples(), claims.claim.duplicated(), strict=True):
        claim = "" if is_repeat else f"{row.claim}. {row.statement}"
        effect, interval = f"{row.effect:+z.2f}", f"{row.low:+z.2f} to {row.high:+z.2f}"
        yield claim, data_of(row), effect, interval, row.verdict, row.new_domains_verdict


def beside_the_paper(dataset, **options):
    return kept(f"linear/linear_published_{dataset}", **options).drop(
        columns="Notes", errors="ignore"
    )


def distance_from_the_paper():
    table = beside_the_paper("rotated_mnist").set_index(["Source", "Selection"]).filter(regex=r"\d")
    return (table.loc["dgflow"] - table.loc["paper"]).abs().max(axis=None)


@section("docs/reproducing.md", "Linear models")
def linear_models():
    yield rows(*verdicts("linear"))
    yield rows(*beside_the_paper("rotated_mnist", dtype=str).drop(columns="Backbone").to_numpy())
    yield rows(*beside_the_paper("pacs", dtype=str).to_numpy())
    yield f"within {distance_from_the_paper():.1f} points"
    runs = kept("linear/linear_runs").query("backbone == 'raw' and selection == 'instance_wise'")
    yield f"in {sum(runs.log2_c == 10)} of its {len(runs)} runs"


@section("docs/reproducing.md", "More domains")
def more_domains():
    yield rows(*verdicts("domain_counts"))
    for dataset in ("activities", "reviews"):
        table = kept(f"domain_counts/linear_samples_{dataset}")
        few, many = table.pivot(index="Examples", columns="Source domains").Accuracy.to_numpy()
        gains = few[1] - few[0], many[0] - few[0], few[4] - few[3], many[3] - few[3]
        yield rows([dataset, *(f"{gain:+.1f}" for gain in gains)])


@section("docs/reproducing.md", "Complexity of networks")
def complexity_of_networks():
    yield rows(*verdicts("complexity"))
    table = kept("complexity/complexity_accuracy_pacs")
    yield rows(table.Algorithm)
    yield rows(table.Average.astype(str) + " ± " + table["Average ±"].astype(str))
    runs = kept("complexity/complexity_runs").eval("accuracy = 100 * accuracy")
    curve = runs.query("kind == 'checkpoint'").groupby("step").accuracy.mean()
    yield f"from {curve.iloc[0]:.1f} to {curve.max():.1f} at step {curve.idxmax():,}"
    yield f"to {curve.iloc[-1]:.1f} by step {curve.index[-1]:,}"
    yield f"spans about {np.ptp(curve):.0f} points"
    trials = runs.query("kind == 'selected'").groupby(["trial", "algorithm"])
    accuracy, complexity = trials.accuracy.mean()[0], trials.complexity.mean()[0]
    (level,) = set(complexity[["Mixup", "VREx"]].round())
    yield f"a complexity of about {level:.0f},"
    yield f"Mixup's defaults score {accuracy.Mixup:.1f} and V-REx's {accuracy.VREx:.1f}"
    assert kept("complexity/complexity_selected")["flags"].isna().all()
    yield f"holds {trials['flags'].count()[1, 'MMD']} failed runs"


def variance_table():
    table = kept("variance/variance_accuracy_pacs").set_index(["Accuracy", "Method", "Batches"])
    return table.loc["in-distribution"], table.loc["held-out"]


def spread_of_the_penalties():
    return np.ptp(variance_table()[0].Average)


@section("docs/reproducing.md", "Variance penalties")
def variance_penalties():
    yield rows(*verdicts("variance"))
    paper = kept("variance/variance_published_pacs").query("Source == 'paper'")
    paper, tables = paper.set_index(["Method", "Batches"]).Average, variance_table()
    for row in tables[0].index:
        ours = (f"{each.Average[row]} ± {each['Average ±'][row]}" for each in tables)
        yield rows([f"`{row[0]}`", row[1], *ours, paper.get(row, "")])
    yield f"within {spread_of_the_penalties():.1f} points"
    rival, best = paper.nlargest(2).sort_values()
    yield f"best rival is {best - rival:.1f} points"
    flagged = kept("variance/flagged_runs")
    assert set(flagged["Rule or algorithm"]) == {"VREx"}
    assert kept("variance/variance_runs")["flags"].isna().all()
    yield f"{flagged.Flagged.sum()} of V-REx's {flagged['Out of'].max()} trials"


@section("docs/reproducing.md", "Fine-tuning")
def fine_tuning():
    runs = kept("finetuning/compare_runs").set_index("method")
    for name in ("linear", "ERM", "ERM+SWAD", "WeightingCorrection"):
        both = runs.reindex([name, f"{name}+finetune"])[["validation", "accuracy"]]
        yield rows(
            [f"`{name}`", *(f"{100 * x:.1f}" if x > 0 else "" for x in both.to_numpy().flat)]
        )


@section("docs/reproducing.md", "Simulation")
def simulation():
    paths, methods = (
        kept(f"simulation/simulation_{name}").query("domain_size == 200")
        for name in ("paths", "methods")
    )
    at_one = paths.query("log2_c == 0").assign(gap=paths.gap.abs()).groupby("domains")
    best = paths.loc[paths.groupby(["domains", "seed"]).true_risk.idxmin()].groupby("domains")
    means = 100 * methods.groupby(["method", "domains"])[["id_accuracy", "ood_accuracy"]].mean()
    gains = means.loc["WeightingCorrection"] - means.loc["ERM"]
    lines = {
        "size of the true gap": (at_one.gap.mean(), ".3f"),
        "Theorem 1's bound": (at_one.bound.mean(), ".2f"),
        "best log₂ C (the grid ends at 10)": (best.log2_c.mean(), ".1f"),
        "weighting correction over ERM, in distribution": (gains.id_accuracy, ".2f"),
        "the same on new domains": (gains.ood_accuracy, ".2f"),
    }
    yield rows(*([name, *(format(x, form) for x in own)] for name, (own, form) in lines.items()))


def points(low, high):
    return f"{100 * low:+z.1f} to {100 * high:+z.1f}"


def difference(row):
    if row.method == row.baseline:
        return "baseline"
    return f"{100 * row.difference:+z.1f} ({points(row.low, row.high)})"


def every_algorithm():
    for row in kept("algorithms/leaderboard").itertuples():
        yield row.method, f"{100 * row.score:.1f}", difference(row), row.failed_runs or ""


@section("docs/compare.md", "On real data")
def comparisons():
    for _, board in kept("compare/leaderboard").query("experiment == 'compare'").groupby("dataset"):
        scores = 100 * board.set_index("method").score[["ERM", "CORAL", "linear"]]
        (chosen,) = board[board.recommended].itertuples()
        on_new = points(chosen.new_domains_low, chosen.new_domains_high)
        yield f"{rows([*scores.round(1), difference(chosen), on_new])} {chosen.method}"
    yield rows(*every_algorithm())
    board = kept("algorithms/leaderboard").set_index("method")
    yield f"the least p is {board.p_value.min():.2f}, for {board.p_value.idxmin()}"
    assert not any(board.new_domains_low > 0) and not any(board.new_domains_high < 0)
    yield f"{board.recommended.idxmax()} is recommended"
    again = kept("algorithms/leaderboard_other_kernels").set_index("method")
    moved = 100 * (again.score - board.score).abs()
    yield f"moved by {moved.min():.1f} to {moved.max():.1f} points"


def beside_the_peers():
    """Each dataset's mean accuracies in percent, with dgflow's lead over the better peer."""
    scores = kept("peers/scores")
    table = 100 * scores.pivot_table("accuracy", index="dataset", columns="model", sort=False)
    recommended = scores[scores.recommended.eq(True)].groupby("dataset")
    table["recommended"] = recommended.model.first()
    table["dgflow"] = 100 * recommended.accuracy.mean()
    table["expected"] = 100 * recommended.expected_score.first()
    table["peer"] = table[["AutoGluon", "CatBoost"]].max(axis=1)
    return table.assign(lead=table.dgflow - table.peer)


@section("docs/compare.md", "Against AutoGluon and CatBoost")
def peers():
    table = beside_the_peers()
    for row in table.itertuples():
        accuracies = (f"{value:.1f}" for value in (row.AutoGluon, row.CatBoost, row.dgflow))
        yield rows([*accuracies, f"{row.lead:+.1f}", f"`{row.recommended}`", f"{row.expected:.1f}"])
    yield f"by {table.lead.mean():.1f} points on average"
    yield f"lead is {(table.expected - table.peer).mean():.1f} points"
    yield "AutoGluon 1.6.3"
    yield "CatBoost 1.2.10"
    yield "==1.6.3' pyarrow torch 'fastai<2.9'"


@section("docs/regression.md", "On real tables")
def regression_on_real_tables():
    board = kept("regression/leaderboard")
    scores = kept("peers/regression_scores")
    for dataset, form in {"bike": ".1f", "ames": ",.0f", "parkinsons": ".2f"}.items():
        own = board[board.dataset == dataset].set_index("method")
        methods = ["constant", "linear", "boosting", "forest", "ERM", "ensemble"]
        yield rows(format(score, form) for score in own.score[methods])

        recommended = own.recommended.idxmax()
        means = scores[scores.dataset == dataset].groupby("model").mae.mean()
        assert means[recommended] == pytest.approx(own.score[recommended], rel=1e-4)
        errors = [format(means[model], form) for model in ("AutoGluon", "CatBoost", recommended)]
        coverage = kept(f"regression/model_errors_{dataset}", index_col="Domain")["Coverage (%)"]
        yield rows([dataset, *errors, f"`{recommended}`", coverage["Average"], coverage.min()])


@section("docs/text.md", "On real text")
def on_real_text():
    def percentages(table):
        return (f"{100 * score:.1f}" for score in table.score)

    def linear_on(table, backbone):
        scores = table[(table.method == "linear") & (table.backbone == backbone)]
        return [f"`linear` on `{backbone}`", *percentages(scores)]

    board = kept("text/leaderboard")
    recommended = board.query("recommended")
    baseline = kept("text/baseline").groupby("dataset").agg(score=("accuracy", "mean"))
    assert (recommended.score.to_numpy() > baseline.score.to_numpy()).all()
    yield rows(
        ["dgflow's recommended model", *percentages(recommended)],
        linear_on(board, "e5_small"),
        ["`ensemble`", *percentages(board.query("method == 'ensemble'"))],
        linear_on(board, "tfidf"),
        ["scikit-learn's tf-idf and logistic regression", *percentages(baseline)],
    )
    board = kept("text_backbones/leaderboard")
    yield rows(
        *(linear_on(board, name) for name in ("e5_small", "e5_small+minilm", "minilm", "tfidf")),
        ["`ensemble` of those four", *percentages(board.query("method == 'ensemble'"))],
        ["`ERM` on `e5_small`", *percentages(board.query("method == 'ERM'"))],
    )


@section("docs/compare.md", "Tuning and averaging")
def tuning_and_averaging():
    runs = kept("tuning/compare_runs").query("method != 'constant'")
    for run in runs.drop_duplicates(["method", "accuracy"]).itertuples():
        step = "" if np.isnan(run.step) else f"{run.step:.0f}"
        yield rows([step, f"{100 * run.validation:.1f}", f"{100 * run.accuracy:.1f}"])
    board = kept("averaging/leaderboard").set_index("method")
    averaged = board.loc["ERM+DiWA"]
    yield f"scores {100 * averaged.score:.1f} and ERM {100 * board.score.ERM:.1f}"
    yield points(averaged.low, averaged.high).replace("-", "−")


@section("docs/tables.md", "On real tables")
def real_tables():
    methods = ["constant", "linear", "boosting", "forest", "ERM", "ensemble"]
    for scores in beside_the_peers().loc[["heart", "weather", "diabetes"], methods].to_numpy():
        yield rows(["" if np.isnan(score) else f"{score:.1f}" for score in scores])
    # These are published, or come from a run that was not kept.
    yield "61.8 for CatBoost and 61.2 for an MLP"
    yield "`linear` falls to 57.3"
    yield "loses 3.4 points"


@section("README.md", "How good the model is")
def default_model():
    summary = (KEPT / "tutorial/summary.txt").read_text()
    yield re.search(r"\* +(\d+\.\d)", summary)[1] + "%"
    yield re.search(r"Expect about (\S+)", summary)[1]
    leads = beside_the_peers().lead
    yield f"by {leads.mean():.1f} points on average"
    yield f"by {-leads.min():.1f} points"


@section("docs/models.md", "Probabilities")
def calibration():
    for dataset in ("PACS", "reviews", "activities"):
        table = kept(f"compare/model_probabilities_{dataset}", dtype=str)
        linear, erm = np.split((table["Log loss"] + ", " + table.ECE).to_numpy(), 2)
        yield rows([dataset, "linear", *linear], ["", "ERM", *erm])


@section("docs/tutorial.md", "2. Compare methods")
def tutorial():
    yield (KEPT / "tutorial/summary.txt").read_text().strip()


@section("README.md", "The papers' results")
def headlines():
    ours, theirs = beside_the_paper("rotated_mnist").query("Selection == 'domain-wise'").Average
    yield f"{ours}% against the paper's {theirs}%"
    yield f"within {distance_from_the_paper():.1f} points"
    gains = kept("domain_counts/claims").query("claim == 8").set_index("dataset").effect
    yield f"by {gains.reviews:.1f} points on reviews and {gains.activities:.1f} on phone sensors"
    lead = kept("complexity/claims").set_index("claim").effect[5]
    best = kept("complexity/complexity_accuracy_pacs").set_index("Algorithm").Average.idxmax()
    yield f"{best} leads by {lead:.1f} points"
    yield f"within {spread_of_the_penalties():.1f} points of each other"
    accuracy = 100 * kept("finetuning/compare_runs").set_index("method").accuracy
    yield f"from {accuracy.linear:.1f}% to {accuracy['ERM+finetune']:.1f}%"


@section("docs/new-domain.md", "How often it warns")
def warnings_of_shift():
    table = kept("shift/warnings")
    is_unknown_class = table.Input.str.startswith("an unknown class")
    table.loc[is_unknown_class, "Input"] = "an unknown class of " + table.Data
    for name, part in table.groupby("Input", sort=False):
        cells = []
        for column in ("Single rows warned of", "Batches of 20", "Whole batches"):
            warned, given = part[column].str.split(" of ", expand=True).astype(int).sum()
            cells.append(f"{warned / given:.1%} of {given:,}")
        marked = part["Examples marked"].str.rstrip("%").astype(float)
        yield rows([name, *cells, f"{marked.min():.1f} to {marked.max():.1f}%"])


@section("docs/new-domain.md", "How well review and the estimate hold")
def review_and_estimates():
    yield rows(*kept("review/new_domains", dtype=str).to_numpy())


@pytest.mark.parametrize(("page", "title"), SECTIONS)
def test_a_sections_numbers_are_the_kept_ones(page, title):
    def plain(text):
        return " ".join(text.split())

    text = plain((ROOT / page).read_text().split(f"\n## {title}\n")[1].split("\n## ")[0])
    for passage in map(plain, SECTIONS[page, title]()):
        assert passage in text
        text = text.replace(passage, "")
    assert re.findall(r"\d+\.\d+", text) == []


@pytest.mark.parametrize("config", sorted(KEPT.glob("*/config.yaml")), ids=lambda c: c.parent.name)
def test_a_kept_config_loads_and_has_the_seeds_of_its_runs(config, monkeypatch):
    monkeypatch.chdir(config.parent)
    seeds = {seed for each in experiments_of(load_config()).values() for seed in each.seeds}
    assert seeds
    for table in map(pd.read_csv, config.parent.glob("*.csv")):
        assert "seed" not in table or set(table.seed) == seeds


def test_the_kept_intervals_follow_from_the_kept_runs():
    runs = kept("linear/linear_runs")
    for claim in kept("linear/claims").query("claim in (2, 3)").itertuples():
        own = runs[(runs.dataset == claim.dataset) & (runs.backbone == claim.backbone)]
        values = own.log2_c if claim.claim == 2 else 100 * own.accuracy
        by_seed = values.groupby([own.selection, own.seed]).mean()
        # Three claims share the error rate. Seeds that agree closely are given a wider interval.
        low, high = stats.ttest_rel(by_seed.domain_wise, by_seed.instance_wise).confidence_interval(
            1 - 0.05 / 3
        )
        assert claim.effect == pytest.approx(np.mean([low, high]))
        assert claim.high == pytest.approx(high) or high < claim.high < high + 0.05


def test_the_kept_lead_over_erm_follows_from_the_kept_runs():
    runs = kept("complexity/complexity_selected")
    by_seed = 100 * runs.groupby(["algorithm", "seed"]).ood_accuracy.mean()
    # Two claims share the error rate, and then seven algorithms.
    interval = stats.ttest_rel(by_seed.SD, by_seed.ERM).confidence_interval(1 - 0.05 / 2 / 7)
    claim = kept("complexity/claims").set_index("claim").loc[5]
    assert (claim.low, claim.high) == pytest.approx(tuple(interval))
