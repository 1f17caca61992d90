"""A stored project with regression, text and forward splits still opens. Its data are synthetic."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dgflow
from helpers import FIXTURES, stale

SALES = FIXTURES / "sales"


@pytest.fixture(autouse=True)
def stored_project(project):
    shutil.copy(SALES / "config.yaml", project)
    shutil.copy(SALES / "sales.csv", project)
    shutil.copytree(SALES / "format_3", project / "results", copy_function=shutil.copyfile)


def test_only_the_model_that_was_never_exported_is_missing():
    assert stale() == {"models/compare/sales/recommended.npz"}


def test_each_model_predicts_what_it_did():
    rows = pd.read_csv("sales.csv").head(5)
    stored = pd.read_csv(SALES / "format_3_predictions.csv")
    columns = ["value", "low", "high"]
    for name, expected in stored.groupby("model"):
        found = dgflow.load(Path("results/models/compare/sales", name)).predict_frame(rows)
        np.testing.assert_allclose(found[columns], expected[columns], atol=1e-3)
