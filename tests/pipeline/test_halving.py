"""`compare` stops weak trials early. The data are synthetic."""

from pathlib import Path

import numpy as np
import pytest

from dgflow.core.store import read_arrays
from dgflow.networks.jobs import NetworkRun, TrainHeads
from dgflow.training.halving import cuts, share_of_steps, survivors
from helpers import blobs, config_for, experiment, plan_of, run_here, run_job
from interruptions import stopping_at_save

SEARCH = {"lr": [1e-5, 0.03, 1e-5, 1e-4, 0.01, 1e-5, 1e-5, 1e-4, 0.003]}


def config(method, study="compare", **settings):
    np.savez("toy.npz", **blobs(sizes=(200, 200, 200)))
    quick = {"methods": [method], "held_out": ["a"], "trials": 9, "steps": 36, "search": SEARCH}
    return config_for("toy.npz", experiment(study, **quick | settings))


def run_of(method, **settings):
    run_here(config(method, **settings), "trials")
    return NetworkRun.read(Path(f"results/runs/compare/toy/raw/a/seed0/{method}.balanced.npz"))


def last_steps(run):
    return [trial.checkpoints[-1].step for trial in run.trials]


def test_the_schedule_by_hand():
    assert cuts(1000, 60) == [60, 180, 360, 540] and cuts(12, 100) == []
    steps = 100 + 100 / 2 + 100 / 4 + 200 / 8 + 400 / 16
    assert share_of_steps(900, 100) == pytest.approx(steps / 900)
    scores = dict(zip("abcdefg", [0.1, 0.9, 0.5, 0.5, 0.2, 0.0, 0.5], strict=True))
    assert survivors(scores, spared="f") == ["b", "c", "d", "f"]


@pytest.mark.parametrize("method", ["ERM", "GroupDRO", "CDANN"])
def test_the_strong_trials_go_on_as_they_would_in_a_full_search(project, method):
    search = SEARCH | {"CDANN.adversary_dropout": 0.5, "CDANN.adversary_width": 8}
    full = run_of(method, halving=False, search=search)
    all_losses = full.arrays(*(f"trial{n}/losses" for n in range(9)))
    halved = run_of(method, search=search)
    assert last_steps(full) == [35] * 9
    assert sorted(last_steps(halved)) == [4, 4, 4, 4, 8, 8, 12, 20, 35]
    assert method != "ERM" or last_steps(halved)[1] == 35
    for name, losses in halved.arrays(*all_losses).items():
        np.testing.assert_allclose(losses, all_losses[name][: len(losses)], atol=1e-4)


def test_a_trial_whose_penalty_is_yet_to_begin_is_spared(project):
    # The third would begin only after the end.
    anneal_steps = [20, 0, 999, 0, 0, 8, 0, 0, 0]
    steps = last_steps(run_of("VREx", search=SEARCH | {"VREx.anneal_steps": anneal_steps}))
    assert steps[0] == 35 and steps[5] >= 12 and steps.count(4) == 3


@pytest.mark.parametrize(
    ("method", "settings"),
    [("ERM", {"trials": 5}), ("ERM+SWAD", {}), ("ERM", {"study": "variance"})],
)
def test_these_searches_are_never_cut(project, method, settings):
    jobs = plan_of(config(method, **settings)).jobs.of(TrainHeads)
    assert {job.spec.halving for job in jobs} == {False}


def test_the_report_says_that_trials_were_stopped(project):
    run_here(config("ERM"), "report")
    assert "Weak trials were stopped early" in Path("results/report.html").read_text()


@pytest.mark.parametrize(
    ("method", "steps_per_part"), [("GroupDRO", 2), ("VREx", 5), ("CDANN", 7), ("ERM+SWAD", 6)]
)
def test_a_search_in_many_parts_gives_every_bit_of_the_undisturbed_one(
    project, monkeypatch, capsys, method, steps_per_part
):
    # Such batches make several stacks, whose products round differently if they are regrouped.
    monkeypatch.setattr("dgflow.training.loop.STACK_OVERHEAD", 20_000)
    search = SEARCH | {"batch_size": [40, 9, 38, 8, 20, 5], "VREx.anneal_steps": [3, 10]}
    search |= {"CDANN.adversary_dropout": 0.5, "CDANN.adversary_width": 8, "dropout": [0, 0.5]}
    plan = run_here(config(method, trials=6, steps=14, hidden_units=64, search=search), "trials")
    (job,) = plan.jobs.of(TrainHeads)
    output = Path(job.output)
    expected_header, expected = read_arrays(output)
    output.unlink()

    for _ in range(3):
        with stopping_at_save(steps_per_part):
            run_job(plan, job)
    capsys.readouterr()
    run_job(plan, job)
    assert "Resuming after step" in capsys.readouterr().out
    header, arrays = read_arrays(output)
    assert header["trials"] == expected_header["trials"]
    np.testing.assert_equal(dict(arrays), dict(expected))
    assert not output.with_suffix(".resume").exists()


def test_a_short_search_saves_nothing(project, monkeypatch):
    saves = []
    monkeypatch.setattr("dgflow.networks.resume.ResumeFile.save", saves.append)
    assert max(last_steps(run_of("ERM"))) == 35 and not saves
