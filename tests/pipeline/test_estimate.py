"""Tests of the estimated cost of a run, before and during it. None depends on a clock."""

import re
from dataclasses import replace

import numpy as np
import pytest

from dgflow.cli.estimate import Machine
from dgflow.estimate.needs import JobEstimate
from dgflow.estimate.remaining import jobs_to_do, nominal_wall_seconds
from dgflow.jobs.job import Cost, Job, Names
from dgflow.networks.jobs import FineTune
from dgflow.pipeline.forecast import Forecast
from dgflow.studies.linear.jobs import ExportModel
from dgflow.studies.shared.jobs import IndexRuns
from helpers import (
    blobs,
    config_for,
    experiment,
    plan_of,
    run_here,
    scheduled,
    snakemake,
    stored_project,
    write_config,
)


@pytest.mark.slow
def test_it_counts_the_jobs_that_snakemake_would_run(moved, monkeypatch, cli):
    monkeypatch.chdir(moved)
    assert cli("estimate") == "Nothing to be done.\n"
    with (moved / "focal.py").open("a") as file:
        file.write("EDITED = 1\n")
    (moved / "results/features/other/raw/a.parquet").unlink()
    outputs = {job.output.removeprefix("results/") for job in jobs_to_do(plan_of())}
    assert outputs == scheduled(snakemake(moved, "-n")) - {".tidied"}
    assert re.search(rf"^Total +{len(outputs)} ", cli("estimate"), re.MULTILINE)


def test_every_kind_of_job_is_estimated_on_one_screen(project, cli):
    stored_project(project)
    lines = cli("estimate", "--cores", "3").splitlines()
    names = {line.split("  ")[0] for line in lines}
    assert {"linear", "complexity", "variance", "simulation", "data and features"} <= names
    assert len(lines) < 24 and "for 3 cores" in lines[-2] and "download shapes" in lines[-1]


def test_the_disk_is_near_what_a_run_takes(project):
    np.savez("toy.npz", **blobs(sizes=(2000, 2000, 2000), width=64))
    study = experiment("complexity", algorithms=["ERM"], hidden_units=512, curve_steps=20)
    plan = run_here(
        config_for("toy.npz", study | {"held_out": ["a"], "curve_points": 10}), "trials"
    )
    for job in plan.jobs.by_output.values():
        if job.spec.KIND in ("features", "neural_run"):
            assert (project / job.output).stat().st_size / 1e6 == pytest.approx(
                job.cost.disk_mb, rel=0.3
            )


def test_the_time_left_follows_the_jobs_cost_and_not_their_number():
    slow = [Job(ExportModel(), Names(), [f"slow{n}"], {}, Cost(seconds=1000)) for n in range(4)]
    quick = [Job(IndexRuns(), Names(), [f"quick{n}"], {}, Cost(seconds=1)) for n in range(100)]
    forecast = Forecast()
    forecast.expect([*slow, *quick])
    assert forecast.seconds_left(0) is None
    # On two cores, at half the nominal speed. By their number, 102,000 seconds would be left.
    for output in ("slow0", "slow1"):
        forecast.begin(output, 1, 0)
    for output in ("slow0", "slow1"):
        forecast.end(output, 2000)
    assert forecast.seconds_left(2000) == pytest.approx(2100, rel=0.01)
    for output in ("slow2", "slow3"):
        forecast.begin(output, 1, 2000)
    assert forecast.seconds_left(3500) == pytest.approx(600, rel=0.01)


@pytest.mark.parametrize(("n_cores", "seconds"), [(1, 90), (2, 45), (64, 20)])
def test_more_cores_help_only_until_one_chain_of_jobs_is_left(n_cores, seconds):
    fits = [Job(IndexRuns(), Names(), [f"fit{n}"], {}, Cost(seconds=10)) for n in range(8)]
    export = Job(ExportModel(), Names(), ["model"], {"runs": fits}, Cost(seconds=10))
    assert nominal_wall_seconds([*fits, export], n_cores, workers=4) == seconds


def test_runs_go_seed_by_seed(project):
    np.savez("toy.npz", **blobs())
    studies = experiment("linear"), experiment("linear", name="second", held_out=["a"])
    write_config(project, config_for("toy.npz", *studies, seeds=[3, 7, 20]))
    printed = snakemake(project, "--cores", "1", "linear_runs")
    seeds = re.findall(r"^    output: \S+/seed(\d+)/", printed, re.MULTILINE)
    assert seeds == ["3"] * 4 + ["7"] * 4 + ["20"] * 4


@pytest.mark.parametrize(("workers", "trials_at_once"), [(4, 2), (1, 8), (16, 1)])
def test_fine_tuning_on_a_cpu_is_no_faster_for_the_cores_that_it_holds(
    project, workers, trials_at_once
):
    stored_project(project)
    planned = plan_of().jobs.of(FineTune)[0]
    trials = [replace(planned, cost=Cost(seconds=100)) for _ in range(8)]
    seconds = 8 * 100 / trials_at_once
    assert nominal_wall_seconds(trials, n_cores=8, workers=workers) == seconds

    estimates = [JobEstimate(trial, seconds=100, is_on_gpu=False) for trial in trials]
    assert Machine(effective_cores=8, n_gpus=0, workers=workers).wall_seconds(estimates) == seconds
