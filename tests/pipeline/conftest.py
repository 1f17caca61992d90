import shutil

import pytest

from dgflow.cli.main import main
from helpers import copy_checkout, small_project, snakemake


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A small project after a clean run on two cores, with its own copy of the code."""
    folder = small_project(tmp_path_factory.mktemp("finished"))
    snakemake(folder, checkout=copy_checkout(folder / "code"))
    return folder


@pytest.fixture
def moved(finished, tmp_path):
    """That project in another folder, to be changed."""
    return shutil.copytree(finished, tmp_path / "moved here")


@pytest.fixture
def cli(capsys, monkeypatch):
    """Gives what a command printed, or its error. Its standard error is kept as `cli.said`."""
    # Pytest must keep its own signal handlers.
    monkeypatch.setattr("dgflow.pipeline.stopping.stop_on_signals", lambda: None)

    def call(*words, status=0):
        capsys.readouterr()
        found, printed = main(list(map(str, words))), capsys.readouterr()
        assert found == status, printed.err
        call.said = printed.err
        return printed.err if status == 2 else printed.out

    return call
