"""Features from environments that compute differently are never used together."""

import hashlib
import os
import shlex
import warnings
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import PIL
import pytest
from PIL import Image

import dgflow
import helpers
from dgflow.backbones.description import Encoding, Origin
from dgflow.backbones.encoder import RawPixels, encoder
from dgflow.backbones.probe import PROBE_IMAGE, probes_agree, to_probe
from dgflow.backbones.weights import fetch_weights
from dgflow.core.errors import DgflowError
from dgflow.inputs.jobs import Extraction, IndexSubset
from helpers import (
    config_for,
    experiment,
    image_files,
    plan_of,
    run_here,
    run_job,
    run_what_is_outdated,
    stale,
    write_config,
    write_files,
)

FEATURES = "results/features/toy/raw/{}.parquet"


@contextmanager
def another_pillow(resampling=Image.Resampling.NEAREST):
    """Imitate a version of Pillow that resizes with another filter."""
    resize = Image.Image.resize

    def resize_differently(image, size, *_):
        return resize(image, size, resampling)

    with (
        patch.object(Image.Image, "resize", resize_differently),
        patch.object(PIL, "__version__", "99.0"),
    ):
        yield


@pytest.fixture
def config(project):
    write_files(project / "data", image_files())
    settings = config_for("data", experiment("linear", held_out=["a"], log2_c=[0]))
    write_config(project, settings)
    return settings


def test_the_probe_image_is_the_one_that_stored_probes_were_made_from():
    assert hashlib.sha256(PROBE_IMAGE.read_bytes()).hexdigest()[:16] == "1c0ff36940fa2c20"


@pytest.mark.parametrize(
    ("library", "model"), [("timm", "resnet18.a1_in1k"), ("transformers", "facebook/dinov2-small")]
)
def test_a_real_backbones_probe_tells_rounding_from_a_real_difference(library, model):
    weights = fetch_weights(Origin(library, model, "", "main"), None)
    extractor = encoder(Encoding(library, model), weights, None, "cpu", threads=1)
    probe = extractor.probe()
    (in_a_batch,) = extractor([PROBE_IMAGE], Path.read_bytes, lambda count: None)
    assert probes_agree(probe, to_probe(in_a_batch))

    with another_pillow(Image.Resampling.BICUBIC):
        assert not probes_agree(probe, extractor.probe())

    extractor.mixed_precision = True
    assert extractor.probe() == probe

    # A GPU that computes in TF32 keeps as many bits of each weight as float16 does.
    extractor.backbone.half().float()
    rounded = extractor.probe()
    assert rounded != probe and probes_agree(probe, rounded)


def test_a_mixture_stops_with_its_domains_and_versions(config):
    run_here(config, FEATURES.format("a"), FEATURES.format("c"))
    with another_pillow():
        run_here(config, FEATURES.format("b"))
    with pytest.raises(DgflowError) as raised:
        run_what_is_outdated()
    assert f"\n  a and c: PIL {PIL.__version__}\n  b: PIL 99.0\n" in str(raised.value)
    assert not Path("results/runs").exists()


def test_a_subset_is_refused_only_if_it_is_mixed_itself(config):
    run_here(config, FEATURES.format("a"), FEATURES.format("c"))
    with another_pillow():
        run_here(config, FEATURES.format("b"))
    plan = plan_of(config)
    inputs = plan.units[0].inputs
    unmixed = inputs.subset(inputs.features("toy", "raw"), ("a", "c"))
    mixed = inputs.subset(inputs.features("toy", "raw"), ("a", "b"))
    assert isinstance(unmixed.spec, IndexSubset)
    run_job(plan, unmixed)
    # The remedy covers the domain outside the subset too, or the next index would stop again.
    with pytest.raises(DgflowError, match=r"a\.parquet \S+b\.parquet \S+c\.parquet$"):
        run_job(plan, mixed)


def test_other_versions_that_compute_alike_are_used_together(config):
    run_here(config, FEATURES.format("a"))
    with another_pillow(Image.Resampling.BILINEAR):
        run_what_is_outdated("linear_runs")
    assert Path("results/runs/linear/toy/raw/a/seed0/linear.npz").exists()


def test_features_without_a_probe_are_neither_refused_nor_made_again(config):
    with another_pillow(), patch.object(RawPixels, "probe", return_value=[]):
        run_here(config, FEATURES.format("a"))
    run_what_is_outdated("linear_runs", "models")
    assert not stale() and not Extraction.read(Path(FEATURES.format("a"))).probe


def test_a_mixture_from_a_cache_stops_and_the_command_in_the_message_mends_it(config, project):
    cache = project / "cache"
    cache.mkdir()
    environment = os.environ | {"SNAKEMAKE_OUTPUT_CACHE": str(cache)}
    odd = Path(FEATURES.format("b"))
    helpers.dgflow(project, "run", odd, "--cache", env=environment)
    entry = odd.resolve()
    assert entry.is_relative_to(cache)
    odd.unlink()
    with another_pillow():
        run_here(config, str(odd))
    odd.replace(entry)

    arguments = ("run", "linear_runs", "--cache")
    printed = helpers.dgflow(project, *arguments, env=environment, succeeds=False)
    assert "b: PIL 99.0" in printed and not list(project.glob("results/runs/**/*.npz"))
    command = next(line for line in printed.splitlines() if "--forcerun" in line)
    _, run, *options = shlex.split(command)
    helpers.dgflow(project, run, "linear_runs", *options, env=environment)
    assert len(list(project.glob("results/runs/**/linear.npz"))) == 1


@pytest.mark.parametrize("study", ["linear", "compare"])
def test_a_model_warns_in_an_environment_that_differs(config, study):
    if study == "compare":
        comparison = {"study": "compare", "datasets": ["toy"], "backbones": ["raw"]}
        config["experiments"] = [comparison | {"methods": ["linear"], "log2_c": [0]}]
    run_here(config, "models")
    (path,) = Path("results/models").rglob("*.npz")
    with warnings.catch_warnings(action="error"):
        labels = dgflow.load(path).predict("data/a/cat")
    with another_pillow(), pytest.warns(UserWarning, match="different features"):
        assert np.array_equal(dgflow.load(path).predict("data/a/cat"), labels)
