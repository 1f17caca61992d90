import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import LinearSVC

from dgflow.api.snakemake_call import SnakemakeCall
from dgflow.core.store import read_arrays
from dgflow.pipeline.config import load_config
from dgflow.pipeline.plan import build_plan
from helpers import (
    ODD_NAMES,
    blobs,
    config_for,
    dgflow,
    experiment,
    image_files,
    rows_of,
    run_here,
    write_config,
    write_files,
)
from snakemake_logger_plugin_dgflow import LogHandler

pytestmark = pytest.mark.usefixtures("project")
MODEL = "results/models/linear/toy/{}.npz"


@pytest.mark.parametrize("options", [[], ["--preset", "laptop"], ["--slurm"]])
def test_init_writes_a_config_that_plans_and_never_replaces_one(cli, options):
    cli("init", *options)
    assert "linear_selection" in build_plan(load_config()).targets
    Path("config.yaml").write_text("seeds: [7]")
    assert "already exists" in cli("init", *options, status=2)
    assert Path("config.yaml").read_text() == "seeds: [7]"


@pytest.mark.parametrize(("domains", "studies"), [("ab", 3), ("abc", 4)])
def test_init_writes_the_studies_that_the_data_allows(cli, domains, studies):
    write_files(Path("my birds: #1"), image_files(domains))
    cli("init", "--data", "my birds: #1")
    plan = build_plan(load_config())
    assert len(plan.config.experiments) == studies
    assert len(plan.targets["features"]) == len(domains)


def test_run_is_quiet_ends_with_the_result_and_keeps_names_out_of_the_shell(project):
    np.savez("it's.npz", **blobs(sizes=[20] * len(ODD_NAMES), domains=ODD_NAMES))
    study = experiment("linear", datasets=["$(touch hacked) {x}"], held_out=ODD_NAMES[:3])
    config = config_for("toy", study) | {"datasets": {study["datasets"][0]: {"path": "it's.npz"}}}
    write_config(project, config)
    lines = dgflow(project, "run", "report").strip().splitlines()
    lines = [line for line in lines if line and "jobs done" not in line]
    assert lines[0] == "The papers' claims:" and lines[-1] == "Report: results/report.html"
    assert any("The study ran on $(touch hacked) {x} (backbone raw)" in line for line in lines)
    assert not list(project.glob("hacked*"))


def test_a_run_of_one_table_ends_by_naming_its_file(project):
    np.savez("toy.npz", **blobs())
    write_config(project, config_for("toy.npz", experiment("linear", held_out=["a"])))
    assert dgflow(project, "run", "linear_runs").endswith("results/tables/linear_runs.csv\n")


def test_run_without_a_config_says_how_to_get_one(cli):
    assert "`dgflow init`" in cli("run", status=2)


def test_progress_tells_the_time_remaining(monkeypatch, capsys):
    clock = iter([0, 10, 60])
    monkeypatch.setattr("time.monotonic", lambda: next(clock, 60))
    handler = LogHandler(None, None)
    for done in (1, 2):
        handler.emit(logging.makeLogRecord({"event": "progress", "done": done, "total": 8}))
    assert capsys.readouterr().err == "2 of 8 jobs done, 0:03:00 left at this pace\n"


def test_a_job_that_a_stop_has_killed_is_not_blamed_on_memory(capsys):
    Path("job.log").write_text("Training ERM: 45/300 steps\n")
    failure = logging.makeLogRecord({"event": "job_error", "jobid": 1, "log": ["job.log"]})
    handler = LogHandler(None, None)
    handler.emit(failure)
    assert "lack of memory" in capsys.readouterr().err

    logging.disable()  # This is what `stopping.stop` does.
    try:
        handler.emit(failure)
    finally:
        logging.disable(logging.NOTSET)
    assert capsys.readouterr().err == ""


@pytest.fixture
def snakemake_sees(cli, monkeypatch):
    """Return a function that gives the settings with which a command would run Snakemake."""
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text("rerun-triggers: [params]")

    calls = []
    monkeypatch.setattr(SnakemakeCall, "execute", lambda call: calls.append(call) or 0)

    def parsed(*words, command="run"):
        if command == "run":
            Path("config.yaml").touch()
        cli(command, *words)
        return calls.pop().settings

    return parsed


@pytest.mark.parametrize(
    ("words", "triggers"),
    [
        ([], {"MTIME"}),
        (["--profile", "slurm"], {"MTIME"}),
        (["--rerun-triggers", "code", "software-env"], {"CODE", "SOFTWARE_ENV"}),
        (["--profile", "mine"], {"PARAMS"}),
        (["--workflow-profile", "mine"], {"PARAMS"}),
    ],
)
def test_a_users_own_rerun_triggers_win(snakemake_sees, words, triggers):
    assert {trigger.name for trigger in snakemake_sees(*words).rerun_triggers} == triggers


@pytest.mark.parametrize(
    ("words", "changes"),
    [
        ("report", {}),
        ("--restart-times 2", {}),
        ("--profile mine", {}),
        ("--resources mem_mb=900", {"mem_mb": 900}),
        ("--resources gpu=1", {"gpu": 1}),
        ("--res gpu=1 gpu_shares=2", {"gpu": 1, "gpu_shares": 2}),
        ("--resou=gpu_shares=2", {"gpu_shares": 2}),
    ],
)
def test_a_run_takes_as_many_gpu_jobs_as_there_are_cards(
    snakemake_sees, monkeypatch, words, changes
):
    monkeypatch.setattr("dgflow.api.snakemake_call.visible_cards", lambda: ["a", "b"])
    resources = snakemake_sees(*words.split()).resources
    limits = {name: resource.value for name, resource in resources.items()}
    assert limits == {"gpu": 2, "gpu_shares": 8} | changes


def test_the_login_nodes_cards_do_not_limit_a_cluster(snakemake_sees, monkeypatch):
    monkeypatch.setattr("dgflow.api.snakemake_call.visible_cards", lambda: ["a", "b"])
    assert not snakemake_sees("--profile", "slurm").resources


@pytest.mark.parametrize(
    ("words", "cores", "is_brief"),
    [
        ("", 64, True),
        ("-kc4", 4, True),
        ("--core=3", 3, True),
        ("--jobscript=script.sh", 64, True),
        ("-Rreport_of_main", 64, True),
        ("-nc2", 2, False),
        ("--verb", 64, False),
    ],
)
def test_flags_are_read_as_snakemake_reads_them(
    snakemake_sees, monkeypatch, words, cores, is_brief
):
    monkeypatch.setattr("dgflow.api.snakemake_call.available_cpu_count", lambda: 64)
    settings = snakemake_sees(*words.split())
    assert settings.cores == cores
    assert settings.logger == (["dgflow"] if is_brief else [])


def test_compare_finds_its_path_after_any_option(snakemake_sees):
    np.savez("toy.npz", **blobs())
    Path("more.yaml").touch()
    options = ["--cores 1", "--ignore-domains c", "--configfile more.yaml", "--meth linear ERM"]
    for position in range(len(options) + 1):
        words = " ".join([*options[:position], "toy.npz", *options[position:]]).split()
        settings = snakemake_sees("report", *words, command="compare")
        assert (settings.targets, settings.cores) == (["report"], 1)
        assert list(map(str, settings.configfile)) == ["more.yaml"]
        config = load_config()
        assert config.datasets["toy"].ignore_domains == ["c"]
        assert config.studies.compare.methods == ["ERM", "linear"]
        Path("config.yaml").unlink()


@pytest.mark.parametrize("command", ["init --data", "compare"])
def test_missing_values_of_both_forms_reach_the_config(cli, monkeypatch, command):
    monkeypatch.setattr(SnakemakeCall, "execute", lambda call: 0)
    flags = "--missing -9999 f1=0 -999.9 --missing -1 --day-first false"
    cli(*command.split(), *sites(), "--accept", "unlabelled", *flags.split())
    entry = load_config().datasets["sites"]
    assert entry.missing == {"*": ["-1", "-999.9", "-9999"], "f1": ["0"]}
    assert entry.day_first is False


def test_targets_may_stand_on_both_sides_of_an_option(snakemake_sees):
    assert snakemake_sees("trials", "-c", "1", "report").targets == ["trials", "report"]
    assert snakemake_sees("--config", "seeds=[1]", "--", "report").targets == ["report"]


@pytest.mark.parametrize("command", ["run", "compare"])
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--coers 1", "unknown option --coers. Did you mean '--cores'?"),
        ("--keep-goign=1", "Did you mean '--keep-going'?"),
        ("-Z", "unknown option -Z. See --help"),
        ("--cores many", "must be integer or 'all'"),
        ("--scheduler fast", "invalid choice: 'fast'"),
        ("--config seeds", "name=value"),
        ("--retries", "expected one argument"),
    ],
)
def test_a_wrong_option_gets_one_line_and_nothing_is_written(cli, command, words, message):
    np.savez("toy.npz", **blobs())
    if command == "run":
        Path("config.yaml").touch()
    before = set(Path().iterdir())
    printed = cli(command, "toy.npz", *words.split(), status=2)
    assert message in printed and printed.count("\n") == 1
    assert set(Path().iterdir()) == before


def test_compare_without_a_dataset_asks_for_one(cli):
    assert "path of your dataset" in cli("compare", "--cores", "1", status=2)
    assert "Did you mean '--columns'" in cli("compare", "--colums", "a=b", status=2)


def test_check_shows_counts_every_problem_and_copies(cli):
    files = image_files(each=3)
    files |= {"b/cat/copy.png": files["a/cat/0.png"], "c/dog/twin.png": files["c/dog/1.png"]}
    files |= {"a/dog/cut.png": files["a/dog/0.png"][:60], "c/Dog/0.png": files.pop("c/dog/0.png")}
    printed = cli("check", write_files(Path("birds"), files), status=1)
    assert ["cat", "3", "4", "3"] in map(str.split, printed.splitlines())
    _, problems, _, across, within, *_ = printed.split("\n\n")[1:]
    assert "a/dog/cut.png" in problems and "'Dog' and 'dog' differ only in case" in problems
    assert "a/cat/0.png = b/cat/copy.png" in across and "c/dog/1.png = c/dog/twin.png" in within


def sites(file="sites.csv"):
    data = blobs(sizes=(30, 30))
    table = pd.DataFrame(data["X"]).add_prefix("f").assign(site=data["domain"], y=data["label"])
    pd.concat([table, table[:1].assign(y=-1)]).assign(note="x").to_csv(file)
    return file, "--columns", "domain=site", "label=y", "--ignore-columns", "note"


def test_check_and_init_take_the_same_flags_and_check_then_follows_the_config(cli):
    for command, status in ((["check"], 1), (["init", "--data"], 2)):
        message = cli(*command, *sites(), status=status)
        assert '`ignore_classes: ["-1"]`' in message and not Path("config.yaml").exists()
    printed = cli("check", *sites(), "--ignore-classes", "-1")
    assert ["f5", "feature", "number", "0%"] in [line.split()[:4] for line in printed.splitlines()]
    cli("init", "--data", *sites(), "--ignore-classes", "-1")
    assert build_plan(load_config()).units[0].domains == ["a", "b"]
    assert cli("check", "sites") == printed and cli("check", "sites.csv").endswith(printed)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--encoding", "klingon"], "--encoding: 'klingon'"),
        (["--pixel-range", "9", "0"], "--pixel-range: should be [black, white]"),
        (["--layout", "{domain/*"], "--layout: each pair of braces"),
        (["--accept", "unlabeled"], "Did you mean 'unlabelled'"),
        (["--missing", "f0="], "--missing takes [NAME=]VALUE"),
        (["--day-first", "maybe"], "--day-first: should be a valid boolean"),
        (["--columns", "site"], "--columns takes ROLE=NAME"),
    ],
)
def test_a_wrong_flag_is_named(cli, flags, message):
    assert message in cli("check", sites()[0], *flags, status=2)


def test_check_fails_where_skipping_bad_images_leaves_too_few(cli):
    files = image_files("ab", each=2) | {"c/cat/0.png": b"text", "c/dog/0.png": b"words"}
    printed = cli("check", write_files(Path("birds"), files), "--bad-images", "skip", status=1)
    assert "the domain 'c' has too few readable images" in printed


@pytest.mark.parametrize("normalise", ["none", "l2", "standard"])
def test_predict_takes_a_tables_features_by_name(cli, normalise):
    data = blobs()
    frame = pd.DataFrame(data["X"]).add_prefix("f")
    frame.assign(domain=data["domain"], label=data["label"]).to_csv("toy.csv")
    run_here(config_for("toy.csv", experiment("linear", normalise=normalise)), "models")
    frame.iloc[:, ::-1].assign(id=range(100, 370)).to_csv("new.csv", index=False)
    rows = rows_of(cli("predict", MODEL.format("raw"), "new.csv"))

    x = data["X"]
    x = {
        "none": x,
        "l2": x / np.linalg.norm(x, axis=1, keepdims=True),
        "standard": (x - x.mean(axis=0)) / x.std(axis=0),
    }[normalise]
    c = 2.0 ** read_arrays(Path(MODEL.format("raw")))[0]["log2_c"] / (2 * len(x))
    expected = LinearSVC(C=c, tol=1e-10).fit(x, data["label"]).decision_function(x)
    assert [float(row["score"]) for row in rows] == pytest.approx(expected.max(axis=1), abs=0.01)
    assert [int(row["label"]) for row in rows] == expected.argmax(axis=1).tolist()
    assert rows[0]["id"] == "100"

    frame.drop(columns="f2").to_csv("new.csv")
    message = cli("predict", MODEL.format("raw"), "new.csv", status=2)
    assert "lacks the feature columns f2" in message


def test_a_model_taken_away_labels_images_as_the_pipeline_saw_them(cli):
    write_files(Path("images"), image_files(each=3))
    study, small = experiment("linear", backbones=["resnet18_a1"]), {"image_size": 64}
    run_here(config_for("images", study, backbones={"resnet18_a1": small}), "models")
    stored = pd.read_parquet("results/features/toy/resnet18_a1/a.parquet")
    header, arrays = read_arrays(Path(shutil.copy(MODEL.format("resnet18_a1"), "model.npz")))
    shutil.rmtree("results")
    assert header["backbone"]["network"]["std"] == [0.229, 0.224, 0.225]
    expected = np.stack(stored.features) @ arrays["coef"].T + arrays["intercept"]
    rows = rows_of(cli("predict", "model.npz", "images/a", "--device", "cpu"))
    assert [f"a/{row['id']}" for row in rows] == stored.id.tolist()
    assert [float(row["score"]) for row in rows] == pytest.approx(expected.max(axis=1), abs=1e-4)

    Path("images/a/bad.png").write_text("no image")
    assert rows_of(cli("predict", "model.npz", "images/a", status=1)) == rows
    assert "not a dgflow file" in cli("predict", "images/a/bad.png", "images/a", status=2)


def test_compare_goes_from_a_table_to_the_answer_and_keeps_its_config(project, cli):
    arguments = *sites("my table.csv"), "--accept", "unlabelled"
    quick = ("--methods", "linear", "--seeds", "1")
    first, again = (dgflow(project, "compare", *arguments, *quick) for _ in range(2))
    answer = first[first.index("Recommendation for my_table") :]
    assert "linear" in answer and "Expect about" in answer and again.endswith(answer)
    assert "Model: results/models/compare/my_table/recommended.npz\n" in answer
    assert answer.index("dgflow predict results/") < answer.index("Leaderboard on my_table")
    assert "This should take about" in first and "This should take" not in again
    assert answer.endswith("Report: results/report.html\n") and "Nothing to be done" in again

    assert "About the data" in answer and "labels that conflict" in answer

    written = Path("config.yaml").read_text()
    message = cli("compare", *arguments, "--decimal", ",", status=2)
    assert "these flags differ" in message
    assert "has no `compare` experiment on other" in cli("compare", "other", status=2)
    assert "among the data" in cli("compare", ".", status=2)
    assert Path("config.yaml").read_text() == written
