"""A useless model is never recommended. All data are synthetic, and `-s` prints the rates."""

from pathlib import Path

import numpy as np
import pytest

import dgflow
from helpers import config_for, experiment, listing, plan_of, run_here

ALPHA = 0.05
MODEL = "results/models/compare/toy/recommended.npz"


def save_table(seed, size, shares=(0.5, 0.5, 0.5), gap=0.0):
    """Each domain has its own share of the class "yes", which lies `gap` further out."""
    rng = np.random.default_rng(seed)
    is_yes = rng.random(3 * size) < np.repeat(shares, size)
    features = rng.normal(size=(3 * size, 3)) + gap * is_yes[:, None]
    arrays = {"X": features, "domain": np.repeat(list("abc"), size)}
    arrays["label"] = np.where(is_yes, "yes", "no")
    np.savez("toy.npz", **arrays)
    return arrays


def comparison(methods=("linear",), seeds=(0, 1), **settings):
    study = experiment("compare", methods=list(methods), log2_c=[-4, 2, 8], **settings)
    return config_for("toy.npz", study, seeds=list(seeds))


def summary():
    return " ".join(Path("results/summary.txt").read_text().split())


@pytest.mark.slow
def test_on_200_noise_tables_guessing_is_beaten_as_seldom_as_alpha_allows(project):
    is_beaten = []
    for seed in range(200):
        save_table(seed, size=30)
        run_here(comparison(seeds=[0]), "results/tables/leaderboard.csv")
        board = listing("leaderboard").set_index("method")
        assert board.recommended.constant != board.beats_guessing.linear
        is_beaten.append(board.beats_guessing.linear)
    print("noise tables on which linear beats guessing:", sum(is_beaten))
    assert np.mean(is_beaten) <= ALPHA


def test_on_noise_the_headline_says_so_and_the_constant_is_exported(project):
    arrays = save_table(0, size=50, shares=(0.6, 0.7, 0.8))
    run_here(comparison(["linear", "ERM"]))
    assert "No method is shown to beat guessing." in summary() and "Use " not in summary()
    assert "<strong>No method is shown" in Path("results/report.html").read_text()
    assert dgflow.load(MODEL).header_["method"] == "constant"

    shares = 100 * (arrays["label"] == "yes").reshape(3, 50).mean(axis=1)
    for domain, share in zip("abc", shares, strict=True):
        assert f"{share:.1f}% in '{domain}'" in summary()
    row = listing("compare_by_domain_toy").set_index("Method").loc["majority share"]
    assert row[["a", "b", "c"]].tolist() == pytest.approx(shares)


@pytest.mark.parametrize(
    ("metric", "shares"),
    [
        ("macro_f1", (0.5, 0.5, 0.5)),
        ("worst_class", (0.5, 0.5, 0.5)),
        ("accuracy", (0.1, 0.9, 0.5)),
    ],
)
def test_random_answers_that_outscore_the_constant_are_still_guesses(project, metric, shares):
    save_table(1, size=300, shares=shares)
    Path("coin.py").write_text(
        "from sklearn.neighbors import KNeighborsClassifier\n\n\n"
        "def estimator(hp):\n    return KNeighborsClassifier(1)\n"
    )
    config = comparison(["coin"], metric=metric) | {"algorithms": {"coin": {"path": "coin.py"}}}
    run_here(config, "results/tables/leaderboard.csv")
    board = listing("leaderboard").set_index("method")
    assert board.score.coin > board.score.constant + 0.05
    assert board.recommended.constant and not board.beats_guessing.any()


@pytest.mark.parametrize("seeds", [[0], [0, 1]])
def test_a_real_signal_in_a_small_table_is_found_with_few_seeds(project, seeds):
    save_table(0, size=30, gap=1.2)
    run_here(comparison(seeds=seeds), "report")
    assert "Use linear. No other method was compared." in summary()
    assert "rare class" not in summary()


def test_the_headline_says_when_accuracy_hides_a_rare_class(project):
    arrays = save_table(0, size=400, shares=[0.05] * 3, gap=0.8)
    run_here(comparison(), "report")
    share = np.mean(arrays["label"] == "yes")
    page = Path("results/report.html").read_text()
    headline = page.partition('<div class="answer">')[2].partition("</strong>")[0]
    assert "No method is shown to beat guessing. Accuracy hides the rare class" in headline
    assert f"({share:.1%} of the examples)" in headline
    assert "Balanced accuracy is 50.0%." in headline


def test_the_constant_runs_once_however_many_backbones_there_are(project):
    save_table(0, size=30)
    config = comparison(backbones=["raw", "again"]) | {"backbones": {"again": {"library": "raw"}}}
    names = {
        unit.names.backbone: [method.algorithm for method in unit.methods]
        for unit in plan_of(config).units
    }
    assert sorted(names.values()) == [["constant", "linear"], ["linear"]]
