"""Finished comparisons, as each format version stored them. All data and weights are synthetic.

Commit ec8cc82 made the results of format version 2, and the tables that go with them.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import dgflow
from dgflow.core.digest import file_digest
from dgflow.core.store import read_arrays
from helpers import (
    FIXTURES,
    OWN_ESTIMATOR,
    edit_config,
    listing,
    predicting_arrays,
    run_here,
    run_what_is_outdated,
    snakemake,
    stale,
    stored_project,
)

COMPARISON = FIXTURES / "comparison"
VERSIONS = ["format_2", "format_3"]
DEPEND_ON_INTERVALS = [
    *("low", "high", "p_value", "new_domains_low", "new_domains_high"),
    *("seeds_needed", "recommended", "expected_score"),
]
FORMER_NOTE = (
    " The experiment compare standardised the features of table, on its training examples."
)


def stored_comparison(folder, version, with_results=True):
    stored_project(folder)
    (folder / "logistic.py").write_text(OWN_ESTIMATOR)
    shutil.copy(COMPARISON / f"{version}.yaml", folder / "config.yaml")
    if with_results:
        shutil.copytree(COMPARISON / version, folder / "results", copy_function=shutil.copyfile)


def digests(*folders):
    files = [file for name in folders for file in Path("results", name).rglob("[!.]*.*")]
    return {file: file_digest(file) for file in files if file.is_file()}


def assert_tables_are_as_stored(version, **tolerance):
    for file in (COMPARISON / f"{version}_tables").iterdir():
        stored = pd.read_csv(file)
        expected = still_comparable(stored)
        found = pd.read_csv(Path("results/tables", file.name))[stored.columns]
        found = still_comparable(found)
        pd.testing.assert_frame_equal(found, expected, obj=file.name, **tolerance)


def still_comparable(table):
    """A table without what earlier versions lacked or got wrong."""
    if "method" in table:
        table = table[table.method != "constant"]
    if "predicted" in table:
        # Only the recommended candidate is listed, and on ten images nothing beats guessing.
        table = table[table.dataset != "images"]
    # A run of Focal that only overfitted after its best checkpoint was said to have collapsed.
    if "flags" in table:
        is_focal = table["method" if "method" in table else "algorithm"] == "Focal"
        table = table.assign(flags=table["flags"].mask(is_focal))
    if "failed_runs" in table:
        table = table.assign(failed_runs=table.failed_runs.where(table.method != "Focal", 0))
    if "Notes" in table:
        notes = table.Notes.str.replace("2 of 5 seeds", "2 seeds (at least 3 are advised)")
        table = table.assign(Notes=notes.str.replace(FORMER_NOTE, ""))
    if "log_loss" in table or "log_loss" in set(table.get("metric", [])):
        # A network's log loss was scored without the calibration that its exported model has.
        table = table[(table.method != "ERM") | (table.dataset != "table")]
        table = table.drop(columns="difference", errors="ignore")
    return table.drop(columns=DEPEND_ON_INTERVALS, errors="ignore").reset_index(drop=True)


def without_the_constant(files):
    return {file: value for file, value in files.items() if "constant" not in str(file)}


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
def test_nothing_is_computed_again_and_the_tables_keep_their_values(project, version):
    stored_comparison(project, version)
    # The table's models gave their labels as text. The constant, and so the choice, are new.
    is_new_or_was_wrong = ("constant", "recommended", "models/compare/table")
    redone = {name for name in stale() if not any(part in name for part in is_new_or_was_wrong)}
    assert not any(Path("results", name).exists() for name in redone), "A key has moved."
    before = digests("features", "runs", "refits", "models/tuned/images/vit")
    snakemake(project, "all", "candidates")
    after = digests("features", "runs", "refits", "models/tuned/images/vit")
    assert before.items() <= after.items()
    assert_tables_are_as_stored(version)


def test_a_fresh_run_gives_the_numbers_that_format_2_stored(project):
    stored_comparison(project, "format_2", with_results=False)
    run_here(None, "tables", "models")
    assert_tables_are_as_stored("format_2", atol=2e-3)


@pytest.mark.parametrize("version", VERSIONS)
def test_every_model_is_exported_again_from_its_stored_refit(project, version):
    stored_comparison(project, version)
    shutil.move("results/models", "stored")
    before = digests("runs", "refits")
    run_what_is_outdated("candidates", "models")
    assert without_the_constant(digests("runs", "refits")) == without_the_constant(before)

    for file in Path("stored").rglob("*.npz"):
        if file.parts[1] == "tuned" and file.stem == "recommended":
            continue  # On so few images nothing beats guessing, so this is now the constant.
        again = Path("results/models", file.relative_to("stored"))
        assert predicting_arrays(again).keys() == read_arrays(file)[1].keys()
        inputs = "table.csv" if "table" in file.parts else "images/a"
        old_model = dgflow.load(file, accept=["other_version"])
        new_model = dgflow.load(again)
        assert old_model.header_["method_kind"] == new_model.header_["method_kind"]
        np.testing.assert_allclose(
            new_model.predict_proba(inputs), old_model.predict_proba(inputs), atol=1e-5
        )


def test_format_2_switches_to_log_loss_without_training_and_says_what_selected(project):
    stored_comparison(project, "format_2")
    before = digests("runs", "refits")
    edit_config(project, lambda config: config["studies"]["compare"].update(metric="log_loss"))
    run_what_is_outdated()
    assert without_the_constant(digests("runs", "refits")) == without_the_constant(before)

    runs = listing("compare_runs").query("dataset == 'table' and method == 'linear'")
    predictions = pd.read_parquet("results/predictions/compare/table/raw.parquet")
    by_run = predictions.query("algorithm == 'linear'").groupby(["held_out", "seed"])
    expected = [log_loss(rows.label, np.stack(rows.probabilities)) for _, rows in by_run]
    assert runs.log_loss.tolist() == pytest.approx(expected, rel=1e-5)

    summary = " ".join(Path("results/summary.txt").read_text().split())
    assert "scored by log loss but were selected by accuracy" in summary
    header = dgflow.load("results/models/compare/table/recommended.npz").header_
    assert header["choice"]["metric"] == "accuracy"
    assert header["expectation"]["metric"] == "log_loss"


def test_a_new_seed_and_a_new_method_join_the_runs_of_format_2(project):
    stored_comparison(project, "format_2")
    before = digests("runs")
    changes = {"seeds": [0, 1, 2], "methods": ["constant", "linear", "ERM", "Focal"]}
    edit_config(project, lambda config: config["experiments"][0].update(changes))
    run_what_is_outdated("leaderboard")
    assert before.items() < digests("runs").items()
    board = listing("leaderboard").query("dataset == 'table'")
    assert len(board) == 4
    assert set(board.seeds) == {3}
