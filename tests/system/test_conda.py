import io

import pandas as pd

from dgflow.inputs.jobs import Extraction
from dgflow.jobs.record import Provenance
from helpers import copy_checkout, edit_config, experiment, needs, small_project, snakemake


@needs("conda")
def test_jobs_run_in_the_pinned_environment_wherever_the_project_is(tmp_path, local_tables):
    folder = small_project(tmp_path / "first")
    copy_checkout(folder / "code")
    options = ("--use-conda", "--conda-prefix", tmp_path / "envs")
    snakemake(folder, *options, checkout=folder / "code")

    page = (folder / "results" / "report.html").read_text()
    pinned = (folder / "code/envs/cpu.yaml").read_text().partition("pytorch-cpu=")[2].split()[0]
    assert f"<dt>torch</dt><dd>{pinned}" in page
    for name, text in local_tables.items():
        found = pd.read_csv(folder / "results" / "tables" / name)
        pd.testing.assert_frame_equal(found, pd.read_csv(io.StringIO(text)), rtol=1e-4)

    moved = folder.rename(tmp_path / "second")
    assert "Nothing to be done" in snakemake(moved, *options, "--dry-run", checkout=moved / "code")

    # A network's features from this environment and from pip's can be used together.
    study = experiment("linear", backbones=["resnet18_a1"])
    edit_config(moved, lambda config: config.update(experiments=[study]))
    from_conda, from_pip = (f"results/features/toy/resnet18_a1/{name}.parquet" for name in "ab")
    snakemake(moved, from_conda, *options, checkout=moved / "code")
    snakemake(moved, "results/indexes/features/toy/resnet18_a1.json", checkout=moved / "code")
    versions = [Provenance.read(moved / file).versions["torch"] for file in (from_conda, from_pip)]
    assert versions[0] != versions[1]
    assert Extraction.read(moved / from_conda).probe and Extraction.read(moved / from_pip).probe
