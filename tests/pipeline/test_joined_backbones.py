"""Backbones that are joined into one set of features, as in `backbones: [a+b]`."""

import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml
from scipy.special import softmax
from sklearn.preprocessing import normalize

import dgflow
from dgflow.backbones.joining import join_features
from dgflow.core.names import slug
from dgflow.core.parquet import read_chunks, read_metadata, write_parquet
from dgflow.core.store import read_arrays
from dgflow.inputs.jobs import ExtractFeatures, IndexFeatures, JoinFeatures
from dgflow.studies.shared.jobs import WriteReport
from helpers import (
    edit_config,
    experiment,
    picture,
    plan_of,
    run_here,
    run_what_is_outdated,
    scheduled,
    snakemake,
    stale,
    stored_project,
    write_config,
)

pytestmark = pytest.mark.xdist_group("joined_backbones")

JOINED = slug("large+vit")
FEATURES = Path("results/features/images")
MODELS = Path("results/models")
COMPARISON = experiment("compare", ["images"], ["vit+large"], methods=["linear"], log2_c=[0, 4])


def joined_project(folder):
    """Write a project whose two backbones differ in their image size and preprocessing."""
    config = yaml.safe_load((stored_project(folder) / "config.yaml").read_text())
    vit = config["backbones"]["vit"]
    config["backbones"]["large"] = vit | {"image_size": 12, "mean": [0.1, 0.2, 0.3]}
    study = experiment("linear", ["images"], ["vit+large"], held_out=["a"])
    config["experiments"] = [COMPARISON, study]
    write_config(folder, config)
    return folder


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with chdir(joined_project(tmp_path_factory.mktemp("joined"))):
        run_here(None, str(MODELS / f"compare/images/{JOINED}/linear.npz"), "models")
        return Path.cwd()


@pytest.fixture
def copied(finished, project):
    return shutil.copytree(finished, project, dirs_exist_ok=True)


def stored_features(backbone, domain="a"):
    table = pd.read_parquet(FEATURES / backbone / f"{domain}.parquet").sort_values("id")
    return table.id.tolist(), np.stack(table.features)


def independent_join(domain="a"):
    ids, large = stored_features("large", domain)
    _, vit = stored_features("vit", domain)
    # Each of the two parts has length 2, so the eight features have a mean square of 1.
    return ids, 2 * np.hstack([normalize(large), normalize(vit)])


def planned_with(backbones, config=None, **settings):
    study = COMPARISON | {"backbones": backbones} | settings
    return plan_of({"experiments": [study]} | (config or {}))


def test_every_part_weighs_the_same_whatever_its_scale_and_width():
    narrow = np.array([[3e30, 4e30], [0, 0]], np.float32)
    wide = np.array([[0, 0, 0, 0, 0, 1e-30], [1, 1, 1, 1, 0, 0]], np.float32)
    expected = [[1.2, 1.6, 0, 0, 0, 0, 0, 2], [0, 0, 1, 1, 1, 1, 0, 0]]
    np.testing.assert_allclose(join_features([narrow, wide]), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "model_file", [f"compare/images/{JOINED}/linear.npz", f"linear/images/{JOINED}.npz"]
)
def test_a_model_gives_images_the_probabilities_of_their_stored_features(copied, model_file):
    ids, features = independent_join()
    np.testing.assert_allclose(stored_features(JOINED)[1], features, atol=1e-6)
    header, arrays = read_arrays(MODELS / model_file)
    scores = features @ arrays["coef"].T + arrays["intercept"]
    expected = softmax(scores / header["calibration"]["temperature"], axis=1)
    assert np.ptp(expected[:, 0]) > 0.01

    shutil.rmtree("vit")
    model = dgflow.load(MODELS / model_file)
    images = [Path("images", name) for name in ids]
    np.testing.assert_allclose(model.predict_proba(images), expected, atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(features), expected, atol=1e-4)
    assert "linear on large+vit," in repr(model)


def test_the_order_of_the_parts_and_adding_one_alone_redo_nothing(copied):
    def respell(config):
        config["experiments"][0]["backbones"] = ["large + vit", "vit+large"]
        config["experiments"][1]["backbones"] = ["large+vit", "vit"]

    before = stale()
    edit_config(copied, respell)
    assert all("/linear/images/vit" in f"/{output}" for output in stale() - before)
    assert len(plan_of().jobs.of(ExtractFeatures)) == 6


def test_a_changed_domain_is_the_only_one_to_be_extracted_and_joined_again(copied):
    picture(np.random.default_rng(1)).save("images/b/cat/0.png")
    printed = snakemake(copied, "--dry-run", "models")
    assert "Exception" not in printed
    features = {output for output in scheduled(printed) if output.startswith("features/")}
    assert features == {f"features/images/{name}/b.parquet" for name in ("large", "vit", JOINED)}


def test_swapping_the_parts_definitions_redoes_the_join(copied):
    backbones = yaml.safe_load(Path("config.yaml").read_text())["backbones"]
    swapped = {"backbones": {"vit": backbones["large"], "large": backbones["vit"] | {"mean": None}}}
    (before, *_), (after, *_) = (plan_of(edit).jobs.of(JoinFeatures) for edit in ({}, swapped))
    assert {job.planned_key for job in before.upstream} == {
        job.planned_key for job in after.upstream
    }
    assert before.planned_key != after.planned_key


def rewrite(file, change_rows=lambda rows: rows, **fields):
    rows = pa.concat_tables(read_chunks(file))
    write_parquet(file, read_metadata(file) | fields, [change_rows(rows)])


def test_parts_that_store_their_rows_in_different_orders_are_matched(copied):
    rewrite(FEATURES / "vit/a.parquet", lambda rows: rows[::-1])
    (FEATURES / JOINED / "a.parquet").unlink()
    assert run_what_is_outdated("features") == {"joined_features"}
    np.testing.assert_allclose(stored_features(JOINED)[1], independent_join()[1], atol=1e-6)


def test_a_part_from_another_environment_stops_the_run(copied):
    rewrite(FEATURES / "vit/b.parquet", probe=[1.0, 2.0, 3.0, 4.0])
    with pytest.raises(dgflow.DgflowError, match=r"images/vit .* different environments"):
        run_what_is_outdated("models")


def test_a_run_on_some_domains_checks_the_parts_of_just_those(project):
    joined_project(project)
    plan = plan_of()
    inputs = plan.units[0].inputs
    subset = inputs.subset(plan.jobs.of(IndexFeatures)[-1], ("a", "c"))
    checked = {Path(file.output) for part in subset.inputs["parts"] for file in part.upstream}
    assert checked == {
        FEATURES / part / f"{domain}.parquet" for part in ("large", "vit") for domain in "ac"
    }


def test_two_names_for_one_network_are_not_joined(copied):
    edit_config(copied, lambda config: config["backbones"].update(large=config["backbones"]["vit"]))
    with pytest.raises(dgflow.DgflowError, match="'large' and 'vit' give the same features"):
        run_what_is_outdated("features")


@pytest.mark.parametrize(
    ("backbones", "settings", "message"),
    [
        (["vit+larg"], {}, r"unknown backbone 'larg' in 'vit\+larg'. Did you mean 'large'\?"),
        (["vit+"], {}, "needs a backbone on each side"),
        (["vit+large+vit"], {}, "joins 'vit' with itself"),
        (["raw+vit"], {"datasets": ["table"]}, "features, not images. Use .* 'raw' alone"),
        (["vit+large"], {"finetune": True}, r"finetune: 'large\+vit' is a joined backbone"),
    ],
)
def test_a_join_that_cannot_be_made_is_explained(project, backbones, settings, message):
    joined_project(project)
    with pytest.raises(dgflow.DgflowError, match=message):
        planned_with(backbones, **settings)


def test_a_backbone_whose_own_name_has_a_plus_is_not_split(project):
    joined_project(project)
    config = {"backbones": {"large+vit": {"library": "raw", "image_size": 2}}}
    plan = planned_with(["large+vit"], config)
    assert not plan.jobs.of(JoinFeatures)
    assert {job.spec.encoding.shape for job in plan.jobs.of(ExtractFeatures)} == {(2, 2, 3)}
    with pytest.raises(dgflow.DgflowError, match=r"your own backbone 'large\+vit'"):
        planned_with(["vit+large"], config)


@pytest.mark.parametrize(
    ("display_names", "shown"),
    [({}, None), ({"vit": "ViT"}, "large + ViT"), ({"vit": "ViT", "vit+large": "Both"}, "Both")],
)
def test_a_joined_backbone_is_displayed_by_its_own_name_or_its_parts(project, display_names, shown):
    joined_project(project)
    plan = planned_with(["vit+large"], {"display_names": display_names})
    (report,) = plan.jobs.of(WriteReport)
    assert report.spec.display_names.get("large+vit") == shown


def test_costs_follow_the_network_and_its_image_size(project):
    joined_project(project)
    # The name does not decide: this `dinov2_small` is a ResNet-50 at half the usual size.
    redefined = {
        "dinov2_small": {"library": "timm", "model": "resnet50.a1_in1k", "image_size": 112}
    }
    plan = planned_with(["dinov2_small+resnet18_a1", "resnet50_a1"], {"backbones": redefined})
    inputs = plan.units[0].inputs
    assert inputs.width("images", "dinov2_small+resnet18_a1") == 2048 + 512
    # Every extraction is given one second to start.
    seconds = {job.names.backbone: job.cost.seconds - 1 for job in plan.jobs.of(ExtractFeatures)}
    assert seconds["resnet50_a1"] == pytest.approx(4 * seconds["dinov2_small"], rel=0.1)
    assert seconds["resnet50_a1"] > 2 * seconds["resnet18_a1"]


def test_with_both_only_the_frozen_methods_run_on_a_joined_backbone(project):
    joined_project(project)
    plan = planned_with(["vit", "vit+large"], methods=["ERM"], finetune="both")
    methods = {unit.names.backbone: set(unit.runs_by_method) - {"constant"} for unit in plan.units}
    assert methods == {"vit": {"ERM", "ERM+finetune"}, "large+vit": {"ERM"}}
