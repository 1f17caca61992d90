"""Models of the last release keep predicting, and say how to get what they lack."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

import dgflow
from dgflow.core.digest import file_digest
from helpers import FIXTURES, OWN_ESTIMATOR, stored_project
from helpers import dgflow as command

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def trained_files():
    folders = [Path("results", name) for name in ("features", "runs", "refits")]
    return {file: file_digest(file) for folder in folders for file in folder.rglob("[!.]*.*[zt]")}


def follow_the_advice(project, path, inputs):
    """Runs the command that the old model's message gives, and checks the new model."""
    old_model = dgflow.load(path)
    old_labels = old_model.predict(inputs)
    with pytest.raises(dgflow.DgflowError, match="earlier") as refusal:
        old_model.predict_frame(inputs, target_accuracy=0.5)
    (advice,) = re.findall(r"`dgflow (run [^`]+)`", str(refusal.value))
    if "delete its refit.npz" in str(refusal.value):
        Path(path.replace("models", "runs").removesuffix(".npz"), "refit.npz").unlink()

    command(project, *shlex.split(advice))
    table = dgflow.load(path).predict_frame(inputs, target_accuracy=0.5, unusual=True)
    assert table.label.astype(str).tolist() == old_labels.astype(str).tolist()
    assert not table.review.all()


def test_a_comparisons_model_is_made_again_without_any_training(project):
    stored_project(project)
    Path("logistic.py").write_text(OWN_ESTIMATOR)
    shutil.copy(FIXTURES / "comparison/format_2.yaml", "config.yaml")
    shutil.copytree(FIXTURES / "comparison/format_2", "results", copy_function=shutil.copyfile)
    before = trained_files()
    with pytest.warns(UserWarning, match="review .* only 2 domains"):
        follow_the_advice(
            project, "results/models/compare/table/raw/ERM.npz", pd.read_csv("table.csv")
        )
    assert trained_files() == before


def test_a_model_of_the_linear_study_is_made_again_by_its_refit_alone(project):
    stored_project(project, "format_2")
    before = trained_files()
    follow_the_advice(project, "results/models/linear/table/raw.npz", pd.read_csv("table.csv"))
    changed = {file for file, digest in trained_files().items() if before.get(file) != digest}
    assert changed == {Path("results/runs/linear/table/raw/refit.npz")}


def test_a_model_outside_its_project_still_says_how_to_make_it_again(project):
    shutil.copy(FIXTURES / "models/linear.npz", "shipped.npz")
    with pytest.raises(dgflow.DgflowError, match="--force PATH`, where PATH is its file"):
        dgflow.load("shipped.npz").predict_frame([], target_accuracy=0.9)
