"""Tests of what `dgflow.compare` and `dgflow.run` do before they start a run."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dgflow
from dgflow.api.python import frames
from dgflow.api.python.keywords import read_dataset_keywords, write_keywords
from dgflow.api.python.messages import Outcome
from dgflow.api.python.paths import with_paths_from_project
from dgflow.cli.dataset_flags import FLAGS
from dgflow.console.run_status import RunningJob, RunStatus, Stage
from dgflow.console.screens import NotebookScreen
from dgflow.data.example import ReadingOptions
from dgflow.inputs.settings import READING_SETTINGS
from helpers import amounts, completed, image_files, surveyed, write_files

pytestmark = pytest.mark.usefixtures("project")


def stored(frame, name="data.arrow", caller_folder=".", **columns):
    frames.write_frame(frame, Path(name), ReadingOptions(columns=columns), Path(caller_folder))
    return Path(name)


def test_every_flag_about_the_dataset_is_a_keyword():
    assert set(FLAGS) == set(READING_SETTINGS)


def test_the_import_is_light_and_the_names_stay_functions(project):
    program = """
import sys, inspect, dgflow
assert not {"numpy", "pydantic", "rich"} & set(sys.modules)
import dgflow.cli.compare, dgflow.cli.run, dgflow.api.python.child
assert inspect.isfunction(dgflow.compare) and inspect.isfunction(dgflow.run)
assert not {"torch", "sklearn"} & set(sys.modules)
"""
    completed([sys.executable, "-c", program], project)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": 3}, "no argument `seed`. Did you mean 'seeds'"),
        ({"ignore_colums": ["f0"]}, "Did you mean 'ignore_columns'"),
        ({"seeds": [0, 1]}, "`seeds` should be a number of seeds"),
        ({"seeds": True}, "`seeds` should be a number of seeds"),
        ({"cores": 0}, "`cores` should be a number of cores"),
        ({"methods": {"linear": 1}}, "`methods` should be a name or a list of names"),
        ({"metric": np.mean}, "`metric` takes names and numbers"),
        ({"task": "regresion"}, "`task`: 'regresion' is not a choice"),
        ({"domain": np.zeros(3)}, "`domain` should be the name of one column"),
        ({"label": "a", "columns": {"label": "b"}}, "`label` is given twice"),
        ({"targets": ["--unlock"]}, "`targets` should be names"),
        ({"folder": None}, "`folder` should be a path"),
        ({"folder": "toy.csv"}, "toy.csv is a file"),
        ({"data": np.zeros((3, 3))}, "`data` should be a data frame or a path, not ndarray"),
        ({"data": pd.DataFrame()}, "the data frame is empty"),
        ({"data": "toi.csv"}, "toi.csv does not exist. Did you mean 'toy.csv'"),
        ({"data": "."}, "Pass a `folder` outside it"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_written(arguments, message):
    Path("toy.csv").touch()
    with pytest.raises(dgflow.DgflowError, match=message):
        dgflow.compare(**{"data": amounts(), "folder": "out"} | arguments)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "there is no config.yaml"),
        ({"config": "absent.yaml"}, "absent.yaml cannot be read"),
        ({"config": "."}, "pass it as `folder`"),
        ({"config": 3}, "`config` should be a path"),
        ({"target": "report"}, "Did you mean 'targets'"),
    ],
)
def test_a_bad_argument_of_run_is_named(arguments, message):
    with pytest.raises(dgflow.DgflowError, match=message):
        dgflow.run(**arguments)


def test_keywords_take_the_values_that_a_notebook_has_at_hand():
    settings = read_dataset_keywords(
        label=0, ignore_columns="notes", categorical=pd.Index([3, 4]), missing={"x": np.array([0])}
    )
    assert write_keywords(settings) == (
        "label='0', ignore_columns=['notes'], categorical=['3', '4'], missing={'x': ['0']}"
    )


def test_a_stored_frame_keeps_its_types():
    rng = np.random.default_rng(0)
    frame = amounts(width=1)
    n_rows = len(frame)
    frame["ward"] = pd.Categorical(rng.choice([10, 20, 30], n_rows))
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(99, size=n_rows), "D")
    frame["visits"] = pd.array(rng.choice([1, 2, 7, None], n_rows), "Int64")
    frame["smokes"] = pd.array(rng.choice([True, False, None], n_rows), "boolean")
    frame["mixed"] = rng.choice(np.array([1, "low", 2.5, "high", "mid"], object), n_rows)
    frame[7] = rng.normal(size=n_rows)

    summaries = surveyed(stored(frame)).column_summaries
    types = {column.name: column.type for column in summaries if column.role == "feature"}
    assert types == {
        "f0": "number",
        "ward": "category",
        "day": "date",
        "visits": "number",
        "smokes": "boolean",
        "mixed": "category",
        "7": "number",
    }
    missing_shares = {column.name: column.missing_share for column in summaries}
    assert missing_shares["visits"] == pytest.approx(frame["visits"].isna().mean())


def test_only_a_change_of_values_makes_another_frame():
    frame = amounts()
    frame.loc[3, "f0"] = np.nan
    first = stored(frame, "first.arrow")
    assert first.read_bytes() == stored(frame.copy()).read_bytes()
    assert frames.are_equal(first, stored(frame.set_axis(frame.index + 5)))
    frame.loc[3, "f0"] = 0
    assert not frames.are_equal(first, stored(frame))


def test_an_index_gives_roles_or_ids_and_never_a_feature():
    frame = amounts(width=1).rename(columns={"domain": "site"})
    frame["patient"] = np.arange(len(frame)) * 7
    indexed = frame.set_index(["site", "patient"])
    table = pd.read_feather(stored(indexed, domain="site"))
    assert list(table) == ["f0", "label", "site", "id"]
    assert table["id"].tolist() == frame["patient"].tolist()
    assert list(indexed) == ["f0", "label"]
    assert list(pd.read_feather(stored(frame.set_index("site")))) == ["f0", "label", "patient"]


def test_a_frames_images_are_found_from_the_callers_folder():
    files = image_files()
    write_files(Path("photos"), files)
    frame = pd.DataFrame([name.split("/")[:2] for name in files], columns=["domain", "label"])
    frame["file"] = [f"photos/{name}" for name in files]
    Path("out").mkdir()
    file = stored(frame, "out/data.arrow", caller_folder="..", path="file")
    survey = surveyed(file, columns={"path": "file"})
    assert sum(domain.size for domain in survey.domains.values()) == len(files)


def test_a_configs_paths_start_from_the_callers_folder(project):
    Path("toy.csv").touch()
    config = {"datasets": {"near": {"path": "toy.csv"}, "inside": {"path": "own.csv"}}}
    datasets = with_paths_from_project(config, project / "a" / "b")["datasets"]
    assert datasets == {"near": {"path": "../../toy.csv"}, "inside": {"path": "own.csv"}}
    assert config["datasets"]["near"]["path"] == "toy.csv"


def test_users_names_stay_text_in_a_notebook(project):
    name = "<img src=x>"
    row = dict.fromkeys(["dataset", "backbone", "method", "experiment"], name)
    row |= {"metric": "mae", "score": 12345.678, "worst_domain": None, "recommended": True}
    pd.DataFrame([row]).to_csv("board.csv", index=False)
    Path("summary.txt").write_text(f"Recommendation for {name}:\nUse {name}.\n")
    outcome = Outcome(leaderboard="board.csv", summary="summary.txt", warnings=[name])
    page = dgflow.Result(project, outcome)._repr_html_()
    assert "<img" not in page and "Use &lt;img src=x&gt;." in page and "12,346" in page

    class Shell:
        display_pub = property(lambda self: self)

        def publish(self, data, **options):
            self.html = data["text/html"]

    shell = Shell()
    status = RunStatus([Stage("Train", 1, 4)], "so far", [RunningJob("a", name, "0:00:01")], 0)
    NotebookScreen(shell).draw(status, {})
    assert "<img" not in shell.html and '<progress value="1" max="4"' in shell.html
