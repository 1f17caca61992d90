import pytest

from helpers import small_project, snakemake, tables_in


@pytest.fixture(scope="session")
def local_tables(tmp_path_factory):
    """The run tables of the small project, made here with this environment's libraries."""
    folder = small_project(tmp_path_factory.mktemp("local"))
    snakemake(folder, "linear_runs", "complexity_runs")
    return tables_in(folder)
