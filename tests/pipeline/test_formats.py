"""Files of format version 1, which every later release must open. Never make them again."""

import json
import shutil
from pathlib import Path

import pytest

from dgflow.cli.main import main
from dgflow.core.digest import file_digest
from dgflow.core.errors import DgflowError
from dgflow.core.parquet import read_chunks, read_metadata, write_parquet
from dgflow.core.store import read_arrays, write_arrays, write_json
from dgflow.inputs.jobs import ListDomains
from dgflow.jobs.record import read_header
from dgflow.pipeline.config import load_config
from dgflow.pipeline.plan import build_plan
from dgflow.studies.shared.jobs import IndexRuns
from helpers import FIXTURES, dataset_of, listing, run_job, stale

STORED = FIXTURES / "format_1"
SUFFIXES = (".json", ".npz", ".parquet")
FILES = sorted(file for file in STORED.glob("stored/**/*") if file.suffix in SUFFIXES)


@pytest.fixture
def released(project):
    shutil.copytree(STORED, project, dirs_exist_ok=True)
    Path("stored").rename("results")


def test_each_file_carries_its_provenance(released):
    headers = [read_header(file) for file in FILES]
    kinds = {"manifest", "features", "linear_run", "linear_refit", "model", "predictions"}
    assert {header["kind"] for header in headers} == kinds | {"neural_run", "complexity"}
    for header in headers:
        assert header["format_version"] == 1 and "toy" in json.dumps(header["settings"])
        assert {"python", "dgflow", "numpy"} <= header["versions"].keys()
        assert header["inputs"] == {name: file_digest(Path(name)) for name in header["inputs"]}


def test_stored_runs_give_the_tables_that_they_gave(released):
    # The model gave whole-number labels as text, so it is exported again from its stored refit.
    assert stale() == {"models/linear/toy/raw.npz"}
    plan = build_plan(load_config())
    for index in (*plan.jobs.of(ListDomains), *plan.jobs.of(IndexRuns)):
        run_job(plan, index)
    for name in ("linear_runs", "complexity_runs", "variance_runs", "variance_risks"):
        run_job(plan, plan.jobs.by_output[f"results/tables/{name}.csv"])
        expected = listing(name, "expected")
        for column, values in listing(name)[expected.columns].items():
            assert values.tolist() == pytest.approx(expected[column].tolist(), nan_ok=True)


def test_stored_features_hold_their_examples(released):
    corpus = dataset_of("results/features/toy/raw")
    row = corpus.read_features()[corpus.id == "a/1"][0]
    first = Path("toy.csv").read_text().splitlines()[1].split(",")
    assert row.tolist() == pytest.approx(list(map(float, first[2:])))


def test_a_stored_model_predicts_what_it_predicted(released, capsys):
    assert main(["predict", "results/models/linear/toy/raw.npz", "toy.csv"]) == 0
    assert capsys.readouterr().out == Path("expected/labels.csv").read_text()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_unknown_version_is_refused(tmp_path, suffix):
    known, future = next(f for f in FILES if f.suffix == suffix), tmp_path / f"future{suffix}"
    newer = {"format_version": 99}
    if suffix == ".json":
        write_json(future, json.loads(known.read_text()) | newer)
    elif suffix == ".npz":
        write_arrays(future, read_arrays(known)[0] | newer, {})
    else:
        write_parquet(future, read_metadata(known) | newer, read_chunks(known))
    with pytest.raises(DgflowError, match=r"format version 99.*Upgrade dgflow"):
        read_header(future)
