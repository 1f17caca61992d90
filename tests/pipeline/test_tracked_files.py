"""A file that a user's algorithm reads is part of its key, or else the run stops and says so."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from dgflow.core.errors import DgflowError
from dgflow.jobs.code import code_digest
from dgflow.jobs.read_guard import guarded_job, require_tracked_reads
from dgflow.jobs.user_files import UserFiles
from dgflow.networks.jobs import TrainHeads
from dgflow.networks.loading import import_afresh
from helpers import (
    OWN_ESTIMATOR,
    blobs,
    config_for,
    experiment,
    listing,
    run_here,
    run_job,
    stale,
    write_files,
)

FILE = Path("mine/algorithm.py")
PREAMBLE = "from pathlib import Path\nHERE = Path(__file__).parent\n"
SCALED_LOSS = """
def loss(network, batch, hp, state):
    return float((HERE / "scale.txt").read_text()) * batch.risk(network)
"""


@pytest.fixture(autouse=True)
def files(project):
    texts = {"mine/scale.txt": b"1", "mine/plugin.py": b"X = 1", "elsewhere/t.csv": b"x\n1"}
    write_files(project, texts)
    np.save("mine/w.npy", np.ones(2))
    torch.save(torch.ones(2), "mine/w.pt")
    pd.DataFrame({"x": [1]}).to_parquet("mine/t.parquet")
    pd.DataFrame({"x": [1]}).to_feather("mine/t.feather")
    np.savez("toy.npz", **blobs())


def import_as_a_job(source):
    FILE.write_text(PREAMBLE + source)
    with guarded_job():
        import_afresh(FILE)
        require_tracked_reads()


def config_with(source):
    FILE.write_text(PREAMBLE + source)
    study = experiment("compare", methods=["Mine"], held_out=["a"], trials=1, search={"lr": 0.02})
    return config_for("toy.npz", study, algorithms={"Mine": {"path": str(FILE)}})


def advice_in(error, name="TRACKED_FILES"):
    return re.search(rf"`({name} = .*?)`", str(error.value))[1] + "\n"


READS = {
    "(HERE / 'scale.txt').read_text()": "scale.txt",
    "try:\n    open('mine/scale.txt')\nexcept Exception:\n    pass": "scale.txt",
    "import numpy\nnumpy.load(HERE / 'w.npy')": "w.npy",
    "import numpy\nnumpy.loadtxt(HERE / 'scale.txt')": "scale.txt",
    "import numpy\nnumpy.fromfile(HERE / 'w.npy')": "w.npy",
    "import numpy\nnumpy.memmap(HERE / 'w.npy')": "w.npy",
    "import torch\ntorch.load(HERE / 'w.pt')": "w.pt",
    "import pandas\npandas.read_csv('elsewhere/t.csv')": "../elsewhere/t.csv",
    "import pandas\npandas.read_parquet(HERE / 't.parquet')": "t.parquet",
    "import pandas\npandas.read_feather(HERE / 't.feather')": "t.feather",
    "from pyarrow.parquet import read_table\nread_table(HERE / 't.parquet')": "t.parquet",
    "import pyarrow.parquet as pq\npq.ParquetFile(source='mine/t.parquet')": "t.parquet",
    "from pyarrow import csv\ncsv.read_csv('elsewhere/t.csv')": "../elsewhere/t.csv",
    "from pyarrow import dataset\ndataset.dataset('elsewhere', format='csv')": "../elsewhere/t.csv",
    "import importlib, sys\nimportlib.import_module('plugin')\ndel sys.modules['plugin']": (
        "plugin.py"
    ),
}


@pytest.mark.parametrize(("source", "name"), READS.items())
def test_an_undeclared_read_is_named_and_either_declaration_allows_it(source, name):
    with pytest.raises(DgflowError, match=re.escape(f"`TRACKED_FILES = ['{name}']`")) as error:
        import_as_a_job(source)
    import_as_a_job(advice_in(error) + source)
    import_as_a_job(advice_in(error, "UNTRACKED_FILES") + source)


@pytest.mark.parametrize(
    "source",
    [
        "with open(HERE / 'scale.txt', 'a') as log:\n    log.write('0')",
        "(HERE / 'scale.txt').write_text('2')\n(HERE / 'scale.txt').read_text()",
        "import torch\ntorch.save(torch.ones(1), 'mine/w.pt')\ntorch.load('mine/w.pt')",
        "from sklearn.datasets import load_iris\nload_iris()",
        "import inspect, traceback\ninspect.stack()\ntraceback.format_stack()",
        "import importlib.metadata\nlist(importlib.metadata.entry_points())",
        "import mimetypes, os\nmimetypes.init()\nopen(os.devnull).close()",
        "Path(__file__).read_text()",
    ],
)
def test_what_the_code_writes_and_what_libraries_read_is_no_fault(source):
    import_as_a_job(source)
    assert UserFiles(FILE).tracked == {}


def test_a_file_that_a_hook_reads_is_declared_and_then_an_edit_trains_again():
    with pytest.raises(DgflowError, match=r"algorithm\.py reads .*scale\.txt") as error:
        run_here(config_with(SCALED_LOSS), "trials")
    config = config_with(advice_in(error) + SCALED_LOSS)
    plan = run_here(config, "trials")
    (run,) = plan.jobs.of(TrainHeads)
    run_name = run.output.removeprefix("results/")
    assert listing("trials").id_accuracy[0] > 0.7

    Path("mine/scale.txt").touch()
    assert run_name not in stale(config)
    Path("mine/scale.txt").write_text("-1")
    assert run_name in stale(config)
    with pytest.raises(DgflowError, match="changed during this run"):
        run_job(plan, run)
    run_here(config, "trials")
    assert listing("trials").id_accuracy[0] < 0.5


def test_an_estimators_read_stops_the_run_and_fails_the_check(cli):
    source = OWN_ESTIMATOR.replace('hp["C"]', 'float((HERE / "scale.txt").read_text())')
    with pytest.raises(DgflowError, match="TRACKED_FILES"):
        run_here(config_with(source), "compare_runs")
    assert "TRACKED_FILES = ['scale.txt']" in cli("check", FILE, status=1)


def test_a_tracked_file_that_is_edited_while_the_job_runs_stops_it():
    FILE.write_text("TRACKED_FILES = ['scale.txt']")
    with guarded_job():
        import_afresh(FILE)
        Path("mine/scale.txt").write_text("10")
        with pytest.raises(DgflowError, match=r"scale\.txt changed during this run"):
            require_tracked_reads()


def test_a_tracked_folder_covers_its_files_wherever_the_project_is():
    FILE.write_text("TRACKED_FILES = ['tables']\nUNTRACKED_FILES = ['tables/log.txt']")
    write_files(Path("mine/tables"), {"deep/a.csv": b"1"})
    first = UserFiles(FILE).version()
    write_files(Path("mine/tables"), {"log.txt": b"1"})
    moved = Path("mine").rename("moved") / FILE.name
    assert UserFiles(moved).version() == first
    write_files(Path("moved/tables"), {"deep/b.csv": b"1"})
    assert UserFiles(moved).version() != first


@pytest.mark.parametrize(
    ("source", "keeps_key"),
    [
        ("open('log.txt', 'a').write('x')", True),
        ("network.load_state_dict(json.loads('{}'))", True),
        ("open('scale.txt').read()", False),
        ("np.load('w.npy')", False),
        ("pd.read_csv('t.csv')", False),
    ],
)
def test_only_code_that_reads_files_loses_the_runs_that_no_guard_watched(source, keeps_key):
    FILE.write_text(source)
    assert (UserFiles(FILE).version() == code_digest([FILE])) == keeps_key


@pytest.mark.parametrize(
    ("declared", "message"),
    [("['gone.txt']", "does not exist"), ("['..']", "dgflow's results"), ("[1]", "strings")],
)
def test_a_declaration_that_cannot_work_is_refused(declared, message):
    FILE.write_text(f"TRACKED_FILES = {declared}")
    with pytest.raises(DgflowError, match=message):
        UserFiles(FILE).version()
