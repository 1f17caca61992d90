"""Small synthetic datasets, and two ways to run a config: in this process, or by Snakemake."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import yaml
from PIL import Image

from dgflow.core.errors import DgflowError
from dgflow.core.store import read_arrays
from dgflow.core.typed_json import decode, encode
from dgflow.data.checks import check_dataset
from dgflow.data.dataset import Dataset
from dgflow.data.example import Reading
from dgflow.data.readers import locate
from dgflow.data.survey import take_survey
from dgflow.evaluation.metrics import metrics_of
from dgflow.evaluation.shift.distance import Moments, Sources, strata_of
from dgflow.jobs.context import JobContext, JobRequest
from dgflow.jobs.job import Spec
from dgflow.pipeline.config import load_config
from dgflow.pipeline.plan import build_plan, inspect_results

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
PROJECT = FIXTURES / "project"
MADE_FROM_RESULTS = ("index", "presentation", "predictions", "domain_profiles")
DOMAINS = ("a", "b", "c")
CLASSIFICATION_METRICS = [metric.name for metric in metrics_of("classification")]
ODD_NAMES = ["=1+1", "$(touch hacked) '", "<script>é\\ {x} 5%_#", "a.b", "a b", "NA", "-15"]
OWN_ALGORITHM = """\
from dgflow.algorithm import Uniform

SEARCH = {"focus": Uniform(default=2, low=0, high=5)}


def loss(network, batch, hp, state):
    losses = batch.losses(network(batch.x))
    doubt = 1 - (-losses).exp().detach()
    return batch.mean(doubt ** hp["focus"] * losses)
"""
OWN_ESTIMATOR = """\
from sklearn.linear_model import LogisticRegression

from dgflow.algorithm import LogUniform

SEARCH = {"C": LogUniform(default=0.001, low=0.01, high=100)}


def estimator(hp):
    return LogisticRegression(C=hp["C"], max_iter=1000)
"""
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def picture(rng, brightness=0, size=(8, 8)):
    pixels = rng.integers(0, 160, (*size[::-1], 3))
    pixels[..., brightness % 3] += 40
    return Image.fromarray(pixels.astype(np.uint8))


def image_files(domains=DOMAINS, classes=("cat", "dog"), each=10, seed=0, kind="PNG"):
    """Encoded images by their path, domain/class/name."""
    rng = np.random.default_rng(seed)
    return {
        f"{domain}/{label}/{index}.{kind.lower()}": encoded(picture(rng, code), kind)
        for domain in domains
        for code, label in enumerate(classes)
        for index in range(each)
    }


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def blobs(sizes=(60, 90, 120), classes=3, width=6, seed=0, domains=None):
    """The arrays of an .npz: noisy classes, which each domain shifts."""
    rng = np.random.default_rng(seed)
    names = domains or [chr(ord("a") + index) for index in range(len(sizes))]
    domain = np.repeat(np.arange(len(sizes)), sizes)
    label = np.arange(len(domain)) % classes
    centres, shifts = rng.normal(size=(classes, width)), rng.normal(size=(len(sizes), width))
    x = centres[label] + 0.5 * shifts[domain] + rng.normal(size=(len(domain), width))
    return {"X": x.astype(np.float32), "domain": np.array(names)[domain], "label": label}


def amounts(sizes=(60, 90, 120), width=4, seed=0, domains=DOMAINS):
    """A table whose label is linear in its features, with noise and an offset for each domain."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(sum(sizes), width))
    offsets = np.repeat(rng.normal(0, 3, len(sizes)), sizes)
    labels = 200 + features @ np.linspace(20, 10, width) + offsets + rng.normal(0, 8, sum(sizes))
    table = pd.DataFrame(features, columns=[f"f{index}" for index in range(width)])
    return table.assign(domain=np.repeat(domains, sizes), label=labels.round(2))


def experiment(study, datasets=("toy",), backbones=("raw",), **settings):
    quick = {"steps": 12, "checkpoint_interval": 4, "hidden_units": 8, "trials": 2}
    quick = {"log2_c": [-4, 0, 4, 8]} if study == "linear" else quick
    names = {"study": study, "datasets": list(datasets), "backbones": list(backbones)}
    return names | quick | settings


def config_for(path, *experiments, **settings):
    dataset = path if isinstance(path, dict) else {"path": str(path)}
    listed = list(experiments) or [experiment("linear")]
    base = {"device": "cpu", "seeds": [0], "datasets": {"toy": dataset}, "experiments": listed}
    return base | settings


def plan_of(config=None):
    return build_plan(load_config(overrides=config))


def run_job(plan, job, threads=1):
    sent = json.dumps(encode(JobRequest.from_job(job)), sort_keys=True)
    JobContext(decode(JobRequest, json.loads(sent)), plan.runtime, threads).run()


def jobs_needed_for(plan, targets):
    """The jobs that the targets need, in an order in which they can run."""
    files = {file for target in targets or ["all"] for file in plan.targets.get(target, [target])}
    jobs = plan.jobs.of(Spec)
    wholes = {part: job for job in jobs for part in job.parts}
    needed = {job for job in jobs if files.intersection(job.outputs)}
    for job in reversed(jobs):
        if job in needed:
            needed.update(wholes.get(source, source) for source in job.upstream)
    return [job for job in jobs if job in needed]


def run_here(config, *targets, threads=1):
    """Runs the jobs that the targets need, all of them afresh, without Snakemake."""
    plan = plan_of(config)
    inspect_results(plan)
    for job in jobs_needed_for(plan, targets):
        run_job(plan, job, threads)
    return plan


def run_what_is_outdated(*targets):
    """Runs the jobs that Snakemake would for the folder's config, and returns their kinds."""
    plan = plan_of()
    freshness = inspect_results(plan)
    outdated = [job for job in jobs_needed_for(plan, targets) if not freshness.is_fresh(job)]
    for job in outdated:
        run_job(plan, job)
    return {job.spec.KIND for job in outdated}


def stale(config=None):
    """The results, below results/, that are missing or outdated, less those made from them."""
    plan = plan_of(config)
    freshness = inspect_results(plan)
    jobs = [job for job in plan.jobs.of(Spec) if job.spec.KIND not in MADE_FROM_RESULTS]
    return {job.output.removeprefix("results/") for job in jobs if not freshness.is_fresh(job)}


def stored_project(folder, results=None):
    """A project with every kind of job, and its results in one format version."""
    shutil.copytree(PROJECT / "sources", folder, dirs_exist_ok=True)
    if results:
        # With the times of copying, as a clone or `cp -r` gives them.
        shutil.copytree(PROJECT / results, folder / "results", copy_function=shutil.copyfile)
    return folder


def dataset_of(folder):
    return Dataset.read({file.stem: file for file in sorted(Path(folder).glob("*.parquet"))})


def listing(name, folder="results"):
    text = dict.fromkeys(("held_out", "flags", "dataset"), str)
    return pd.read_csv(Path(folder, "tables", f"{name}.csv"), dtype=text).fillna({"flags": ""})


def learners(name):
    """A comparison's listing, without the rows of the method `constant`."""
    return listing(name).query("method != 'constant'").reset_index(drop=True)


def rows_of(printed):
    return list(csv.DictReader(io.StringIO(printed)))


def write_config(folder, config):
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def edit_config(folder, edit):
    config = yaml.safe_load((folder / "config.yaml").read_text())
    edit(config)
    write_config(folder, config)


def snakemake_command(*arguments, checkout=ROOT):
    cores = () if {"--cores", "--profile"} & set(arguments) else ("--cores", "2")
    snakefile = ("--snakefile", str(checkout / "Snakefile"))
    return [sys.executable, "-m", "snakemake", *cores, *snakefile, *map(str, arguments)]


def completed(command, folder, succeeds=True, **options):
    """What the command printed."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(command, cwd=folder, timeout=1500, **streams, **options)
    assert (done.returncode == 0) == succeeds, done.stdout[-6000:]
    return done.stdout


def snakemake(folder, *arguments, checkout=ROOT, **options):
    return completed(snakemake_command(*arguments, checkout=checkout), folder, **options)


def dgflow(folder, *arguments, **options):
    return completed([sys.executable, "-m", "dgflow", *map(str, arguments)], folder, **options)


def scheduled(printed):
    """The first output of each job that Snakemake listed, below results/."""
    return set(re.findall(r"^    output: results/([^,\s]+)", printed, re.MULTILINE))


def file_states(folder):
    """The size and times of everything in a project, apart from Snakemake's and Python's files."""
    states = {}
    for path in folder.rglob("*"):
        if not {".snakemake", "__pycache__", "code"} & set(path.relative_to(folder).parts):
            status = path.lstat()
            states[path] = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return states


def tables_in(folder):
    return {file.name: file.read_text() for file in (folder / "results" / "tables").glob("[!.]*")}


def copy_checkout(target, *more_files):
    target.mkdir()
    for name in ("envs", "profiles", "workflow"):
        shutil.copytree(ROOT / name, target / name)
    for name in ("Snakefile", "config.yaml", *more_files):
        shutil.copy(ROOT / name, target)
    return target


def packed(files, name):
    """The bytes of a zip or tar archive, as `name` asks."""
    file = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(file, "w") as archive:
            for member, content in files.items():
                archive.writestr(zipfile.ZipInfo(member), content)
    else:
        with tarfile.open(fileobj=file, mode="w:gz" if name.endswith("gz") else "w") as archive:
            for member, content in files.items():
                entry = tarfile.TarInfo(member)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def hub_parquet(files):
    """Images by domain/class/name, as the Hugging Face Hub stores them."""
    parts = [name.split("/") for name in files]
    classes = sorted({label for _, label, _ in parts}, reverse=True)
    columns = {
        "image": [{"bytes": content, "path": Path(name).name} for name, content in files.items()],
        "domain": [domain for domain, _, _ in parts],
        "label": [classes.index(label) for _, label, _ in parts],
    }
    described = {"info": {"features": {"label": {"names": classes, "_type": "ClassLabel"}}}}
    file = io.BytesIO()
    pq.write_table(pa.table(columns, metadata={"huggingface": json.dumps(described)}), file)
    return file.getvalue()


def contents(path, judged=False, **settings):
    """Each example's domain, label and bytes, sorted. `judged` also asks if they make sense."""
    reading, found = Reading(**settings), []
    (check_dataset if judged else take_survey)(
        locate(path, reading),
        reading,
        inspect=lambda e, content: found.append((e.domain, e.label, content)),
        inspect_rows=lambda rows: found.extend(
            zip(rows.domain, rows.label, map(np.ndarray.tobytes, rows.features), strict=True)
        ),
    )
    reading.raise_problems("data")
    return sorted(found)


def surveyed(path, **settings):
    reading = Reading(**settings)
    survey = check_dataset(locate(Path(path), reading), reading)
    reading.raise_problems("data")
    return survey


def refusal(path, **settings):
    with pytest.raises(DgflowError) as raised:
        surveyed(path, **settings)
    return str(raised.value)


def offered(message, setting):
    """The values that a message offers for a setting, each as the settings to read with."""
    return list(map(yaml.safe_load, re.findall(rf"`({setting}: [^`]+)`", message)))


def small_project(folder):
    """Two datasets of images, the linear study on both, and two algorithms on one."""
    for seed, name in enumerate(("toy", "other")):
        write_files(folder / name, image_files(seed=seed, kind="BMP"))
    (folder / "focal.py").write_text(OWN_ALGORITHM)
    config = config_for(
        "toy",
        experiment("linear", datasets=["toy", "other"], held_out=["a"]),
        experiment("complexity", algorithms=["ERM", "Focal"], held_out=["a"], curve_steps=0),
        algorithms={"Focal": {"path": "focal.py"}},
    )
    config["datasets"]["other"] = {"path": "other"}
    write_config(folder, config)
    return folder


def predicting_arrays(path):
    """A file's arrays, without those that a model holds about its training data."""
    arrays = read_arrays(path)[1]
    return {name: arrays[name] for name in arrays if not name.startswith(("seen/", "training/"))}


def distance_from_sources(features, labels, batch):
    sources = Sources.fit(features, strata_of(labels))
    return sources.distance(Moments.of(sources.standardise(batch)))
