import os
import re
import shutil
import signal

import numpy as np
import psutil
import pytest

from dgflow.core.store import read_arrays
from helpers import (
    OWN_ALGORITHM,
    ROOT,
    config_for,
    dgflow,
    edit_config,
    experiment,
    file_states,
    image_files,
    needs,
    small_project,
    snakemake_command,
    tables_in,
    write_config,
    write_files,
)
from system.private_slurm import PROMPTLY, private_slurm, wait_until

pytestmark = [
    needs("slurmctld", "slurmd", "munged", "sbatch", "unshare", "nsenter", "ip"),
    pytest.mark.skipif(os.geteuid() != 0, reason="a private SLURM needs root"),
]
TABLES = ("linear_runs", "complexity_runs")
# This algorithm trains slowly for as long as the project has a file named "slow".
SLOW_ALGORITHM = "import os, time\n" + OWN_ALGORITHM.replace(
    "    losses =", "    if os.path.exists('slow'):\n        time.sleep(2)\n    losses ="
)


@pytest.fixture
def slurm():
    with private_slurm() as cluster:
        yield cluster


def printed_by(folder):
    return (folder / "run.log").read_text()


def of_rule(jobs, rule):
    return [job for job in jobs if job.get("Comment", "").startswith(f"rule_{rule}")]


def test_a_workflow_on_slurm_asks_for_what_it_needs_and_gives_the_local_tables(
    slurm, tmp_path, local_tables
):
    folder = small_project(tmp_path)
    edit_config(folder, lambda config: config.update(device="auto", max_memory_gb=10))
    # The first two attempts at this algorithm fail, as if for lack of memory.
    with (folder / "focal.py").open("a") as file:
        file.write("import os\nfor name in 'AB':\n    if not os.path.exists(name):\n")
        file.write("        os.mkdir(name)\n        os.kill(os.getpid(), 9)\n")

    command = snakemake_command(*TABLES, "--profile", ROOT / "workflow/profiles/slurm", *PROMPTLY)
    printed = slurm.call(*command, folder=folder)
    assert tables_in(folder) == local_tables
    assert "probably for using more than its 8,002 MB of memory" in printed

    jobs = slurm.jobs()
    assert {job["Partition"] for job in jobs} == {"usual"}
    trainings = of_rule(jobs, "train_heads")
    assert [job for job in jobs if "gpu" in job.get("TresPerJob", "")] == trainings
    assert {job["TresPerJob"].rpartition(":")[2] for job in trainings} == {"1"}
    asked = [(job["Comment"][:27], job["MinMemoryNode"], job["TimeLimit"]) for job in trainings]
    assert asked == [
        ("rule_train_heads_and_1_more", "4001M", "00:22:00"),
        ("rule_train_heads_wildcards_", "8002M", "00:42:00"),
        ("rule_train_heads_wildcards_", "10000M", "01:24:00"),
    ]
    assert {job["NumCPUs"] for job in jobs} == {"1"}


def test_a_run_finishes_under_a_submit_limit_without_using_a_retry(slurm, tmp_path, local_tables):
    folder = small_project(tmp_path)
    slurm.limit_submissions(1)
    # A job of the user's own fills the limit at first.
    slurm.call("sbatch", "--hold", "--wrap", "true")
    with slurm.running(folder, *TABLES, "--retries", "0") as run:
        wait_until(lambda: "QOSMaxSubmitJobPerUserLimit" in printed_by(folder))
        slurm.call("scancel", "--me")
        assert run.wait(300) == 0, printed_by(folder)[-3000:]
    assert tables_in(folder) == local_tables
    assert printed_by(folder).count("not accepting more jobs") == 1


def test_a_queued_job_runs_as_planned_and_writes_only_its_own_files(slurm, tmp_path):
    folder = small_project(tmp_path)
    dgflow(folder, "run", "results/indexes/features/toy/raw.json")
    output = folder / "results/runs/linear/toy/raw/a/seed0/linear.npz"
    slurm.set_partition("usual", "DOWN")
    with slurm.running(folder, output.relative_to(folder)) as run:
        wait_until(lambda: slurm.queue() == ["PENDING"])
        # The run is paused, so that all that happens from here on is the job's doing.
        run.send_signal(signal.SIGSTOP)
        (folder / "config.yaml").write_text("experiments: [half written")
        (folder / "toy").rename(folder / "away")
        before = file_states(folder)
        slurm.set_partition("usual", "UP")
        wait_until(lambda: not slurm.queue())
        after = file_states(folder)
        (folder / "away").rename(folder / "toy")
        run.send_signal(signal.SIGCONT)
        assert run.wait(60) == 0, printed_by(folder)[-3000:]

    written = {path for path in after if path.is_file() and after[path] != before.get(path)}
    assert written == {output, folder / "results/logs/runs/linear/toy/raw/a/seed0/linear.npz.log"}
    header, _ = read_arrays(output)
    assert header["settings"]["model"]["log2_c"] == experiment("linear")["log2_c"]


def test_offline_a_fine_tune_outlives_preemption_and_a_time_limit(slurm, tmp_path):
    folder = tmp_path / "project"
    write_files(folder / "images", image_files(each=6))
    (folder / "slow.py").write_text(SLOW_ALGORITHM)
    study = experiment("complexity", backbones=["resnet18_a1"], algorithms=["Slow"], trials=1)
    study |= {"finetune": True, "keep_weights": True, "held_out": ["a"], "curve_steps": 0}
    study |= {"steps": 70, "checkpoint_interval": 70, "search": {"batch_size": 2}}
    config = config_for(
        "images",
        study,
        experiment("linear", backbones=["resnet18_a1"], held_out=["a"]),
        algorithms={"Slow": {"path": "slow.py"}},
        backbones={"resnet18_a1": {"image_size": 16}},
        workers=1,
    )
    write_config(folder, config)
    dgflow(folder, "run", "downloads")
    undisturbed = shutil.copytree(folder, tmp_path / "undisturbed")
    trial = "results/runs/complexity/toy/resnet18_a1/a/seed0/Slow.balanced/trial0.npz"
    dgflow(undisturbed, "run", trial)

    (folder / "slow").touch()
    to_brief_partition = ("--set-resources", "finetune_backbone:slurm_partition=brief")
    with slurm.running(folder, *to_brief_partition, "--retries", "0") as run:
        wait_until((folder / trial).with_suffix(".resume").exists)
        slurm.call("sbatch", "--partition=urgent", "--exclusive", "--wrap", "true")
        wait_until(lambda: any(job["JobState"] == "TIMEOUT" for job in slurm.jobs()))
        (folder / "slow").unlink()
        assert run.wait(600) == 0, printed_by(folder)[-3000:]

    parts = of_rule(slurm.jobs(), "finetune_backbone")
    states = [job["JobState"] for job in parts]
    assert states[:2] == ["PREEMPTED", "TIMEOUT"] and states[-1] == "COMPLETED"
    assert {job["TimeLimit"] for job in parts} == {"00:01:00"}
    log = (folder / "results/logs" / f"{trial.removeprefix('results/')}.log").read_text()
    assert int(re.search(r"Resuming after step (\d+)", log)[1]) > 0
    _, arrays = read_arrays(folder / trial)
    _, expected = read_arrays(undisturbed / trial)
    np.testing.assert_equal(dict(arrays), dict(expected))
    assert (folder / "results/report.html").exists()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_whatever_ends_a_run_empties_the_queue(slurm, tmp_path, ending):
    folder = small_project(tmp_path)
    (folder / "focal.py").write_text(SLOW_ALGORITHM.replace("sleep(2)", "sleep(600)"))
    (folder / "slow").touch()
    output = "results/runs/complexity/toy/raw/a/seed0/Focal.balanced.npz"
    dgflow(folder, "run", "features")
    with slurm.running(folder, output) as run:
        wait_until(lambda: slurm.queue() == ["RUNNING"])
        run.send_signal(ending)
        assert run.wait(10) != 0
        wait_until(lambda: not slurm.queue(), seconds=10)
    (folder / "slow").unlink()
    slurm.run(folder, output)
    assert [job["JobState"] for job in slurm.jobs()] == ["CANCELLED", "COMPLETED"]


def test_the_next_run_cancels_what_a_crashed_login_node_left(slurm, tmp_path):
    folder = small_project(tmp_path)
    output = "results/indexes/manifests/toy.json"
    slurm.set_partition("usual", "DOWN")
    with slurm.running(folder, output) as run:
        wait_until(lambda: "has been submitted" in printed_by(folder))
        for process in psutil.Process(run.pid).children():
            if process.name() == "sh":  # This is the watchdog.
                os.killpg(process.pid, signal.SIGKILL)
    assert slurm.queue() == ["PENDING"]
    with slurm.running(folder, output) as run:
        wait_until(lambda: len(slurm.jobs()) == 2)
        slurm.set_partition("usual", "UP")
        assert run.wait(60) == 0
    assert [job["JobState"] for job in slurm.jobs()] == ["CANCELLED", "COMPLETED"]


def test_a_failure_without_keep_going_submits_nothing_more(slurm, tmp_path):
    folder = small_project(tmp_path)
    edit_config(folder, lambda config: config.update(device="auto"))
    dgflow(folder, "run", "results/indexes/features/toy/raw.json")
    (folder / "focal.py").write_text(OWN_ALGORITHM + "1 / 0\n")
    runs = "results/runs/{}/toy/raw/a/seed0/{}.npz"
    targets = (runs.format("complexity", "Focal.balanced"), runs.format("linear", "linear"))
    options = ("--executor", "slurm", "--jobs", "1", "--default-resources", *PROMPTLY)
    options += ("--prioritize", targets[0])
    printed = slurm.call(*snakemake_command(*targets, *options), folder=folder, succeeds=False)
    assert "ZeroDivisionError" in (folder / "results/logs" / f"{targets[0][8:]}.log").read_text()
    assert "ended with exit status 1" in printed
    assert [job["JobState"] for job in slurm.jobs()] == ["FAILED"]


def test_the_cache_and_a_users_groups_work_on_slurm(slurm, tmp_path, monkeypatch):
    monkeypatch.setenv("SNAKEMAKE_OUTPUT_CACHE", str(tmp_path / "cache"))
    (tmp_path / "cache").mkdir()
    first, second = (small_project(tmp_path / name) for name in ("first", "second"))
    output = "results/runs/linear/toy/raw/a/seed0/linear.npz"
    slurm.run(first, output, "--cache")
    earlier = len(slurm.jobs())
    slurm.run(second, output, "--cache", "--groups", "list_domains=mine")
    assert (second / output).resolve() == (first / output).resolve() != first / output
    (listing,) = slurm.jobs()[earlier:]
    assert "mine" in listing["Comment"]


def test_dgflow_run_takes_the_projects_profile_and_downloads_on_the_login_node(slurm, tmp_path):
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
    slurm.run(folder, output)
    jobs = slurm.jobs()
    assert (folder / output).exists() and of_rule(jobs, "fetch_weights") == []
    assert {(job["Partition"], job["Account"]) for job in jobs} == {("chosen", "lab")}
    (extraction,) = of_rule(jobs, "extract_features")
    assert (extraction["NumCPUs"], extraction["TresPerJob"]) == ("4", "gres:gpu:1")
