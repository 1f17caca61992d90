import os
from pathlib import Path

import pandas as pd
import pytest

from dgflow.jobs.record import read_header
from helpers import config_for, experiment, small_project, snakemake, tables_in, write_config

CACHED = ("features/**/*.parquet", "runs/**/*.npz", "runs/**/*.json")


def run_with_cache(folder, cache, *targets):
    cache.mkdir(exist_ok=True)
    environment = os.environ | {"SNAKEMAKE_OUTPUT_CACHE": str(cache)}
    snakemake(folder, *targets, "--cache", env=environment)
    return [file for pattern in CACHED for file in (folder / "results").glob(pattern)]


@pytest.mark.slow
@pytest.mark.xdist_group("finished")
def test_a_second_project_computes_nothing_that_the_first_did(finished, tmp_path):
    first, second = (small_project(tmp_path / name) for name in ("first", "second"))
    targets = ("linear_runs", "complexity_runs", "models")
    made = run_with_cache(first, tmp_path / "cache", *targets)
    reused = run_with_cache(second, tmp_path / "cache", *targets)
    assert len(made) == 14
    assert {file.resolve() for file in reused} == {file.resolve() for file in made}
    assert not any(log.read_text() for log in second.glob("results/logs/runs/**/*.log"))
    assert tables_in(second).items() <= tables_in(finished).items()


@pytest.mark.slow
def test_jobs_that_differ_never_share_an_entry(tmp_path):
    folder = small_project(tmp_path / "project")
    neural = experiment("complexity", algorithms=["ERM", "SD"], held_out=["a"], curve_steps=0)
    config = config_for(
        "toy",
        experiment("linear", backbones=["raw", "same"], held_out=["a", "b"], seeds=[0, 1]),
        neural,
        backbones={"same": {"library": "raw", "image_size": 32}},
    )
    write_config(folder, config)
    files = run_with_cache(folder, tmp_path / "cache", "linear_runs", "complexity_runs")
    entries = {file.resolve() for file in files}
    assert len(entries) == len(files) == 6 + 8 + 4
    for file in files:
        settings = read_header(file)["settings"]
        names = [settings["backbone"], settings.get("algorithm", {}).get("name")]
        parts = {part.split(".")[0] for part in file.parts}
        assert {*filter(None, names), *settings.get("split", {}).get("test", [])} <= parts
    for file in folder.glob("results/features/toy/raw/*"):
        assert pd.read_parquet(file).id.str.startswith(f"{file.stem}/").all()

    config["experiments"][0]["log2_c"] = [1, 2]
    write_config(folder, config)
    output = Path("results/runs/linear/toy/raw/a/seed0/linear.npz")
    run_with_cache(folder, tmp_path / "cache", output)
    assert (folder / output).resolve() not in entries
    assert read_header(folder / output)["settings"]["model"]["log2_c"] == [1, 2]

    # An outdated result finds the entry that a missing one left.
    config["experiments"][0]["log2_c"] = experiment("linear")["log2_c"]
    write_config(folder, config)
    run_with_cache(folder, tmp_path / "cache", output)
    assert (folder / output).resolve() in entries
