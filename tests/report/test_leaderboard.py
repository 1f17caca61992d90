"""The answer, against values worked out from the exported predictions. All data are synthetic."""

import re
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel
from sklearn.metrics import balanced_accuracy_score, f1_score, roc_auc_score

from dgflow.evaluation.jackknife import Jackknife
from dgflow.pipeline.plan import inspect_results
from dgflow.pipeline.presentation import plan_partial
from dgflow.studies.compare.answer import recommendation
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.results import CompareResults
from helpers import blobs, config_for, experiment, listing, plan_of, run_here, run_job

pytestmark = pytest.mark.xdist_group("leaderboard")
TWIN = (
    "def loss(network, batch, hp, state):\n    return batch.mean(batch.losses(network(batch.x)))\n"
)
QUICK = {"trials": 1, "search": {"lr": 0.05}, "steps": 40, "checkpoint_interval": 20}


def compare(methods, seeds=(0, 1, 2), **settings):
    study = experiment("compare", methods=methods, log2_c=[0, 4, 8], **QUICK | settings)
    return config_for(
        "toy.npz", study, seeds=list(seeds), algorithms={"_mine": {"path": "twin.py"}}
    )


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Classes in opposite corners, which no line divides; the domain c lacks the class 2."""
    with chdir(folder := tmp_path_factory.mktemp("leaderboard")):
        rng, domain = np.random.default_rng(0), np.repeat(list("abc"), 120)
        corners = rng.choice([-1.0, 1], (360, 2))
        label = np.where((np.arange(360) % 6 == 0) & (domain != "c"), 2, corners.prod(axis=1) > 0)
        x = corners * (label != 2)[:, None] + rng.normal(0, 0.3, (360, 2))
        np.savez("toy.npz", X=x, domain=domain, label=label)
        Path("twin.py").write_text(TWIN)
        config = compare(["linear", "ERM", "SD", "_mine"], metric="macro_f1", hidden_units=16)
        run_here(config | {"display_names": {"ERM": "Plain & simple", "a": "Studio"}})
    return folder


@pytest.fixture
def results(finished, monkeypatch):
    monkeypatch.chdir(finished)


def test_every_metric_follows_from_the_predictions(results):
    runs = listing("compare_runs").set_index(["method", "split", "held_out", "seed"])
    said = pd.read_parquet("results/predictions/compare/toy/raw.parquet")
    groups = said.groupby(["algorithm", "split", "held_out", "seed"])
    assert len(runs) == len(groups) == 5 * 3 * 3
    for key, own in groups:
        present, probabilities = sorted(set(own.label)), np.stack(own.probabilities)
        right = own.label == own.predicted
        np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
        assert runs.loc[key, "accuracy":"auroc"].tolist() == pytest.approx([
            right.mean(),
            balanced_accuracy_score(own.label, own.predicted),
            f1_score(own.label, own.predicted, labels=present, average="macro"),
            right.groupby(own.label).mean().min(),
            np.mean([roc_auc_score(own.label == c, probabilities[:, int(c)]) for c in present]),
        ])  # fmt: skip


def test_the_leaderboard_follows_from_the_runs(results):
    runs, board = listing("compare_runs"), listing("leaderboard").set_index("method")
    by_seed = runs.groupby(["method", "seed"]).macro_f1.mean()
    for method in ("linear", "SD"):
        test, row = ttest_rel(by_seed[method], by_seed["ERM"]), board.loc[method]
        by_domain = runs[runs.method == method].groupby("held_out").macro_f1.mean()
        assert (row.score, row.worst_domain) == pytest.approx((by_domain.mean(), by_domain.min()))
        over_seeds = test.confidence_interval()
        assert row.difference == pytest.approx(np.mean(over_seeds))
        assert row.new_domains_low <= row.low < over_seeds.low
        assert row.new_domains_high >= row.high > over_seeds.high
        assert row.p_value > test.pvalue
    assert board.loc["_mine", ["difference", "low", "high", "p_value"]].tolist() == [0, 0, 0, 1]
    assert board.score.is_monotonic_decreasing and set(board.metric) == {"macro_f1"}
    assert board.index[board.recommended].tolist() == ["ERM"]

    table = listing("compare_by_domain_toy").set_index("Method").loc["linear"]
    means = 100 * runs.query("method == 'linear'").groupby("held_out").macro_f1.mean()
    assert table[["Studio", "b", "c"]].tolist() == pytest.approx(means.tolist(), abs=0.051)


def test_the_report_and_the_summary_give_the_answer_by_display_names(results):
    page, summary = (Path("results", name).read_text() for name in ("report.html", "summary.txt"))
    order = [
        "What to use on toy",
        "Use Plain &amp; simple",
        "has no example of: 2",
        "<img",
        "<table",
    ]
    assert sorted(order, key=page.index) == order
    expected = 100 * listing("leaderboard").expected_score.max()
    assert f"Expect about {expected:.1f}% macro-F1" in " ".join(summary.split())
    latex = Path("results/tables/leaderboard_toy.tex").read_text()
    assert all(
        part in latex for part in (r"Plain \& simple", r"\label{tab:leaderboard_toy}", r"\textbf")
    )


def test_the_models_confusions_and_worst_classes_follow_from_the_predictions(results):
    said = pd.read_parquet("results/predictions/compare/toy/raw.parquet").query(
        "algorithm == 'ERM'"
    )
    counts = listing("model_confusions").astype({"label": str, "predicted": str})
    keys = ["held_out", "label", "predicted"]
    assert counts.set_index(keys).examples.to_dict() == (said.value_counts(keys) / 3).to_dict()
    recalls = (said.label == said.predicted).groupby([said.held_out, said.label]).mean()
    table = listing("model_classes_toy")
    assert table.Domain.tolist() == ["Studio", "b", "c"]
    assert table.Recall.tolist() == pytest.approx(
        100 * recalls.groupby("held_out").min(), abs=0.051
    )
    assert table["Worst class"].tolist() == [int(recalls[d].idxmin()) for d in "abc"]


def test_the_reports_lines_of_python_run_and_its_gallery_is_bounded(results):
    section = Path("results/report.html").read_text().partition("<h2>The model for toy")[2]
    _, code = re.findall("<pre>(.*?)</pre>", section, re.DOTALL)
    exec(code.replace("new.npz", "toy.npz"), names := {})
    assert names["probabilities"].shape == (360, 3) and len(code.splitlines()) == 3
    assert "trained by Plain &amp; simple" in section and "only 3 held-out domains" in section
    assert 0 < section.partition("</ul>")[0].count("<li>") <= 24


@pytest.mark.parametrize(
    ("seeds", "sentence"),
    [
        ([0], "With only one seed, the differences between candidates could be chance."),
        ([0, 1, 2], "Its difference from _mine is not statistically significant."),
    ],
)
def test_candidates_that_cannot_be_told_apart_are_said_to_be(project, seeds, sentence):
    np.savez("toy.npz", **blobs())
    Path("twin.py").write_text(TWIN)
    run_here(compare(["_mine", "ERM"], seeds, held_out=["a"]), "report")
    summary = " ".join(Path("results/summary.txt").read_text().split())
    assert "Use ERM. " in summary and sentence in summary


def test_auroc_leaves_out_a_domain_of_one_class(project):
    data = blobs(classes=2)
    data["label"][data["domain"] == "a"] = 0
    np.savez("toy.npz", **data)
    run_here(compare(["linear"], [0], metric="auroc"))
    runs = listing("compare_runs").query("method == 'linear'").set_index("held_out")
    assert listing("leaderboard").score[0] == pytest.approx(runs.auroc[["b", "c"]].mean())
    assert "leave out a, because AUROC" in Path("results/report.html").read_text()


@pytest.mark.parametrize(("unfinished", "seeds"), [("a/seed1/svc.npz", 1), ("a/*/*", 0)])
def test_a_partial_report_compares_whole_seeds_only_and_draws_no_empty_axes(
    project, unfinished, seeds
):
    np.savez("toy.npz", **blobs())
    run_here(config := compare(["linear", "ERM"], [0, 1]), "compare_runs")
    for file in Path("results/runs/compare/toy/raw").glob(unfinished):
        file.unlink()
    plan = plan_of(config)
    run_job(plan, plan_partial(plan.jobs, inspect_results(plan)))
    assert listing("leaderboard", "results/partial").seeds.tolist() == [seeds] * 3 * seeds
    assert Path("results/partial/figures/compare_differences_toy.png").exists() == bool(seeds)
    assert ("So far: " in Path("results/partial/report.html").read_text()) == bool(seeds)


@pytest.mark.parametrize(
    ("linear", "coral", "margin", "said"),
    [
        ([-7, -5, -9], [0.1, -0.2, 0.4], 1, "ERM. It is simpler than CORAL, which is only 0.1 p"),
        ([-7, -5, -9], [0.1, -0.2, 0.4], 0, "ERM. It is simpler than CORAL, whose lead of 0.1 p"),
        ([-7, -5, -9], [0, 0, 0.001], 1, "ERM. It is simpler than CORAL, which scores about the"),
        ([-7, -7, -7], [-1, -2, -3], 1, "ERM. Its accuracy is the best of the 3 candidates, and"),
        ([-7, -7, -7], [-1, -2, -3], 0, "ERM. Its accuracy is the best of the 3 candidates."),
        ([2, 2.1, 2.2], [0, 1, -1], 1, "linear. Its accuracy is the best of the 3 candidates."),
    ],
)
def test_the_sentence_agrees_with_the_leaderboard(project, linear, coral, margin, said):
    np.savez("toy.npz", **blobs())
    plan = plan_of(compare(["linear", "ERM", "CORAL"], held_out=["a"]))
    cell = CompareResults(plan.units[0].describe(), [], {})
    leads = {"linear": linear, "ERM": [0, 0, 0], "CORAL": coral}
    cell.domain_sizes, cell.scores = (
        {"a": 1000},
        pd.DataFrame(
            {
                "method": method,
                "split": "a",
                "held_out": "a",
                "seed": seed,
                "accuracy": 0.7 + lead / 100,
            }
            for method, own in leads.items()
            for seed, lead in enumerate(own)
        ),
    )
    standings = Leaderboard([cell], margin=margin, alpha=0.05)
    # These made-up scores all beat guessing, and do not depend on the examples.
    standings.better_than_guessing = standings.learners
    standings._score_changes = np.zeros((3, 2))
    cell.jackknife = Jackknife(np.arange(2), np.zeros(2, int), is_reused=False)
    assert recommendation(standings).startswith(f"Use {said}")
