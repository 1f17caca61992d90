"""A model whose features come from several backbones, frozen and fine-tuned."""

from contextlib import chdir
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import normalize

import dgflow
from dgflow.backbones.extractor import Extractor
from dgflow.backbones.networks import load_backbone
from dgflow.core.store import array_names, read_arrays, write_arrays
from dgflow.data.preprocessing import Preprocessing
from dgflow.jobs.context import JobContext, JobRequest
from dgflow.methods.dense import DensePredictor
from dgflow.methods.feature_source import distinct_sources, frozen_feature_set
from dgflow.models.export import list_backbones, write_model
from dgflow.models.record import SavedModel
from dgflow.studies.compare.jobs import ExportRecommended
from helpers import experiment, run_here, stored_project

pytestmark = pytest.mark.xdist_group("several_backbones")

FEATURES = Path("results/features/images")
WIDTH = 4 + (4 + 27) + 4
COEF = np.random.default_rng(0).normal(size=(2, WIDTH))


def source_of(backbone):
    (source,) = frozen_feature_set(backbone, FEATURES / backbone / "a.parquet")
    return source


def with_doubled_output(source):
    """Return the source as if fine-tuning had doubled its features, by its last layer."""
    network = load_backbone(source.encoding, source.pretrained, Path("vit"))
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    for name in ("network.model.layernorm.weight", "network.model.layernorm.bias"):
        weights[name] = 2 * weights[name]
    return replace(source, tuned_weights=weights, probe=[])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A project with model.npz, which takes vit, vit joined with pixels, and a fine-tuned vit."""
    with chdir(stored_project(tmp_path_factory.mktemp("several"))):
        study = experiment("compare", ["images"], ["vit", "raw"], methods=["linear"])
        config = {"experiments": [study], "backbones": {"raw": {"image_size": 3}}}
        plan = run_here(config, "features")
        vit = source_of("vit")
        feature_sets = [(vit,), (source_of("vit"), source_of("raw")), (with_doubled_output(vit),)]
        backbones, positions = list_backbones(feature_sets)
        model = SavedModel(
            classes=["cat", "dog"],
            log2_c=0,
            converged=True,
            backbone=backbones[0],
            other_backbones=backbones[1:],
            feature_sets=positions,
            normalise="none",
            feature_names=(),
        )
        (job,) = plan.jobs.of(ExportRecommended)
        request = replace(JobRequest.from_job(job), outputs=[Path("model.npz")], inputs={})
        write_model(
            JobContext(request, plan.runtime, threads=1),
            model,
            Preprocessing(),
            DensePredictor.from_arrays({"coef": COEF, "intercept": np.zeros(2)}),
            embed_backbone=True,
            tuned_weights=[source.tuned_weights for source in distinct_sources(feature_sets)],
        )
        return Path.cwd()


def test_sources_are_equal_if_they_compute_the_same_features(folder):
    with chdir(folder):
        vit = source_of("vit")
        tuned = with_doubled_output(vit)
        assert {(vit,), (replace(vit, name="other"),), (source_of("vit"),)} == {(vit,)}
        assert len({vit, tuned, deepcopy(tuned), source_of("raw")}) == 3
        negated = {name: -array for name, array in tuned.tuned_weights.items()}
        assert tuned != replace(tuned, tuned_weights=negated)


def test_the_sets_are_side_by_side_and_each_backbone_is_stored_and_run_once(folder, monkeypatch):
    prefixes = {name.split("/")[0] for name in array_names(folder / "model.npz")}
    assert prefixes == {"backbone", "backbone2", "coef", "intercept"}

    batch_sizes = []
    extract = Extractor._extract

    def counting_extract(extractor, batch):
        batch_sizes.append(len(batch.pixels))
        return extract(extractor, batch)

    monkeypatch.setattr(Extractor, "_extract", counting_extract)
    stored = pd.read_parquet(folder / FEATURES / "vit/a.parquet")
    vit = np.stack(stored.features)
    pixels = np.stack(pd.read_parquet(folder / FEATURES / "raw/a.parquet").features)
    joined = np.sqrt((4 + 27) / 2) * np.hstack([normalize(vit), normalize(pixels)])
    expected = np.hstack([vit, joined, 2 * vit]) @ COEF.T

    model = dgflow.load(folder / "model.npz")
    answers = model.predict_frame([folder / "images" / name for name in stored.id])
    np.testing.assert_allclose(answers.score, expected.max(axis=1), atol=1e-4)
    assert sum(batch_sizes) == 2 * len(stored)
    assert "linear on vit and vit+raw," in repr(model)


@pytest.mark.parametrize(
    ("fields", "second_backbone", "message"),
    [
        ({"feature_sets": [[0], [0, 1], [3]]}, {}, "the position of each backbone"),
        ({"feature_sets": [[0], [0, 1]]}, {}, "the position of each backbone"),
        ({"feature_sets": [[0], [1, 1], [2]]}, {}, "one or more different backbones"),
        ({"feature_sets": [[0, 1], [], [2]]}, {}, "one or more different backbones"),
        ({"feature_sets": [[0, 1], [2], [2]]}, {}, "all be different"),
        ({"feature_sets": [[0, 1], [2]]}, {}, "backbones give 35 features, but its weights take"),
        ({}, {"architecture": None}, "`other_backbones.1.architecture` must be given"),
        ({}, {"path": "elsewhere"}, "`other_backbones.1.path` must be null"),
        ({}, {"weights": None}, "unless all backbones take images"),
    ],
)
def test_a_wrong_header_is_refused(folder, tmp_path, fields, second_backbone, message):
    header, arrays = read_arrays(folder / "model.npz")
    header["other_backbones"][1] |= second_backbone
    write_arrays(tmp_path / "edited.npz", header | fields, arrays)
    with pytest.raises(dgflow.DgflowError, match=message):
        dgflow.load(tmp_path / "edited.npz").predict(folder / "images/a")


def test_each_backbone_needs_its_own_arrays(folder, tmp_path):
    header, arrays = read_arrays(folder / "model.npz")
    kept = {name: array for name, array in arrays.items() if not name.startswith("backbone2/")}
    write_arrays(tmp_path / "edited.npz", header, kept)
    with pytest.raises(dgflow.DgflowError, match="whose names start with 'backbone2/'"):
        dgflow.load(tmp_path / "edited.npz")
