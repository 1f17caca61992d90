"""After any fault, the next run gives the right tables or says exactly what to do."""

import re
import sys
from pathlib import Path

import pandas as pd
import pytest

from helpers import dgflow, listing, snakemake, tables_in

pytestmark = pytest.mark.xdist_group("finished")
FIT = "results/runs/linear/toy/raw/a/seed0/linear.npz"
FEATURES = "results/features/toy/raw/b.parquet"


def run(folder, *arguments, **options):
    return snakemake(folder, *arguments, checkout=folder / "code", **options)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("output", [FEATURES, FIT, "results/tables/linear_runs.csv"])
def test_a_full_disk_is_named_and_leaves_no_half_file(finished, moved, output):
    path = moved / output
    path.unlink()
    path.with_name(f".{path.name}.draft").symlink_to("/dev/full")
    assert "the disk is full" in run(moved, output, succeeds=False)
    assert not path.exists()
    run(moved, output, "linear_runs")
    assert tables_in(moved) == tables_in(finished)


@pytest.mark.slow
@pytest.mark.parametrize("output", [FEATURES, FIT])
def test_a_damaged_file_is_named_and_the_advice_works(finished, moved, output):
    path = moved / output
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 0xFF
    path.write_bytes(content)
    # So that something has to read it.
    (moved / (FIT if output == FEATURES else "results/tables/linear_runs.csv")).unlink()
    printed = run(moved, "linear_runs", succeeds=False)
    assert re.search(f"{output} is damaged.*delete it and run again", printed)
    path.unlink()
    run(moved, "linear_runs")
    assert tables_in(moved) == tables_in(finished)


@pytest.mark.slow
def test_a_job_that_is_killed_gets_one_line(moved):
    with (moved / "focal.py").open("a") as file:
        file.write("import os\nos.kill(os.getpid(), 9)\n")
    said = dgflow(moved, "run", "complexity_runs", succeeds=False).splitlines()
    log = "results/logs/runs/complexity/toy/raw/a/seed0/Focal.balanced.npz.log"
    assert [line for line in said if "outdated" not in line] == [
        f"dgflow: a job was killed, perhaps for lack of memory; see {log}"
    ]


@pytest.mark.slow
def test_a_failure_shows_its_cause_and_the_rest_can_be_reported_as_partial(moved):
    own = moved / "focal.py"
    own.write_text(own.read_text().replace("    return ", "    return 1 / 0 + "))
    printed = dgflow(moved, "run", "--keep-going", succeeds=False)
    assert "Focal.balanced.npz: ZeroDivisionError: division by zero" in printed
    assert "Traceback" not in printed

    assert "Partial report" in dgflow(moved, "run", "partial")
    partial = Path(moved, "results", "partial")
    runs = listing("complexity_runs", partial)
    assert set(runs.algorithm) == {"ERM"} and runs.partial.all()
    table = pd.read_csv(partial / "tables" / "complexity_accuracy_toy.csv")
    assert table["a n"].tolist() == [1, 0]
    for name in ("report.html", "tables/complexity_accuracy_toy.notes.txt"):
        assert "Partial results" in (partial / name).read_text()
    for name in ("report.html", "tables/complexity_accuracy_toy.md"):
        assert "(n=1)" in (partial / name).read_text()
