import shutil

import pytest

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
