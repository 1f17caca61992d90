import re
import tomllib

import pytest
import yaml
from numpy import savez
from packaging.requirements import Requirement

from dgflow.core.errors import DgflowError
from dgflow.networks.jobs import TrainHeads
from dgflow.pipeline.config import Config, load_config
from dgflow.pipeline.plan import build_plan
from helpers import ROOT, blobs, config_for, dgflow, experiment, plan_of, snakemake, write_config

LINEAR = "{study: linear, datasets: [pacs], backbones: [resnet18]"
COMPARE = "{study: compare, datasets: [pacs], backbones: "
VARIANCE = "{study: variance, datasets: [pacs], backbones: [resnet18]"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("sedes: [1]", "sedes: unknown key. Did you mean 'seeds'?"),
        ("device: gpu", "device: 'gpu' is not a choice"),
        ("device:", "device: should not be empty. Choose from: auto, cpu, cuda."),
        ("seeds: [-1]", "seeds[0]: should be greater than or equal to 0, not -1"),
        ("seeds: []", "seeds: should not be empty"),
        ("studies: {linear: {solvr: path}}", "studies.linear.solvr: unknown key. Did you mean"),
        ("studies: {linear: {test_fraction: 20}}", "test_fraction: should be less than 1"),
        ("studies: {linear: {loss: hinge}}", "needs `solver: liblinear`"),
        ("studies: {variance: {steps: .inf}}", "studies.variance.steps"),
        ("datasets: {birds: {}}", "datasets.birds: a dataset needs a `path`"),
        ("datasets: {birds: photos}", "datasets.birds: should be a mapping"),
        ("experiments: [{study: liner}]", "unknown study 'liner'. Did you mean 'linear'?"),
        ("experiments: [{study: linear}]", "experiments[0].datasets: missing"),
        (f"experiments: [{LINEAR.replace('pacs', 'pac')}}}]", "Did you mean 'pacs'?"),
        (f"experiments: [{LINEAR}, held_out: [skech]}}]", "Did you mean 'sketch'?"),
        (f"experiments: [{LINEAR}, steps: 5}}]", "experiments[0].steps: unknown key"),
        (f"experiments: [{LINEAR}}}, {LINEAR}}}]", "another `name`"),
        (f"experiments: [{COMPARE}[resnet18]}}, {COMPARE}[raw]}}]", "another `name`"),
        (f"experiments: [{VARIANCE}, methods: [VRx]}}]", "Did you mean 'VREx'?"),
        (f"experiments: [{VARIANCE}, batches: balanced}}]", "needs proportional batches"),
        (f"experiments: [{VARIANCE}, search: {{lambda: 1}}}}]", "ALGORITHM.lambda"),
        (f"experiments: [{VARIANCE}, search: {{lr: 0}}}}]", "search.lr: should be above 0"),
        (f"experiments: [{VARIANCE}, anchor: {{photo: 1}}}}]", "no weight to: art_painting"),
        (f"experiments: [{VARIANCE}, finetune: true, trials: 9000}}]", "limit of 100,000 jobs"),
        ("seeds: [1]\nseeds: [2]", "line 2: the key 'seeds' is given twice"),
        ("studies:\n\tlinear: {}", "not tabs"),
    ],
)
def test_a_fault_gets_one_line_that_names_it(project, text, said):
    (project / "config.yaml").write_text(text)
    with pytest.raises(DgflowError, match=re.escape(said)) as raised:
        build_plan(load_config())
    assert "\n" not in str(raised.value)


def test_a_run_shows_that_line_and_starts_no_job(project):
    write_config(project, {"devise": "cpu"})
    said = "dgflow: config: devise: unknown key. Did you mean 'device'?"
    assert dgflow(project, "run", succeeds=False).strip() == said
    printed = snakemake(project, succeeds=False)
    assert said in printed.splitlines() and "Traceback" not in printed
    assert not (project / "results").exists()


@pytest.mark.parametrize("study", ["linear", "variance"])
def test_two_domains_are_too_few_and_what_can_run_is_said(project, study):
    savez("two.npz", **blobs(sizes=(30, 30)))
    with pytest.raises(DgflowError, match=r"three domains.*With two .*`linear`"):
        plan_of(config_for("two.npz", experiment(study)))


def test_yaml_scalars_mean_what_the_user_meant(project):
    savez("toy.npz", **blobs(domains=["no", "007", "1.10"]))
    (project / "config.yaml").write_text(
        "datasets: {2024: {path: toy.npz}}\n"
        "experiments: [{study: variance, datasets: [2024], backbones: raw, "
        "held_out: [no, 007, 1.10], search: {lr: 1e-3}}]"
    )
    runs = plan_of().jobs.of(TrainHeads)
    assert {run.spec.split.test[0] for run in runs} == {"no", "007", "1.10"}
    assert runs[0].spec.search == {"lr": 0.001}


@pytest.mark.parametrize(
    ("written", "missing"),
    [
        ("[]", {}),
        ("-9999", {"*": ["-9999"]}),
        ("[-999.90, refused]", {"*": ["-999.90", "refused"]}),
        ("{chol: 0, '*': [-9]}", {"chol": ["0"], "*": ["-9"]}),
    ],
)
def test_missing_values_are_for_every_column_or_by_column(project, written, missing):
    entry = f"{{path: t.csv, missing: {written}, categorical: ward, day_first: no}}"
    (project / "config.yaml").write_text(f"datasets: {{toy: {entry}}}")
    reading = load_config().datasets["toy"].runtime().reading
    assert (reading.missing, reading.categorical, reading.day_first) == (missing, ["ward"], False)


def test_config_yaml_shows_every_default_of_the_models():
    written = yaml.safe_load((ROOT / "config.yaml").read_text())
    defaults = Config(experiments=written["experiments"]).model_dump()
    catalogues = {"datasets": {}, "backbones": {}}
    # This entry describes two datasets of the catalogue.
    written["claims"]["same_dataset"] = {}
    assert written | catalogues == defaults


def test_the_manual_names_every_key():
    manual = (ROOT / "docs/reference/configuration.md").read_text()
    schema = Config.model_json_schema()
    models = [schema, *schema["$defs"].values()]
    keys = {key for model in models for key in model["properties"]}
    assert {key for key in keys if f"`{key}`" not in manual} == set()


@pytest.mark.parametrize("name", ["cpu.yaml", "cuda.yaml", "constraints.txt"])
def test_pinned_versions_are_in_step_with_pyproject(name):
    text = (ROOT / "envs" / name).read_text().replace("_", "-").lower()
    text = text.replace("pytorch-cpu", "torch").replace("matplotlib-base", "matplotlib")
    pinned = dict(re.findall(r"([\w-]+)==?([\d.]+)$", text, re.MULTILINE))
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    needs = {need.name: need.specifier for need in map(Requirement, declared)}
    if name.endswith(".yaml"):
        scheduling = ("pygments", "pyyaml", "rich", "snakemake")
        needs = {key: value for key, value in needs.items() if not key.startswith(scheduling)}
        assert pinned.keys() - {"python"} == needs.keys()
    assert [key for key, allowed in needs.items() if pinned[key] not in allowed] == []


@pytest.mark.slow
def test_the_papers_preset_plans_with_no_data(project):
    printed = snakemake(project, "-n", "--configfile", ROOT / "workflow/presets/paper.yaml")
    counts = dict(re.findall(r"^(\w+) +(\d+)$", printed, re.MULTILINE))
    # Held-out domains × seeds × rows × trials, and held-out domains × seeds.
    assert int(counts["finetune_backbone"]) == 8 * 3 * 7 * 20
    assert int(counts["fit_linear"]) == (6 + 2 * 26) * 5
    assert not (project / "data").exists()


def test_an_output_asked_for_by_name_runs_only_what_it_needs(project):
    printed = snakemake(project, "-n", "linear_selection")
    counts = dict(re.findall(r"^(\w+) +(\d+)$", printed, re.MULTILINE))
    rules = {"list_domains", "extract_features", "index_features", "fit_linear", "index_runs"}
    rules |= {"write_table", "linear_selection"}
    assert counts.keys() - {"total"} == rules


@pytest.mark.parametrize("entry", ["{path: x, layout: a/{domain}/*}", "\n    layout: {domain}.mat"])
def test_a_layout_without_quotes_is_explained(project, entry):
    (project / "config.yaml").write_text(f"datasets:\n  mine: {entry}")
    with pytest.raises(DgflowError, match="Put the layout in quotes"):
        load_config()
