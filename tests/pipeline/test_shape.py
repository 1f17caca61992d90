"""What the design promises of the code and its cost, beyond the import contracts."""

import re
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dgflow.core.errors import DgflowError
from dgflow.core.typed_json import encode
from dgflow.data.dataset import Dataset
from dgflow.data.readers.formats import DelimitedFile
from dgflow.data.splits import Split
from dgflow.jobs.context import JobRequest
from dgflow.jobs.job import Spec, full_key
from dgflow.jobs.record import Provenance, read_header
from dgflow.studies.linear.jobs import FitPath
from helpers import (
    OWN_ALGORITHM,
    ROOT,
    blobs,
    completed,
    config_for,
    copy_checkout,
    experiment,
    plan_of,
    run_here,
    run_job,
    snakemake,
    stored_project,
)

pytestmark = pytest.mark.usefixtures("project")


def test_the_rules_show_the_inputs_that_jobs_read(project):
    printed = snakemake(stored_project(project), "--dry-run", "all", "features")
    shown = re.findall(r"^(?:    input: (.*)\n)?    output: ([^,\n]*)", printed, re.MULTILINE)
    by_rules = {output: set(inputs.split(", ")) - {""} for inputs, output in shown}
    jobs = plan_of().jobs.of(Spec)
    wholes = {part: job for job in jobs for part in job.parts}

    def file_read_from(job):
        return [path for path in job.outputs if not path.endswith(".notes.txt")][-1]

    assert by_rules == {
        job.output: {file_read_from(wholes.get(each, each)) for each in job.upstream}
        for job in jobs
        if job not in wholes
    }


def test_a_rule_that_names_another_function_than_its_spec_is_refused(project):
    checkout = copy_checkout(project / "code")
    rules = checkout / "workflow/rules/linear.smk"
    rules.write_text(rules.read_text().replace(FitPath.RUN, "dgflow.elsewhere:fit"))
    printed = snakemake(stored_project(project), "--dry-run", checkout=checkout, succeeds=False)
    assert f"runs dgflow.elsewhere:fit, but FitPath.RUN is {FitPath.RUN}" in printed


def test_planning_imports_no_heavy_library(project):
    code = (
        "import sys, dgflow.pipeline.config as c, "
        "dgflow.pipeline.plan as p; plan = p.build_plan(c.load_config()); "
        "print(all(map(p.inspect_results(plan).is_fresh, plan.units[0].runs)), "
        "{'torch', 'sklearn', 'matplotlib'} & set(sys.modules))"
    )
    printed = completed([sys.executable, "-c", code], stored_project(project, "format_1"))
    assert printed == "True set()\n"


def many_domains(count):
    data = blobs([6] * count, domains=[f"d{index:03}" for index in range(count)])
    pd.DataFrame(data["X"]).assign(domain=data["domain"], label=data["label"]).to_csv("toy.csv")
    return config_for("toy.csv", experiment("linear"), experiment("variance"))


def test_what_snakemake_is_told_grows_in_proportion_to_the_domains():
    sizes = []
    for count in (12, 120):
        plan = plan_of(many_domains(count))
        requests = (JobRequest.from_job(job) for job in plan.jobs.of(Spec))
        sizes.append(sum(len(str(encode(request))) for request in requests))
    assert sizes[1] < 10 * sizes[0]


def test_a_table_is_read_as_often_for_many_domains_as_for_few(monkeypatch):
    passes, read = Counter(), DelimitedFile.blocks
    monkeypatch.setattr(DelimitedFile, "blocks", lambda self: passes.update([count]) or read(self))
    for count in (3, 30):
        run_here(many_domains(count), "features")
    assert passes[3] == passes[30] <= 10
    assert (
        len(Dataset.read({f.stem: f for f in Path("results/features/toy/raw").glob("d*")}).id)
        == 180
    )


def test_the_precision_is_in_the_key(project):
    stored_project(project, "format_2")
    job = plan_of().jobs.by_output["results/runs/variance/table/raw/a/seed0/ERM.balanced.npz"]
    keys = [full_key(job.planned_key, [], precision) for precision in ("float32", "bfloat16")]
    assert Provenance.read(Path(job.output)).key == keys[0] != keys[1]


@pytest.mark.parametrize("study", ["linear", "variance"])
def test_a_domain_outside_a_split_has_no_effect(study):
    found = []
    for noise in (0, 9):
        data = blobs(sizes=(30, 30, 30, 30))
        data["X"][data["domain"] == "d"] += noise
        np.savez("toy.npz", **data)
        plan = run_here(
            config_for("toy.npz", experiment(study, held_out=["a"])),
            "linear_runs" if study == "linear" else "trials",
        )
        job = plan.units[0].runs[0]
        run_job(plan, replace(job, spec=replace(job.spec, split=Split(("a",), train=("b", "c")))))
        header = read_header(Path(job.output))
        found.append(header.get("curves") or header["trials"])
    assert found[0] == found[1]


def test_code_that_is_edited_during_a_run_is_not_mixed_in():
    np.savez("toy.npz", **blobs())
    Path("focal.py").write_text(OWN_ALGORITHM)
    study = experiment("variance", methods=["Focal"], held_out=["a"])
    plan = run_here(
        config_for("toy.npz", study, algorithms={"Focal": {"path": "focal.py"}}), "trials"
    )
    Path("focal.py").write_text(OWN_ALGORITHM.replace("return ", "return 2 * "))
    with pytest.raises(DgflowError, match="the code of 'Focal' changed during this run"):
        run_job(plan, plan.units[0].runs[0])


@pytest.mark.parametrize(
    ("flags", "limited"), [((), False), (("--max-jobs-per-timespan", "50/1s"), True)]
)
def test_only_the_default_rate_limiter_is_dropped(project, flags, limited):
    snakefile = project / "Snakefile"
    snakefile.write_text(
        "from dgflow.pipeline.hooks import drop_default_rate_limiter\n"
        "onstart:\n"
        "    assert workflow.scheduler.job_rate_limiter\n"
        "    drop_default_rate_limiter(workflow)\n"
        "    print('limited:', bool(workflow.scheduler.job_rate_limiter))\n"
        "rule one:\n    shell: 'true'\n"
    )
    printed = completed([sys.executable, "-m", "snakemake", "--cores", "1", *flags], project)
    assert f"limited: {limited}" in printed


def test_the_logger_plugin_leaves_the_choice_of_dgflow_to_the_snakefile():
    code = "import sys, snakemake_logger_plugin_dgflow; print('dgflow' in sys.modules)"
    assert completed([sys.executable, "-c", code], ROOT / "workflow") == "False\n"
