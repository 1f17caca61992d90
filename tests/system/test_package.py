"""dgflow installed outside the checkout. Its dependencies are borrowed from this environment."""

import site
import subprocess
import sys
import venv

import pandas as pd
import pytest

from helpers import ROOT, completed, copy_checkout, needs, small_project, tables_in


def installed(folder, requirement):
    venv.create(folder)
    (packages,) = folder.glob("lib/*/site-packages")
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install"]
    completed([*pip, "--no-deps", requirement], folder)
    # A plain path, so that this environment's own link to the checkout is not followed.
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    where = "import dgflow; print(dgflow.__file__)"
    assert str(packages) in completed([folder / "bin" / "python", "-c", where], folder)
    return folder / "bin" / "dgflow"


def from_wheel(folder):
    completed([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT], ROOT)
    return next(folder.glob("*.whl"))


def from_git(folder):
    copy_checkout(folder, "pyproject.toml", "README.md", "LICENSE", ".gitignore")
    identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    for words in (["init"], ["add", "."], [*identity, "commit", "--message", "All"]):
        subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [from_wheel, pytest.param(from_git, marks=needs("git"))])
def test_init_and_run_work_in_a_folder_with_a_space(tmp_path, source, local_tables):
    program = installed(tmp_path / "an env", source(tmp_path / "source"))
    (folder := tmp_path / "my project").mkdir()
    completed([program, "init"], folder)
    assert "write_report" in completed([program, "run", "--dry-run"], folder)
    features = "results/features/rotated_mnist_5k/raw/15.parquet"
    completed([program, "run", features], folder)
    assert len(pd.read_parquet(folder / features)) == 834

    if source is from_wheel:
        folder = small_project(tmp_path / "own data")
        assert "Report: results/report.html" in completed([program, "run"], folder)
        assert local_tables.items() <= tables_in(folder).items()
        completed([program, "run", "--report", "workflow.html"], folder)
        assert "linear_curves.png" in (folder / "workflow.html").read_text()
