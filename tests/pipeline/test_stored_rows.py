"""Planning stores a table's rows, so that the job which writes its manifests need not read it."""

from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from dgflow.api.snakemake_call import SnakemakeCall
from dgflow.core.errors import DgflowError
from dgflow.data.readers.formats import DelimitedFile, base
from dgflow.inputs.jobs import ListDomains
from dgflow.inputs.survey import ROWS_FOLDER
from dgflow.pipeline.config import load_config
from dgflow.pipeline.plan import build_plan
from helpers import blobs, config_for, plan_of, run_job, snakemake, write_config

CONFIG = config_for("t.csv")


@pytest.fixture(autouse=True)
def table(project, monkeypatch):
    # In small blocks, the column `ward` has no type until the last domain is read.
    monkeypatch.setattr(base, "BLOCK_BYTES", 500)
    monkeypatch.setattr(base, "MIN_BYTES_PER_COLUMN", 1)
    arrays = blobs(sizes=(30, 30, 30), width=2)
    frame = pd.DataFrame(arrays.pop("X"), columns=["depth", "speed"]).assign(**arrays)
    frame["ward"] = [None] * 70 + ["east", "west"] * 10
    frame.to_csv("t.csv", index=False)


def write_manifests(plan):
    (job,) = plan.jobs.of(ListDomains)
    run_job(plan, job)
    return pd.concat(pq.read_table(part.output).to_pandas() for part in job.parts)


def test_the_job_does_not_read_the_table_and_leaves_no_copy(monkeypatch):
    plan = plan_of(CONFIG)
    monkeypatch.delattr(DelimitedFile, "__init__")
    manifests = write_manifests(plan)
    assert manifests.category_2.fillna("").tolist() == pd.read_csv("t.csv").ward.fillna("").tolist()
    assert list(ROWS_FOLDER.iterdir()) == []


@pytest.mark.parametrize("command", ["compare t.csv", "init --data t.csv"])
def test_the_rows_that_a_command_has_read_are_used_too(cli, monkeypatch, command):
    monkeypatch.setattr(SnakemakeCall, "execute", lambda call: 0)
    cli(*command.split())
    monkeypatch.delattr(DelimitedFile, "__init__")
    assert len(write_manifests(build_plan(load_config()))) == 90
    assert list(ROWS_FOLDER.iterdir()) == []


@pytest.mark.parametrize("damage", ["deleted", "cut short", "one byte"])
def test_without_sound_stored_rows_the_manifests_are_the_same(damage):
    plan = plan_of(CONFIG)
    (path,) = ROWS_FOLDER.iterdir()
    content = path.read_bytes()
    expected = write_manifests(plan)
    for manifest in Path("results/manifests/toy").iterdir():
        manifest.unlink()

    if damage == "cut short":
        path.write_bytes(content[:-100])
    elif damage == "one byte":
        path.write_bytes(content.replace(b"c/30", b"c/31"))
    pd.testing.assert_frame_equal(write_manifests(plan), expected)


def test_the_rows_of_another_version_of_the_table_are_not_used():
    plan = plan_of(CONFIG)
    pd.read_csv("t.csv").assign(depth=lambda frame: frame.depth + 1).to_csv("t.csv", index=False)
    plan_of(CONFIG)
    with pytest.raises(DgflowError, match="changed during this run"):
        write_manifests(plan)


def test_no_copy_is_left_when_the_manifests_are_fresh(project):
    write_manifests(plan_of(CONFIG))
    Path("t.csv").touch()
    write_config(project, CONFIG)
    snakemake(project, "results/indexes/manifests/toy.json")
    assert list(ROWS_FOLDER.iterdir()) == []
