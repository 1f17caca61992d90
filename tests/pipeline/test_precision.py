"""Which precision a job takes, and what a change of it redoes. Any CPU can imitate bfloat16."""

from pathlib import Path

import numpy as np
import pytest
import torch

from dgflow.core.errors import DgflowError
from dgflow.jobs.record import Provenance
from helpers import (
    blobs,
    config_for,
    dataset_of,
    experiment,
    image_files,
    run_here,
    stale,
    stored_project,
    write_files,
)

FEATURES = "results/features/toy/vit/{}.parquet"
RUN = "runs/linear/toy/vit/a/seed0/linear.npz"


@pytest.fixture
def with_bfloat16(monkeypatch):
    def give():
        monkeypatch.delenv("ONEDNN_MAX_CPU_ISA")
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)

    return give


@pytest.fixture
def images(project):
    write_files(stored_project(project) / "own", image_files())
    study = experiment("linear", backbones=["vit"], held_out=["a"])
    return lambda **settings: config_for("own", study, **settings)


def precisions(pattern):
    return [Provenance.read(file).precision for file in sorted(Path("results").glob(pattern))]


def test_a_precision_that_is_asked_for_redoes_the_features_and_what_rests_on_them(images):
    run_here(images(), "linear_runs", "models")
    exact = dataset_of("results/features/toy/vit").read_features()
    assert stale(images(precision="float32")) == stale(images()) == set()
    redone = stale(images(precision="bfloat16"))
    assert {RUN, "features/toy/vit/b.parquet", "models/linear/toy/vit.npz"} <= redone
    assert not any(name.startswith(("manifests", "weights")) for name in redone)

    run_here(images(precision="bfloat16"), "linear_runs", "models")
    assert precisions("features/toy/vit/*.parquet") == ["bfloat16"] * 3
    rounded = dataset_of("results/features/toy/vit").read_features()
    assert 0 < np.abs(rounded - exact).max() < 0.02 * np.abs(exact).max()
    assert stale(images(precision="bfloat16")) == stale(images()) == set()
    assert stale(images(precision="float32")) == redone


@pytest.mark.parametrize("left", ["a domain", "a job's note", "nothing"])
def test_a_domain_takes_the_precision_of_the_others_on_any_hardware(images, with_bfloat16, left):
    run_here(images(), FEATURES.format("a"))
    if left != "a domain":
        Path(FEATURES.format("a")).unlink()
    if left != "a job's note":
        Path("results/features/toy/vit/.precision").unlink()
    with_bfloat16()
    run_here(images(), FEATURES.format("b"))
    expected = "bfloat16" if left == "nothing" else "float32"
    assert set(precisions("features/toy/vit/*.parquet")) == {expected}


def test_domains_of_two_precisions_are_not_used_together(images, monkeypatch):
    run_here(images(), "features")
    run_here(images(precision="bfloat16"), FEATURES.format("a"))
    monkeypatch.setattr("dgflow.inputs.features.extract", lambda *_: None)
    with pytest.raises(DgflowError, match=r"float32.*bfloat16.*Set `precision`"):
        run_here(images(), "linear_runs")


@pytest.mark.parametrize(
    ("study", "own", "top", "offset", "expected"),
    [
        ("compare", None, "auto", 0, "bfloat16"),
        ("compare", None, "auto", 1000, "float32"),
        ("compare", None, "float32", 0, "float32"),
        ("variance", None, "auto", 0, "float32"),
        ("variance", None, "bfloat16", 0, "float32"),
        ("variance", "bfloat16", "float32", 0, "bfloat16"),
    ],
)
def test_the_precision_of_heads(project, with_bfloat16, study, own, top, offset, expected):
    with_bfloat16()
    data = blobs()
    np.savez("toy.npz", **data | {"X": data["X"] + offset})
    settings = {"methods": ["ERM"], "held_out": ["a"], "precision": own}
    settings |= {"normalise": "none"} if study == "compare" else {}
    run_here(config_for("toy.npz", experiment(study, **settings), precision=top), "trials")
    assert set(precisions("runs/**/ERM.*.npz")) == {expected}
    for precision in ("auto", "float32", "bfloat16"):
        again = config_for("toy.npz", experiment(study, **settings | {"precision": precision}))
        assert any("ERM.balanced" in name for name in stale(again)) == (
            precision not in ("auto", expected)
        )
