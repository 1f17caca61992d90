"""The numbers in docs/time.md are those of the run in reproduction/time."""

import pandas as pd

from helpers import ROOT

KEPT = ROOT / "reproduction/time"
PAGE = " ".join((ROOT / "docs/time.md").read_text().split())


def test_the_table_has_the_kept_scores():
    table = pd.read_csv(KEPT / "compare_by_domain_bike.csv", dtype=str)
    for row in table.filter(regex=r"^(Method|\d{4}-Q\d|Average)$").to_numpy():
        assert f"| {' | '.join(row)} |" in PAGE
    (recommended,) = pd.read_csv(KEPT / "leaderboard.csv").query("recommended").method
    assert f"recommends `{recommended}`" in PAGE


def test_the_text_has_the_kept_bias_and_coverage():
    errors = pd.read_csv(KEPT / "model_errors_bike.csv", index_col="Domain").drop("Average")
    coverage = errors["Coverage (%)"]
    others = coverage.drop("2012-Q1")
    assert f"predicted {-errors.Bias['2012-Q1']} too few" in PAGE
    assert f"covered only {coverage['2012-Q1']:.1f}%" in PAGE
    assert f"against {others.min():.1f} to {others.max():.1f}%" in PAGE
