"""Tests of the flags of `dgflow compare`, and of what it says before its first job."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from snakemake.cli import parse_config

from dgflow.api.snakemake_call import SnakemakeCall
from dgflow.data.survey import Survey
from dgflow.pipeline.config import experiments_of, load_config
from dgflow.pipeline.plan import build_plan
from dgflow.studies.compare.defaults import default_comparison
from helpers import (
    blobs,
    completed,
    config_for,
    experiment,
    image_files,
    run_here,
    write_config,
    write_files,
)


@pytest.fixture(autouse=True)
def configs_run(project, monkeypatch):
    """Collect the config that Snakemake would read in each run, and run nothing."""
    configs = []

    def read_config(call):
        settings = call.settings
        configs.append(load_config(settings.configfile or [], parse_config(settings.config)))
        return 0

    np.savez("toy.npz", **blobs())
    monkeypatch.setattr(SnakemakeCall, "execute", read_config)
    monkeypatch.setattr("dgflow.api.preview.measure_core_slowdown", lambda: 1)
    monkeypatch.setattr("dgflow.api.preview.visible_cards", list)
    return configs


def first_experiment(config):
    return experiments_of(config)["experiments[0]"]


def seconds_in(line):
    number, unit = re.search(r"about (\d+) (second|minute|hour)", line).groups()
    return int(number) * {"second": 1, "minute": 60, "hour": 3600}[unit]


def forecast_seconds(printed):
    return seconds_in(printed.partition("This should take")[2])


def test_a_new_config_holds_the_default_comparison(cli):
    cli("compare", "toy.npz")
    written = first_experiment(load_config())
    default = default_comparison(Survey(width=8))
    assert (written.backbones, written.methods) == (default.backbones, sorted(default.methods))
    assert written.seeds == list(range(default.seeds))


def test_a_new_config_holds_the_flags(cli):
    write_files(Path("birds"), image_files())
    flags = "--seeds 2 --metric log_loss --splits single_source --methods linear CORAL+SWAD"
    printed = cli("compare", *flags.split(), "--backbones", "raw", "resnet18_a1", "birds")
    written = first_experiment(load_config())
    assert (written.seeds, written.metric, written.splits) == ([0, 1], "log_loss", "single_source")
    assert written.methods == ["CORAL+SWAD", "linear"]
    assert written.backbones == ["raw", "resnet18_a1"]
    assert "log_loss on 3 held-out domains, with 2 seeds" in printed
    assert "this run only" not in printed


@pytest.mark.parametrize("has_config", [False, True])
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--methods liner", "--methods: unknown method 'liner'. Did you mean 'linear'?"),
        ("--methods a],b:#", "--methods: unknown method 'a],b:#'"),
        ("--backbones dino2_small", "--backbones: unknown backbone 'dino2_small'"),
        ("--backbones resnet18_a1", "--backbones: 'toy' holds tabular features"),
        ("--metric acuracy", "--metric: 'acuracy' is not a choice. Did you mean 'accuracy'?"),
        ("--splits singel_source", "--splits: 'singel_source' is not a choice"),
        ("--seeds 0", "--seeds: should be a number of seeds"),
        ("--seeds 1 2 3", "--seeds takes the number of seeds"),
        ("--seeds 99999999999", "Run fewer seeds"),
    ],
)
def test_a_bad_value_gets_one_line_and_leaves_no_config(project, cli, has_config, words, message):
    if has_config:
        write_config(project, config_for("toy.npz", experiment("compare")))
    printed = cli("compare", "toy.npz", *words.split(), status=2)
    assert message in printed and printed.count("\n") == 1
    assert Path("config.yaml").exists() == has_config


def test_with_a_config_the_flags_change_only_this_run_of_this_comparison(project, cli, configs_run):
    comparison = experiment("compare", methods=["linear", "ERM"], seeds=[7, 9], baseline=None)
    config = config_for("toy.npz", comparison, experiment("linear", seeds=[4, 5]))
    write_config(project, config | {"studies": {"compare": {"baseline": "ERM"}}})
    written = Path("config.yaml").read_text()

    printed = cli("compare", "toy.npz", "--seeds", "1", "--methods", "linear")
    assert "Using --methods and --seeds for this run only. config.yaml is not changed." in printed
    assert "this run only" not in cli("compare", "toy.npz", "--seeds", "2")
    cli("compare", "toy.npz", "--seeds", "3")
    assert Path("config.yaml").read_text() == written

    quick, full, longer = configs_run
    assert [first_experiment(run).seeds for run in configs_run] == [[7], [7, 9], [0, 7, 9]]
    assert first_experiment(quick).methods == ["linear"]
    assert full == load_config() and longer.experiments[1] == full.experiments[1]

    def run_keys(run):
        return {job.planned_key for job in build_plan(run).units[0].runs}

    assert run_keys(quick) < run_keys(full) < run_keys(longer)


def test_the_flags_win_over_snakemakes_own_overrides(cli, configs_run):
    entries = "experiments=[{study: compare, datasets: [toy], backbones: [raw], seeds: [5, 6]}]"
    cli("compare", "toy.npz", "--methods", "linear", "--seeds", "1", "--config", entries)
    assert first_experiment(configs_run[0]).seeds == [5]


def test_each_faster_flag_works_and_takes_the_time_that_was_promised(project, cli):
    write_config(project, config_for("toy.npz", experiment("compare", methods=["linear", "ERM"])))
    command = ["compare", "toy.npz", "--cores", "1"]
    printed = cli(*command)
    advice = re.findall(r"^  (--\w+ \w+) +(\(.*\))$", printed, re.MULTILINE)
    assert advice and "--backbones" not in printed
    for flag, promise in advice:
        assert forecast_seconds(cli(*command, *flag.split())) == seconds_in(promise)
        assert seconds_in(promise) < forecast_seconds(printed)


def test_a_slow_backbone_is_what_the_advice_replaces(project, cli):
    write_files(Path("birds"), image_files(each=60))
    comparison = experiment("compare", backbones=["dino_vitb8"], methods=["linear"], seeds=[0, 1])
    write_config(project, config_for("birds", comparison))
    printed = cli("compare", "birds", "--cores", "1")
    assert "on 1 core, plus any downloads." in printed
    assert "this flag:\n  --backbones resnet18_a1 " in printed


def test_finished_work_is_not_counted(project, cli):
    config = config_for("toy.npz", experiment("compare", methods=["linear"], seeds=[0]))
    write_config(project, config)
    assert "This should take" in cli("compare", "toy.npz", "features")
    run_here(config, "features")
    assert "This should take" not in cli("compare", "toy.npz", "features")


def test_the_forecast_imports_neither_torch_nor_scikit_learn(project):
    write_files(Path("birds"), image_files())
    program = """
import sys
from dgflow.api.snakemake_call import SnakemakeCall
from dgflow.cli import compare
SnakemakeCall.execute = lambda call: 0
compare.compare(["birds"])
print("Imported:", {"torch", "sklearn"} & set(sys.modules))
"""
    printed = completed([sys.executable, "-c", program], project)
    assert " take about " in printed and "Imported: set()" in printed
