"""Damaged results, and results of inputs that changed during the run, are never called current."""

from pathlib import Path

import numpy as np
import pytest

from dgflow.core import memo
from dgflow.core.errors import DgflowError
from dgflow.core.store import read_arrays, write_arrays
from dgflow.jobs.freshness import Freshness
from dgflow.jobs.integrity import forget_checksums
from dgflow.pipeline import tidying
from dgflow.pipeline.changes import changed_inputs
from helpers import (
    OWN_ALGORITHM,
    blobs,
    config_for,
    dgflow,
    experiment,
    image_files,
    jobs_needed_for,
    plan_of,
    run_here,
    run_job,
    snakemake,
    write_config,
    write_files,
)

pytestmark = pytest.mark.usefixtures("project")
MODEL = Path("results/models/linear/toy/raw.npz")
PREDICTIONS = Path("results/predictions/linear/toy/raw.parquet")
TABLE = Path("results/tables/linear_runs.csv")
FEATURES = "results/features/toy/raw/b.parquet"


def linear_config():
    np.savez("toy.npz", **blobs())
    return config_for("toy.npz", experiment("linear", held_out=["a"]))


def is_fresh(plan, path):
    return Freshness().is_fresh(plan.jobs.by_output[str(path)])


def flip_a_byte(content):
    damaged = bytearray(content)
    damaged[len(content) // 10] ^= 1
    return damaged


def test_a_damaged_table_model_or_file_of_predictions_is_not_fresh():
    plan = run_here(linear_config(), "linear_runs", "models", "predictions")
    for path in (TABLE, MODEL, PREDICTIONS):
        content = path.read_bytes()
        for damaged in (b"", content[:-9], flip_a_byte(content)):
            path.write_bytes(damaged)
            assert not is_fresh(plan, path)
        path.write_bytes(content)
        assert is_fresh(plan, path)

    header, arrays = read_arrays(MODEL)
    write_arrays(MODEL, header, {**arrays, "coef": 0 * arrays["coef"]})
    assert not is_fresh(plan, MODEL)


def test_a_model_without_a_checksum_is_kept_unless_an_array_is_damaged():
    plan = run_here(linear_config(), "models")
    forget_checksums([MODEL])
    assert is_fresh(plan, MODEL)
    coefficients = read_arrays(MODEL)[1]["coef"].tobytes(order="A")
    MODEL.write_bytes(MODEL.read_bytes().replace(coefficients, bytes(len(coefficients))))
    assert not is_fresh(plan, MODEL)


def test_every_edit_of_a_table_is_kept(capsys):
    for edit, name in (("first", "linear_runs.csv"), ("second", "linear_runs.2.csv")):
        plan = run_here(linear_config(), "linear_runs")
        TABLE.write_text(edit)
        tidying.remove_outdated_documents(plan, Freshness())
        assert not TABLE.exists()
        assert Path("results/altered/tables", name).read_text() == edit
        assert f"moved to results/altered/tables/{name}" in capsys.readouterr().err


def test_plain_snakemake_makes_a_damaged_model_and_table_again(project):
    write_config(project, linear_config())
    run_here(None, "linear_runs", "models")
    table = TABLE.read_text()
    TABLE.write_text(table[:20])
    MODEL.write_bytes(flip_a_byte(MODEL.read_bytes()))
    assert snakemake(project, "linear_runs", "models").count("was damaged or edited") == 2
    assert TABLE.read_text() == table
    assert read_arrays(MODEL)[1]["coef"].any()


def test_each_kind_of_input_is_seen_to_change_but_not_by_being_touched():
    write_files(Path("toy"), image_files())
    Path("weights.pt").write_bytes(b"weights")
    Path("scale.txt").write_text("1")
    Path("focal.py").write_text("TRACKED_FILES = ['scale.txt']\n" + OWN_ALGORITHM)
    config = config_for(
        "toy",
        experiment("compare", backbones=["mine"], methods=["Focal+SWAD"]),
        backbones={"mine": {"library": "torchvision", "model": "resnet18", "path": "weights.pt"}},
        algorithms={"Focal": {"path": "focal.py"}},
    )
    plan = plan_of(config)
    edits = {
        "toy/b/cat/0.png": "the dataset 'toy'",
        "weights.pt": "the weights of 'mine'",
        "scale.txt": "the algorithm 'Focal'",
        "focal.py": "the algorithm 'Focal'",
    }
    for name, description in edits.items():
        content = Path(name).read_bytes()
        Path(name).write_bytes(content + b"print(1)")
        assert changed_inputs(plan) == [description]
        Path(name).write_bytes(content)
        assert changed_inputs(plan) == []


def test_an_image_that_is_edited_after_it_was_listed_gives_no_features():
    write_files(Path("toy"), image_files())
    plan = run_here(config_for("toy"), "results/indexes/manifests/toy.json")
    Path("toy/b/cat/0.png").write_bytes(image_files(seed=1)["b/cat/0.png"])
    with pytest.raises(DgflowError, match=r"0\.png changed during this run"):
        run_job(plan, jobs_needed_for(plan, [FEATURES])[-1])
    assert not Path(FEATURES).exists()


def test_a_run_during_which_the_data_changes_fails_and_the_next_is_right(project):
    config = linear_config()
    np.savez("new.npz", **blobs(seed=1))
    # Training begins after the data was read, and this algorithm then replaces it.
    swap = "import os\nif os.path.exists('new.npz'):\n    os.replace('new.npz', 'toy.npz')\n"
    Path("swap.py").write_text(swap + OWN_ALGORITHM)
    config["algorithms"] = {"Swap": {"path": "swap.py"}}
    config["experiments"] = [experiment("compare", methods=["Swap"], held_out=["a"], trials=1)]
    write_config(project, config)

    printed = dgflow(project, "run", "trials", succeeds=False)
    last_line = printed.splitlines()[-1]
    assert last_line.startswith("dgflow: the dataset 'toy' changed during this run"), printed
    table = Path("results/tables/trials.csv")
    assert not table.exists()
    freshness = Freshness()
    assert not any(freshness.is_fresh(job) for job in jobs_needed_for(plan_of(), ["trials"]))


def test_a_clusters_job_does_not_store_old_features_under_the_key_of_new_data(project):
    write_config(project, linear_config())
    run_here(None, "results/indexes/manifests/toy.json")
    np.savez("toy.npz", **blobs(seed=1))
    as_on_a_node = ("--mode", "remote", "--force", "--allowed-rules", "extract_features")
    assert "changed during this run" in snakemake(project, FEATURES, *as_on_a_node, succeeds=False)
    assert not Path(FEATURES).exists()


def test_an_answer_is_not_cached_if_a_file_changed_after_it_was_read():
    file = Path("image.txt")
    file.write_text("old")

    def read_and_then_edit():
        content = file.read_text()
        file.write_text("new")
        return content, [file]

    assert memo.cached("content", [], read_and_then_edit) == "old"
    assert memo.cached("content", [], read_and_then_edit) == "new"
