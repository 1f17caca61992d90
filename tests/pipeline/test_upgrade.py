"""A project as commit 648648e left it in format version 1, and the same in each later version."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torchvision.transforms import v2

import dgflow
from dgflow import DomainSVCCV
from dgflow.cli.main import main
from dgflow.core.digest import digest, file_digest
from dgflow.core.store import read_arrays
from dgflow.data.images import decode
from dgflow.jobs.freshness import Freshness
from dgflow.jobs.job import Spec
from dgflow.jobs.record import Provenance
from dgflow.migrate import headers
from dgflow.migrate.accepted import RECORD_FILE, load_accepted
from dgflow.pipeline.plan import inspect_results
from helpers import (
    PROJECT,
    blobs,
    edit_config,
    file_states,
    plan_of,
    run_job,
    scheduled,
    snakemake,
    stale,
    stored_project,
    write_files,
)

TRIAL = Path("results/runs/variance/images/vit/a/seed0/VREx.balanced/trial1.npz")
FOCAL = {
    f"runs/complexity/table/raw/a/seed0/Focal.balanced.{end}" for end in ("npz", "complexity.json")
}
# This model gave the labels 0, 1 and 2 as text, so it is exported again from its stored refit.
RETYPED = {"models/linear/table/raw.npz"}
VERSIONS = ["format_1", "format_2", "format_3"]


@pytest.fixture(params=VERSIONS)
def stored(project, request):
    return stored_project(project, request.param)


@pytest.fixture
def released(project):
    return stored_project(project, "format_1")


def assert_tables_are_the_releases():
    for expected in (PROJECT / "expected/tables").iterdir():
        found, released = pd.read_csv(Path("results/tables", expected.name)), pd.read_csv(expected)
        if "Score" in released:
            # The release gave the mean of two seeds' C, which is not on the grid.
            released = released.replace({"a": {34: 4, 2.125: 0.25}}).sort_values(
                "Score", ascending=False
            )
            found = found[found.Score != "log₂ C"].set_axis(released.index)
        if expected.name == "data_problems.csv":
            # The release did not say that it took the numbers 0, 1 and 2 for classes.
            (note,) = found.iloc[:, 2]
            assert "read as a class" in note and released.empty
            continue
        if "Claim" in released:
            # A claim is known by its number, which comes before its wording.
            for table in (found, released):
                table["Claim"] = table.Claim.str.split(".").str[0]
        wording = ["Notes", "note", "Interval", "statement", "measure"]
        columns = released.columns.drop(wording, errors="ignore")
        assert set(released) <= set(found)
        pd.testing.assert_frame_equal(found[columns], released[columns], obj=expected.name)


@pytest.mark.slow
def test_snakemake_computes_nothing_again_and_the_tables_keep_their_values(released):
    # Snakemake's own records of that release name other commands, params and inputs.
    records = json.loads((PROJECT / "format_1.snakemake.json").read_text())
    write_files(
        Path(".snakemake/metadata"), {n: json.dumps(r).encode() for n, r in records.items()}
    )
    kept = [f for f in Path("results").rglob("*.*") if f.is_file() and "predictions" not in f.parts]
    kept = [file for file in kept if file.relative_to("results").as_posix() not in RETYPED]
    before = [(file.stat().st_mtime_ns, file_digest(file)) for file in kept]
    snakemake(released)
    assert [(file.stat().st_mtime_ns, file_digest(file)) for file in kept] == before
    assert_tables_are_the_releases()
    for expected in PROJECT.glob("format_1/predictions/*/*/*"):
        found = Path("results", expected.relative_to(PROJECT / "format_1"))
        pd.testing.assert_frame_equal(pd.read_parquet(found), pd.read_parquet(expected))
    assert "Nothing to be done" in snakemake(released)


def upgrade():
    """Judges the old results and records the decisions, as the start of a real run does."""
    inspect_results(plan_of())
    load_accepted().save()


def test_a_dry_run_judges_old_results_without_writing(released):
    before = file_states(released)
    listed = scheduled(snakemake(released, "--dry-run"))
    assert file_states(released) == before
    folders = {output.split("/")[0] for output in listed}
    assert folders == {"indexes", "tables", "figures", "predictions", "models", "report.html"}


def test_accepted_results_need_neither_another_judgement_nor_their_inputs(released):
    upgrade()
    written = RECORD_FILE.stat().st_mtime_ns
    shutil.rmtree("results/features")
    # This is all that a job on a cluster does.
    freshness = Freshness()
    runs = [job for job in plan_of().jobs.of(Spec) if job.output.startswith("results/runs/")]
    assert runs and all(map(freshness.is_fresh, runs))
    upgrade()
    assert RECORD_FILE.stat().st_mtime_ns == written


def test_what_one_config_rejects_or_does_not_plan_is_accepted_under_a_later_one(released):
    original = Path("config.yaml").read_text()
    edit_config(released, lambda config: config["experiments"][0].update(seeds=[0]))
    edit_config(released, lambda config: config["experiments"][1].update(log2_c=[-2, 2, 8]))
    upgrade()
    assert "runs/linear/shapes/vit/x/seed0/linear.npz" in stale()
    Path("config.yaml").write_text(original)
    assert stale() - RETYPED == set()


def test_an_accepted_result_is_outdated_by_a_later_change(released):
    upgrade()
    Path("focal.py").write_text(Path("focal.py").read_text().replace("return ", "return 2 * "))
    assert stale() - RETYPED == FOCAL


def test_a_damaged_record_of_accepted_results_is_made_again(released):
    upgrade()
    record = RECORD_FILE.read_text()
    RECORD_FILE.write_text(record[:50])
    upgrade()
    assert RECORD_FILE.read_text() == record


def substances():
    files = (file for file in Path("results").glob("[!.]*/**/*") if file.is_file())
    return digest({file.as_posix(): Provenance.read(file).substance for file in files})


@pytest.mark.parametrize(
    ("version", "recorded"),
    [
        ("format_1", "45cbab0e62a64b852a0ebbddba97e798d3268bd50141a0e9e95227783f9e3999"),
        ("format_2", "769eff71c434801893ef9034a0d761b39350751ec9974502402d0aa52bcbd68a"),
    ],
)
def test_old_headers_keep_the_substance_that_derived_results_recorded(
    project, monkeypatch, version, recorded
):
    """The digests are those of commit ec8cc82, and a step to a later format must keep them."""
    stored_project(project, version)
    upgrade()
    assert substances() == recorded

    latest = headers.FORMAT_VERSION
    monkeypatch.setitem(headers.STEPS, latest, lambda header: header | {"new_field": 1})
    for module in ("migrate.headers", "jobs.record"):
        monkeypatch.setattr(f"dgflow.{module}.FORMAT_VERSION", latest + 1)
    assert substances() == recorded
    assert stale() - RETYPED == set()


def test_every_stored_result_is_fresh(stored):
    assert stale() == RETYPED, "A key has moved, which would discard users' results."


@pytest.mark.parametrize(
    ("model", "given", "expected"),
    [("table/raw", "table.csv", "table_labels"), ("shapes/vit", "images/a", "image_labels")],
)
def test_its_models_still_predict(stored, capsys, model, given, expected):
    assert main(["predict", f"results/models/linear/{model}.npz", given]) == 0
    Path("found.csv").write_text(capsys.readouterr().out)
    pd.testing.assert_frame_equal(
        pd.read_csv("found.csv", usecols=["id", "label", "score"]),
        pd.read_csv(PROJECT / f"expected/{expected}.csv"),
        atol=1e-4,
    )


@pytest.mark.parametrize("version", ["format_1", "format_2"])
def test_models_without_calibration_open_and_say_how_to_get_probabilities(project, cli, version):
    stored_project(project, version)
    model = dgflow.load(path := "results/models/linear/table/raw.npz")
    expected = pd.read_csv(PROJECT / "expected/table_labels.csv", dtype=str)
    assert model.predict(pd.read_csv("table.csv")).tolist() == expected.label.tolist()
    with pytest.raises(dgflow.DgflowError, match=r"delete its refit.npz.*`dgflow compare`"):
        model.predict_proba("table.csv")
    assert "no probabilities" in cli("predict", path, "table.csv", "--probabilities", status=2)

    Path("results/runs/linear/table/raw/refit.npz").unlink()
    assert stale() == {"runs/linear/table/raw/refit.npz", "models/linear/table/raw.npz"}


def test_settings_that_decide_nothing_discard_nothing(stored):
    def edit(config):
        config["backbones"]["vit"]["batch_size"] = 2
        config["datasets"]["shapes"]["sources"][0]["files"][0]["urls"] = ["http://127.0.0.1:9/new"]
        config["datasets"]["shapes"]["domains"]["x"] = 7
        config["datasets"]["table"]["ignore_columns"] = ["not there"]
        config["experiments"][0]["selection"] = ["domain_wise", "instance_wise"]
        config["experiments"][3] |= {"train_fraction": {"a": 0.1, "b": 0.5}, "loss_clip": 2}
        for experiment in config["experiments"][3:5]:
            experiment["anchor"] = {"b": 2, "c": 1}

    edit_config(stored, edit)
    assert stale() - RETYPED == {
        "runs/variance/table/raw/a/seed0/WeightingCorrection.proportional.npz"
    }


def test_what_changed_before_the_upgrade_is_redone(stored):
    Path("focal.py").write_text(Path("focal.py").read_text().replace("return ", "return 2 * "))
    edit_config(stored, lambda config: config["experiments"][1].update(log2_c=[-2, 2, 8]))
    Path("images/b/cat/0.png").unlink()
    cell = "runs/linear/shapes/vit"
    assert stale() - RETYPED == FOCAL | {
        f"{cell}/x/seed0/linear.npz",
        f"{cell}/refit.npz",
        "models/linear/shapes/vit.npz",
        "manifests/images/b.parquet",
        *(f"runs/variance/images/vit/a/seed0/VREx.balanced/trial{n}.npz" for n in (0, 1)),
    }


def test_a_run_of_a_built_in_algorithm_that_had_been_edited_is_not_taken_over(released):
    path = Path("results/runs/variance/table/raw/a/seed0/ERM.balanced.npz")
    header, arrays = read_arrays(path)
    edited = json.dumps(header | {"key": "of other code"}).encode()
    np.savez(path, header=np.frombuffer(edited, np.uint8), **arrays)
    assert stale() - RETYPED == {path.relative_to("results").as_posix()}


def test_other_weights_under_the_same_name_outdate_all_that_used_them(project):
    stored_project(project, "format_2")
    receipt = Path("results/weights/vit.json")
    receipt.write_text(json.dumps(json.loads(receipt.read_text()) | {"identity": "moved on"}))
    used = {
        str(f.relative_to("results")) for f in Path("results").rglob("*.[np]*") if "vit" in str(f)
    }
    assert stale() - RETYPED == {name for name in used if not name.startswith("predictions")}


def test_a_new_seed_joins_the_releases_runs(released):
    edit_config(released, lambda config: config["experiments"][0].update(seeds=[0, 1, 2]))
    snakemake(released, "linear_runs")
    versions = [
        read_arrays(f)[0]["format_version"]
        for f in sorted(Path("results/runs/linear/table").rglob("linear.npz"))
    ]
    assert versions == [1, 1, 3]
    assert stale() == {"models/linear/table/raw.npz"}


def as_pillow_rounds(images, requests):
    """The release's pixels, which differ from today's by a level or two."""
    augmentation = [
        v2.RandomResizedCrop(images.size, scale=(0.7, 1.0)),
        v2.RandomHorizontalFlip(),
        v2.ColorJitter(0.3, 0.3, 0.3, 0.3),
        v2.RandomGrayscale(),
    ]
    for rows, seed in requests:
        torch.manual_seed(seed or 0)
        steps = [v2.Resize([images.size] * 2)] if seed is None else augmentation
        transform = v2.Compose([*steps, v2.PILToTensor()])
        yield (
            torch.stack([transform(decode(images.read(row)).convert("RGB")) for row in rows]) / 255
        )


@pytest.mark.parametrize("steps", [5, 7])
def test_a_fine_tune_goes_on_from_the_releases_checkpoint_if_it_fits(
    released, capsys, monkeypatch, steps
):
    monkeypatch.setattr("dgflow.backbones.loading.Images.load", as_pillow_rounds)
    _, expected = read_arrays(TRIAL)
    TRIAL.unlink()
    shutil.copy(PROJECT / "format_1.resume", TRIAL.with_suffix(".resume"))
    edit_config(released, lambda config: config["experiments"][4].update(steps=steps))
    plan = plan_of()
    inspect_results(plan)
    for output in ("results/indexes/manifests/images.json", str(TRIAL)):
        run_job(plan, plan.jobs.by_output[output])
    if steps == 5:
        assert "Resuming after step 2" in capsys.readouterr().out
        found = read_arrays(TRIAL)[1]["trial1/losses"]
        np.testing.assert_allclose(found, expected["trial1/losses"], atol=1e-4)
    else:
        assert "Starting over" in capsys.readouterr().out


def test_a_fine_tune_goes_on_from_a_checkpoint_of_format_2(project, capsys):
    stored_project(project, "format_2")
    TRIAL.unlink()
    shutil.copy(PROJECT / "format_2.resume", TRIAL.with_suffix(".resume"))
    plan = plan_of()
    run_job(plan, plan.jobs.by_output[str(TRIAL)])
    assert "Resuming after step 2" in capsys.readouterr().out
    # The release that wrote the checkpoint gives these losses when it is not interrupted.
    last_losses = read_arrays(TRIAL)[1]["trial1/losses"][-1]
    np.testing.assert_allclose(last_losses, [0.506205, 0.862647, 0.681466, 0.5292], atol=1e-4)


def test_an_estimator_pickled_by_the_release_loads():
    data = blobs()
    model = DomainSVCCV([1.0]).fit(data["X"], data["label"], data["domain"])
    del model.temperature_
    as_released = pickle.dumps(model, 0).replace(b"dgflow.svc.", b"dgflow.linear.")
    assert (
        pickle.loads(as_released).predict(data["X"]).tolist() == model.predict(data["X"]).tolist()
    )
    with pytest.raises(ValueError, match="predates probabilities"):
        pickle.loads(as_released).predict_proba(data["X"])
