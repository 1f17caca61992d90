"""Each kind of job gives the numbers recorded for its revision.

After raising a revision, run these tests with DGFLOW_RECORD_GOLDEN=1 to record its numbers.
"""

import json
import os
from contextlib import chdir
from inspect import isabstract
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dgflow.core.layout import PACKAGE
from dgflow.core.store import read_arrays
from dgflow.inputs.jobs import JoinFeatures
from dgflow.jobs.code import built_in_version
from dgflow.jobs.job import Spec
from dgflow.jobs.record import read_header
from dgflow.methods.registry import read_run
from dgflow.networks.algorithms import Algorithms
from dgflow.networks.jobs import TrainHeads
from dgflow.studies.compare.jobs import ExportCandidate
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.linear.jobs import VaryDomains
from dgflow.studies.shared.jobs import Presentation, ProfileDomains
from helpers import (
    FIXTURES,
    OWN_ESTIMATOR,
    amounts,
    blobs,
    config_for,
    experiment,
    predicting_arrays,
    run_here,
    stored_project,
)

pytestmark = pytest.mark.xdist_group("golden")
GOLDEN = FIXTURES / "golden"
KINDS = [
    "DownloadDataset", "ListDomain", "FetchWeights", "ExtractFeatures", "FitPath", "RefitPath",
    "ExportModel", "TrainHeads", "FineTune", "MeasureComplexity", "Simulate", "ExportPredictions",
]  # fmt: skip
OF_A_COMPARISON = ["FitLinear", "RefitLinear", "ExportCandidate", "ExportRecommended"]
OF_OTHER_METHODS = ["FitConstant", "FitEstimator"]
OF_TREES_AND_ENSEMBLE = ["FitBoosting", "FitForest", "FitEnsemble"]
RESULTS = (
    "files", "weights", "classes", "curves", "converged", "radius", "majority", "log2_c",
    "expected_accuracy", "train_sizes", "trials", "measured", "paths", "methods", "finalists",
)  # fmt: skip
BUILT_IN = {known.name: known for known in Algorithms({}).known.values()}


def leaves(value):
    if isinstance(value, dict):
        value = [value[name] for name in sorted(value)]
    if isinstance(value, list | np.ndarray):
        return [leaf for item in value for leaf in leaves(item)]
    value = value.item() if isinstance(value, np.generic) else value
    return [] if value is None else [float(f"{value:.6g}") if isinstance(value, float) else value]


def numbers_in(path):
    if path.suffix == ".parquet":
        table = pd.read_parquet(path).filter(["id", "label", "digest", "features", "predicted"])
        return leaves(table.to_dict("list"))
    header, arrays = read_header(path), predicting_arrays(path) if path.suffix == ".npz" else {}
    return leaves([{name: header.get(name) for name in RESULTS}, dict(arrays)])


def within_rounding(value):
    return pytest.approx(value, rel=2e-3, abs=2e-4) if isinstance(value, float) else value


def compare(name, revision, found, remedy):
    file = GOLDEN / f"{name}.json"
    golden = json.loads(file.read_text()) if file.exists() else {"revision": None}
    if golden["revision"] != revision and os.environ.get("DGFLOW_RECORD_GOLDEN"):
        file.write_text(json.dumps(golden := {"revision": revision, "results": found}) + "\n")
    assert golden["revision"] == revision, "Record the new revision with DGFLOW_RECORD_GOLDEN=1."
    assert found.keys() == golden["results"].keys()
    for output, numbers in found.items():
        moved = f"The numbers in {output} have moved. If that is meant, raise {remedy}."
        assert numbers == list(map(within_rounding, golden["results"][output])), moved


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with chdir(folder := stored_project(tmp_path_factory.mktemp("golden"))):
        return folder, run_here(None, "models", "predictions", "simulation_paths")


def test_every_kind_of_job_has_a_golden_result():
    def below(spec):
        return [each for child in spec.__subclasses__() for each in (child, *below(child))]

    specs = [s for s in below(Spec) if hasattr(s, "OUTPUTS") and not issubclass(s, Presentation)]
    specs = [s for s in specs if not isabstract(s) and s.__module__.startswith("dgflow.")]
    assert {spec.__name__ for spec in specs if spec.KIND != "index"} == {
        *KINDS,
        *OF_A_COMPARISON,
        *OF_OTHER_METHODS,
        *OF_TREES_AND_ENSEMBLE,
        "VaryDomains",
        "JoinFeatures",
        "ProfileDomains",
    }


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_of_job_gives_its_revisions_numbers(made, kind):
    folder, plan = made
    jobs = [job for job in plan.jobs.of(Spec) if type(job.spec).__name__ == kind]
    found = {job.output: numbers_in(folder / job.output) for job in jobs}
    compare(kind, jobs[0].spec.REVISION, found, f"{kind}.REVISION")


def test_a_comparisons_jobs_give_their_revisions_numbers(project, monkeypatch):
    # The decision rule changes which configurations a refit keeps, and none of their numbers.
    monkeypatch.setattr("dgflow.methods.fitting.shifted_values", lambda *arguments: {})
    # Ten test examples cannot show that anything beats guessing, and the constant says little.
    monkeypatch.setattr(Leaderboard, "_p_value_against_guessing", lambda *arguments: 0.0)
    np.savez("toy.npz", **blobs(sizes=(10, 20, 20, 30)))
    quick = {"held_out": ["a"], "steps": 5, "domains_per_batch": 2, "search": {"lr": [0.05, 0.02]}}
    study = experiment("compare", methods=["linear", "GroupDRO"], log2_c=[0, 4], **quick)
    plan = run_here(config_for("toy.npz", study), "models", "candidates")
    _, linear, network = plan.units[0].runs
    _, exported, head, best = plan.jobs.of(ExportCandidate)
    jobs = linear, *exported.on_demand["raw/linear"], head, best, network
    for name, job in zip([*OF_A_COMPARISON, "TrainHeads.finalists"], jobs, strict=True):
        header, more = read_header(Path(job.output)), ("calibration", "expectation", "choice")
        found = {job.output: numbers_in(Path(job.output)) + leaves(list(map(header.get, more)))}
        compare(name, job.spec.REVISION, found, f"{type(job.spec).__name__}.REVISION")


def test_the_constant_and_an_estimator_give_their_revisions_numbers(project):
    np.savez("toy.npz", **blobs(sizes=(10, 20, 20, 30)))
    Path("logistic.py").write_text(OWN_ESTIMATOR)
    study = experiment("compare", methods=["constant", "Logistic"], held_out=["a"])
    config = config_for("toy.npz", study, algorithms={"Logistic": {"path": "logistic.py"}})
    plan = run_here(config, "compare_runs")
    for name, job in zip(OF_OTHER_METHODS, plan.units[0].runs, strict=True):
        found = {job.output: numbers_in(Path(job.output))}
        compare(name, job.spec.REVISION, found, f"{name}.REVISION")


def test_joining_features_gives_its_revisions_numbers(project):
    stored_project(project)
    study = experiment("linear", ["images"], ["raw+vit"])
    plan = run_here({"experiments": [study], "backbones": {"raw": {"image_size": 1}}}, "features")
    job = plan.jobs.of(JoinFeatures)[0]
    found = {job.output: numbers_in(Path(job.output))}
    compare("JoinFeatures", JoinFeatures.REVISION, found, "JoinFeatures.REVISION")


def test_trees_and_the_ensemble_give_their_revisions_numbers(project):
    np.savez("toy.npz", **blobs(sizes=(10, 40, 40, 60)))
    study = experiment("compare", methods=["boosting", "forest", "ensemble"], held_out=["a"])
    plan = run_here(config_for("toy.npz", study), "compare_runs")
    for name, job in zip(OF_TREES_AND_ENSEMBLE, plan.units[0].runs[1:], strict=True):
        (configuration, *_) = read_run(Path(job.output)).configurations
        probabilities = read_arrays(Path(job.output))[1][configuration.test_array]
        found = {job.output: leaves([configuration.hyperparameters, probabilities])}
        compare(name, job.spec.REVISION, found, f"{name}.REVISION")


def test_profiling_the_domains_gives_its_revisions_numbers(project):
    table = amounts(sizes=(20, 30, 40))
    table.loc[table.domain == "c", "f0"] += 3
    table.to_csv("toy.csv", index=False)
    output = "results/profiles/compare/toy/raw.npz"
    run_here(config_for("toy.csv", experiment("compare", methods=["linear"])), output)
    found = {output: leaves(read_header(Path(output))["by_domain"]) + numbers_in(Path(output))}
    compare("ProfileDomains", ProfileDomains.REVISION, found, "ProfileDomains.REVISION")


def test_varying_the_domains_gives_its_revisions_numbers(project):
    np.savez("toy.npz", **blobs(sizes=(20, 20, 30)))
    plan = run_here(config_for("toy.npz", experiment("linear", domain_counts=[1, 2])), "tables")
    (job,) = plan.jobs.of(VaryDomains)
    found = {job.output: numbers_in(Path(job.output))}
    compare("VaryDomains", VaryDomains.REVISION, found, "VaryDomains.REVISION")


@pytest.mark.parametrize(
    "file",
    [*(a.file for a in BUILT_IN.values()), PACKAGE / "training/complexity.py"],
    ids=lambda file: file.stem,
)
def test_hashed_source_is_as_released(file):
    code = built_in_version(file)
    advice = f'Put "{code}" in its RELEASE, and raise the revision there if results move.'
    assert code.startswith("revision"), advice


def losses_of_the_average(name):
    np.savez("toy.npz", **blobs(sizes=(20, 20, 40)))
    study = experiment("compare", methods=[f"ERM+{name}"], held_out=["a"], search={"lr": 0.05})
    run_here(config_for("toy.npz", study), "trials")
    (file,) = Path("results/runs").rglob("ERM*.npz")
    return {file.name: leaves(read_arrays(file)[1]["trial2/losses"])}


def losses_of(name, **settings):
    known = BUILT_IN[name]
    quick = {"held_out": ["a"], "trials": 1, "search": {"lr": 0.05}, "checkpoint_interval": 99}
    quick["search"] |= {"SMA.average_from": 4, "Fishr.lambda": 1, "IB_ERM.lambda": 0.1}
    quick |= {"checkpoint_interval": 1} if name == "SWAD" else {}
    study = experiment("variance", methods=["ERM+" * known.is_add_on + name], **quick | settings)
    if known.averages_trials:
        return losses_of_the_average(name)
    if known.declares("FINETUNE_ONLY"):
        stored_project(Path())
        study |= {"datasets": ["images"], "backbones": ["vit"], "finetune": True, "steps": 3}
        study["search"] |= {"lr": 0.001, "batch_size": 4, "LPFT.probe_decay": 1}
        run_here({"experiments": [study], "seeds": [0]}, "trials")
    else:
        np.savez("toy.npz", **blobs(sizes=(20, 20, 40)))
        run_here(config_for("toy.npz", study), "trials")
    found = {
        f.relative_to(f.parents[f.stem == "trial0"]): f for f in Path("results/runs").rglob("*.npz")
    }
    return {
        str(n): leaves(read_arrays(f)[1]["trial0/losses"][-1]) for n, f in sorted(found.items())
    }


@pytest.mark.parametrize("name", BUILT_IN)
def test_an_algorithm_gives_its_revisions_numbers(project, name):
    revision = [BUILT_IN[name].source.code, f"training {TrainHeads.REVISION}"]
    compare(name, revision, losses_of(name), "the revision in its RELEASE, or that of TrainHeads")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "setting"),
    # A comparison, which is the only study that averages trials, has neither setting.
    [(n, s) for n, a in BUILT_IN.items() for s in a.ignores if not a.averages_trials],
)
def test_what_an_algorithm_says_it_ignores_changes_nothing(project, monkeypatch, name, setting):
    plain = losses_of(name)
    monkeypatch.setattr(type(BUILT_IN[name]), "ignores", ())
    changed = {"anchor": {"b": 5, "c": 1}, "group_by": "class"}
    assert losses_of(name, **{setting: changed[setting]}) == plain
