import os
import re
import sys
import tempfile
from pathlib import Path

import pytest

from helpers import (
    ROOT,
    completed,
    dgflow,
    edit_config,
    needs,
    small_project,
    tables_in,
)

pytestmark = [
    needs("slurmctld", "slurmd", "munged", "sbatch", "unshare", "ip"),
    pytest.mark.skipif(os.geteuid() != 0, reason="a private SLURM needs root"),
]
PROMPTLY = (
    "--slurm-init-seconds-before-status-checks",
    "2",
    "--seconds-between-status-checks",
    "1",
)


def on_slurm(folder, *command):
    """The fields of each job that the command submitted."""
    script = Path(__file__).with_name("one_node_slurm.sh")
    # Not below pytest's folder, whose path is too long for a socket.
    with tempfile.TemporaryDirectory() as state:
        completed(["unshare", "--net", "bash", script, state, *command, *PROMPTLY], folder)
        lines = Path(state, "jobs.txt").read_text().splitlines()
    return [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines]


def of_rule(jobs, rule):
    return [job for job in jobs if job["Comment"].startswith(f"rule_{rule}")]


def test_a_workflow_on_slurm_asks_for_what_it_needs_and_gives_the_local_tables(
    tmp_path, local_tables
):
    folder = small_project(tmp_path)
    edit_config(folder, lambda config: config.update(device="auto"))
    # The first attempt at this algorithm fails, as if for lack of memory.
    with (folder / "focal.py").open("a") as file:
        file.write("import os\nif not os.path.exists('once'):\n    os.mkdir('once')\n    1 / 0\n")

    profile = ("--profile", ROOT / "workflow/profiles/slurm", "--snakefile", ROOT / "Snakefile")
    jobs = on_slurm(
        folder, sys.executable, "-m", "snakemake", "linear_runs", "complexity_runs", *profile
    )
    assert tables_in(folder) == local_tables
    assert {job["Partition"] for job in jobs} == {"usual"}
    trainings = of_rule(jobs, "train_heads")
    assert [job for job in jobs if "gpu" in job.get("TresPerJob", "")] == trainings
    assert {job["TresPerJob"].rpartition(":")[2] for job in trainings} == {"1"}
    attempts = [job for job in trainings if "Focal" in job["Comment"]]
    asked = [(job["MinMemoryNode"], job["TimeLimit"]) for job in attempts]
    assert asked == [("4001M", "00:21:00"), ("8002M", "00:42:00")]
    assert {job["NumCPUs"] for job in of_rule(jobs, "fit_linear")} == {"1"}


def test_dgflow_run_takes_the_projects_profile_and_downloads_on_the_login_node(tmp_path):
    folder = small_project(tmp_path)
    edit_config(folder, lambda config: config.update(device="auto"))
    edit_config(folder, lambda config: config["experiments"][0].update(backbones=["resnet18_a1"]))
    dgflow(folder, "init", "--slurm")
    profile = folder / "workflow/profiles/slurm/config.yaml"
    profile.write_text(profile.read_text().replace("partition: \"''\"", "partition: chosen"))
    profile.write_text(profile.read_text().replace("account: \"''\"", "account: lab"))
    # This SLURM has no network, so the weights go into their library's cache first.
    dgflow(folder, "run", "downloads")
    (folder / "results/weights/resnet18_a1.json").unlink()

    output = "results/features/toy/resnet18_a1/a.parquet"
    jobs = on_slurm(folder, sys.executable, "-m", "dgflow", "run", output, "--profile", "slurm")
    assert (folder / output).exists() and of_rule(jobs, "fetch_weights") == []
    assert {(job["Partition"], job["Account"]) for job in jobs} == {("chosen", "lab")}
    (extraction,) = of_rule(jobs, "extract_features")
    assert (extraction["NumCPUs"], extraction["TresPerJob"]) == ("4", "gres:gpu:1")
