"""A run's tables and figures are fit for a paper, and their notes are kept beside them."""

import re
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from dgflow.core.errors import DgflowError
from dgflow.jobs.job import Spec
from dgflow.report.table import Number, Table
from dgflow.studies.shared.jobs import WriteReport
from helpers import blobs, config_for, experiment, listing, plan_of, run_here

DISPLAY = {
    "display_names": {"linear": r"SVC ($\ell_2$)"},
    "display_order": ["constant", "c", "linear"],
}
TARGETS = ["leaderboard_toy", "compare_by_domain_toy", "compare_differences_toy"]


def comparison(**display):
    study = experiment("compare", methods=["linear"], baseline="linear")
    return config_for("toy.npz", study, seeds=[0, 1]) | display


def keys_of_results(config):
    jobs = plan_of(config).jobs.of(Spec)
    return {job.output: job.planned_key for job in jobs if job.spec.KIND != "presentation"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper_items")
    with chdir(folder):
        np.savez("toy.npz", **blobs())
        run_here(comparison(**DISPLAY), *TARGETS)
    return folder


@pytest.fixture
def results(finished, monkeypatch):
    monkeypatch.chdir(finished)


@pytest.mark.usefixtures("results")
def test_a_new_order_changes_rows_and_columns_and_trains_nothing():
    table = listing("compare_by_domain_toy")
    assert table.Method.tolist()[:2] == ["constant", "SVC (ℓ₂)"]
    assert [name for name in table if name in ("a", "b", "c")] == ["c", "a", "b"]
    scores = listing("leaderboard_toy").Score
    assert table.Average.tolist()[:2] == scores.tolist()
    assert keys_of_results(comparison()) == keys_of_results(comparison(**DISPLAY))


@pytest.mark.usefixtures("results")
def test_notes_are_beside_each_item_and_not_inside_it():
    for suffix in ("tex", "md"):
        text = Path(f"results/tables/leaderboard_toy.{suffix}").read_text()
        assert "Reduced" not in text
        assert not re.search(r" -\d", text)
    assert r"SVC ($\ell _{2}$)" in Path("results/tables/leaderboard_toy.tex").read_text()
    for name in ("tables/leaderboard_toy", "figures/compare_differences_toy"):
        assert "Reduced run: 2 seeds" in Path(f"results/{name}.notes.txt").read_text()
    assert "Reduced run: 2 seeds" in listing("leaderboard_toy").Notes[0]


@pytest.mark.usefixtures("results")
@pytest.mark.parametrize(
    ("display", "message"),
    [
        ({"display_order": ["liner"]}, "Did you mean 'linear'"),
        ({"display_order": ["a", "a"]}, "'a' more than once"),
        ({"display_names": {"a": "$x^$"}}, "display_names.a: has nothing after"),
    ],
)
def test_bad_display_settings_stop_the_plan(display, message):
    with pytest.raises(DgflowError, match=message):
        run_here(comparison(**display), *TARGETS)


@pytest.mark.usefixtures("results")
def test_a_method_with_an_add_on_is_displayed_by_its_own_name_or_its_parts():
    study = experiment("compare", methods=["VREx+SWAD", "CORAL+SWAD", "ERM+SWAD"])
    names = {"VREx": "V-REx", "CORAL": "Coral", "CORAL+SWAD": "Ours"}
    (report,) = plan_of(config_for("toy.npz", study) | {"display_names": names}).jobs.of(
        WriteReport
    )
    assert report.spec.display_names == names | {"VREx+SWAD": "V-REx+SWAD"}


def test_caveats_stay_in_the_caption_and_only_wide_tables_span_two_columns():
    def table(n_columns):
        columns = ["Method", *map(str, range(n_columns))]
        rows = [["ERM", *[Number(70, 1)] * n_columns]]
        return Table("T", "C.", columns, rows, caveats=["Caveat."], notes=["Note."])

    assert r"\caption{T. C. Caveat.}" in table(2).latex()
    assert table(2).csv().endswith(",Caveat. Note.\n")
    assert r"\begin{table}" in table(2).latex()
    assert r"\begin{table*}" in table(6).latex()
