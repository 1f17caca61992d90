from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import f_oneway

from dgflow.core.store import read_arrays
from dgflow.networks.jobs import TrainHeads
from helpers import (
    OWN_ALGORITHM,
    blobs,
    config_for,
    experiment,
    listing,
    needs_cuda,
    plan_of,
    run_here,
)

RULES = ["training_domain", "leave_one_domain_out", "oracle"]
QUICK = {"search": {"lr": [0.03, 0.01]}, "held_out": ["a"]}


@pytest.fixture(autouse=True)
def toy(project):
    np.savez("toy.npz", **blobs(sizes=(60, 90, 150, 40)))


def variance(**settings):
    return config_for("toy.npz", experiment("variance", **QUICK | settings))


def run_of(name, study="variance"):
    return read_arrays(Path(f"results/runs/{study}/toy/raw/a/seed0/{name}.npz"))


def test_shuffling_the_held_out_labels_changes_no_choice_but_the_oracles():
    data, found = blobs(), []
    config = variance(methods=["RVP"], selection=RULES, trials=4, seeds=[0, 1], search={})
    for _ in range(2):
        np.savez("toy.npz", **data)
        run_here(config, "variance_runs")
        found.append(listing("variance_runs").set_index("selection"))
        np.random.default_rng(0).shuffle(data["label"][:60])
    before, after = (runs[["trial", "step", "id_accuracy"]] for runs in found)
    pd.testing.assert_frame_equal(before.drop("oracle"), after.drop("oracle"))
    assert before.trial.oracle.tolist() != after.trial.oracle.tolist()


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("training_domain", {"a", "b"}),
        ("oracle", {"a", "b"}),
        ("leave_one_domain_out", {"a", "b", "ab", "ac", "ad", "bc", "bd"}),
    ],
)
def test_only_the_runs_that_a_rule_needs_are_planned(rule, expected):
    plan = plan_of(variance(methods=["WorstCase"], selection=[rule], held_out=["a", "b"]))
    assert sorted("".join(job.spec.split.test) for job in plan.jobs.of(TrainHeads)) == sorted(
        expected
    )


@pytest.mark.parametrize("group_by", ["domain", "class"])
def test_every_row_of_the_variance_study_learns(group_by):
    methods = ["ERM", "RVP", "VREx", "WeightingCorrection", "WorstCase", "MMREx", "GroupDRO"]
    run_here(variance(methods=methods, group_by=group_by, steps=40, trials=1, loss_clip=3))
    runs = listing("variance_runs")
    assert len(runs) == 10 and set(runs.method) == set(methods)
    assert (runs.id_accuracy > 0.6).all() and set(runs["flags"]) == {""}
    risks = listing("variance_risks")
    assert (risks.gap.abs() <= risks.gap_bound + 1e-12).all()


def test_scores_and_diagnostics_follow_from_the_saved_weights():
    config = variance(methods=["WeightingCorrection"], trials=1, keep_weights=True, loss_clip=2)
    run_here(config, "variance_runs", "variance_risks", "predictions")
    header, arrays = run_of("WeightingCorrection.proportional")
    saved = f"trial0/{header['trials'][0]['best_step']}"
    files = sorted(Path("results/features/toy/raw").glob("*.parquet"))
    stored = pd.concat(pd.read_parquet(file).sort_values("digest") for file in files)
    x, y = np.stack(stored.features)[arrays["rows"]], arrays["labels"]
    hidden = np.maximum(0, x @ arrays[f"{saved}/body.0.weight"].T + arrays[f"{saved}/body.0.bias"])
    logits = hidden @ arrays[f"{saved}/head.weight"].T + arrays[f"{saved}/head.bias"]

    right, is_target = logits.argmax(axis=1) == y, arrays["domain"] == 0
    (run,) = listing("variance_runs").itertuples()
    assert (run.id_accuracy, run.ood_accuracy) == pytest.approx(
        (right[~is_target].mean(), right[is_target].mean())
    )
    losses = np.minimum(2, np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(y)), y])
    test = f_oneway(*(losses[arrays["domain"] == index] for index in (1, 2, 3)))
    assert listing("variance_risks").p_value[0] == pytest.approx(test.pvalue, rel=1e-4)
    listed = pd.read_parquet("results/predictions/variance/toy/raw.parquet")
    assert (listed.label == listed.predicted).mean() == pytest.approx(run.ood_accuracy)


def test_an_equal_anchor_makes_weighting_correction_rvp():
    losses = {}
    for name, anchor in (("equal", dict.fromkeys("bcd", 2)), ("sizes", {})):
        config = variance(methods=["WeightingCorrection", "RVP"], anchor=anchor, trials=1)
        run_here(config, "variance_runs")
        losses[name] = run_of("WeightingCorrection.proportional")[1]["trial0/losses"]
    rvp = run_of("RVP.proportional")[1]["trial0/losses"]
    np.testing.assert_allclose(losses["equal"], rvp, atol=1e-5)
    assert np.abs(losses["sizes"] - rvp).max() > 0.01


def test_with_equal_domains_the_comparison_is_not_applicable():
    np.savez("toy.npz", **blobs(sizes=(60, 60, 60)))
    run_here(variance(trials=1), "claims")
    assert listing("claims").set_index("claim").note[6].startswith("not applicable")


def test_a_diverged_run_is_flagged_and_kept():
    config = variance(methods=["ERM"], batches=["balanced"], search={"lr": [0.01, 1e30]})
    run_here(config, "trials", "flagged_runs", "variance_runs")
    assert ["diverged" in flags for flags in listing("trials")["flags"]] == [False, True]
    assert "diverged" in listing("flagged_runs").Flag.tolist()
    assert listing("variance_runs").trial.tolist() == [0]


def test_complexity_is_equation_7_of_the_selected_weights():
    study = experiment("complexity", algorithms=["SD"], curve_steps=20, curve_points=5, **QUICK)
    run_here(config_for("toy.npz", study), "complexity_runs")
    runs = listing("complexity_runs")
    assert runs.query("kind == 'checkpoint'").step.tolist() == [4, 8, 12, 16, 20]
    arrays, row = run_of("SD.balanced", "complexity")[1], runs.query("trial == 1").iloc[0]
    first, second = (arrays[f"trial1/{row.step}/{name}.weight"] for name in ("body.0", "head"))
    start, norm = arrays["trial1/initial/body.0.weight"], np.linalg.norm
    assert row.complexity == pytest.approx(norm(second) * (norm(first - start) + norm(start, 2)))


def test_more_trials_leave_the_earlier_ones_as_they_were():
    found = []
    for trials in (2, 3):
        run_here(variance(methods=["VREx"], trials=trials, search={}), "trials")
        found.append(run_of("VREx.balanced")[1]["trial1/losses"])
    np.testing.assert_array_equal(*found)


def test_an_own_algorithm_appears_in_tables_figures_and_verdicts(project):
    (project / "focal.py").write_text(OWN_ALGORITHM)
    study = experiment("complexity", algorithms=["ERM", "Focal"], curve_steps=0, **QUICK)
    own = {"Focal": {"path": "focal.py"}}
    run_here(config_for("toy.npz", study, algorithms=own, seeds=[0, 1]))
    means = 100 * listing("complexity_selected").groupby("algorithm").ood_accuracy.mean()
    claim = listing("claims").set_index("claim").loc[5]
    assert claim.effect == pytest.approx(means.Focal - means.ERM)
    assert "| Focal |" in Path("results/tables/complexity_accuracy_toy.md").read_text()
    assert listing("trials").query("algorithm == 'Focal'").focus.nunique() == 3


@needs_cuda
def test_stacked_trials_on_a_gpu_agree_with_the_cpu():
    found = []
    for device in ("cpu", "cuda"):
        run_here(variance(methods=["VREx"], trials=4) | {"device": device}, "trials")
        header, arrays = run_of("VREx.balanced")
        assert header["device"] == device
        found.append(np.stack([arrays[f"trial{trial}/losses"] for trial in range(4)]))
    np.testing.assert_allclose(*found, atol=1e-2)
