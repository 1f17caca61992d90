"""Recompute the key that a job had in format version 1.

That release hashed a job's settings, its inputs' keys, and the source of every module that the
job imported. Its key is therefore the only evidence of what an algorithm's code was.
"""

import json
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dgflow.core.digest import digest
from dgflow.core.store import Json
from dgflow.core.typed_json import encode
from dgflow.jobs.code import imports_of, parsed, syntax_digest, with_local_imports
from dgflow.jobs.job import Job, header_file
from dgflow.jobs.record import read_header
from dgflow.networks.jobs import FineTune, Training

if TYPE_CHECKING:
    from dgflow.pipeline.plan import Plan

STUDIES_WITH_NETWORKS = ("complexity", "variance")
_UNCHANGED_TRAINING_FIELDS = (
    "space",
    "steps",
    "interval",
    "step_scale",
    "keep_weights",
    "trials",
    "search",
    "seed",
)
_BACKBONE_FIELDS = {"library", "model", "weights", "revision", "mean", "std", "batch_size"}


class ReleasedModule(NamedTuple):
    """This describes one module as it was when format 1 was written."""

    digest: str
    imports: list[str]


def input_files(job: Job) -> list[Job]:
    """Return the job's inputs as format 1 had them, with each index replaced by its files."""
    files: list[Job] = []
    for upstream in job.upstream:
        if upstream.spec.KIND == "index":
            files += upstream.parts or upstream.upstream
        else:
            files.append(upstream)
    return files


def has_released_key(plan: "Plan", job: Job) -> bool:
    """Return whether a stored manifest or training run has the key that the release gives it."""
    header = read_header(Path(job.output))
    settings = header.get("format_1_settings")
    return _stored_key(job) == _released_key(plan, job, settings, Path(job.output))


def checkpoint_key(plan: "Plan", job: Job, checkpoint: Path) -> str | None:
    """Return the key that the release gave this fine-tuning job, or None if it cannot be known.

    A checkpoint holds its key but no settings, so they are rebuilt from the config.
    """
    spec = job.spec
    assert isinstance(spec, FineTune)
    unit = next(unit for unit in plan.units if unit.names == job.names)
    if unit.experiment.study not in STUDIES_WITH_NETWORKS:
        return None

    backbone = plan.config.backbones[job.names.backbone].model_dump(include=_BACKBONE_FIELDS)
    spec_fields = encode(spec)
    partitioning = encode(unit.partitioning())
    del partitioning["train_only"]  # The release had no such field.
    settings = {
        **vars(job.names),
        **{name: spec_fields[name] for name in _UNCHANGED_TRAINING_FIELDS},
        "split": partitioning,
        "network": backbone
        | {
            "local": spec.encoding.local,
            "image_size": spec.encoding.image_size,
            "pooling": spec.encoding.pooling,
        },
        "variant": spec.variant,
        "batches": spec.batching.kind,
        "algorithm": spec.algorithm.name,
        "module": spec.algorithm.module,
        "held_out": spec.split.test,
    }
    experiment = unit.experiment.model_dump()
    if "anchor" in experiment:
        settings["batching"] = {
            "group_by": experiment["group_by"],
            "min_per_domain": experiment["min_per_domain"],
            "anchor": unit.for_this_dataset(experiment["anchor"]),
        }
    return _released_key(plan, job, settings, checkpoint)


def _released_key(plan: "Plan", job: Job, settings: Json | None, stored: Path) -> str | None:
    """Return the old key of the file `stored`, or None if a user's code may have changed since."""
    spec = job.spec
    stage = _stage_name(job)
    modules = [f"stages.{stage}"]
    user_digests = []
    if isinstance(spec, Training) and spec.algorithm.module:
        modules.append(f"neural.algorithms.{spec.algorithm.module}")
    elif isinstance(spec, Training):
        algorithm_file, *neighbours = with_local_imports(
            plan.runtime.algorithms[spec.algorithm.name]
        )
        # The old key does not cover the modules beside a user's file, so they must be untouched.
        written = stored.stat().st_mtime
        if any(neighbour.stat().st_ctime > written for neighbour in neighbours):
            return None
        for _, imported in imports_of(algorithm_file):
            package, _, module = imported.partition(".")
            if package == "dgflow":
                modules.append(module)
        user_digests.append(syntax_digest(parsed(algorithm_file).body))

    source = digest(sorted(user_digests + _module_digests(modules)))
    input_keys = [_stored_key(file) for file in input_files(job)]
    return digest(stage, source, settings, input_keys)


def _stage_name(job: Job) -> str:
    if isinstance(job.spec, FineTune):
        return "finetune_backbone"
    if isinstance(job.spec, Training):
        return "train_heads"
    return "list_domain"


def _stored_key(job: Job) -> str:
    """Return the key that is in the job's file, even if it has been accepted under another."""
    header = read_header(header_file(job.output))
    return str(header.get("stored_key", header["key"]))


def _module_digests(modules: list[str]) -> list[str]:
    """Return the digests of these released modules and of all that they import."""
    released = _released_modules()
    digests = {}
    pending = list(modules)
    while pending:
        name = pending.pop()
        if name in released and name not in digests:
            digests[name] = released[name].digest
            pending += released[name].imports
    return list(digests.values())


@cache
def _released_modules() -> dict[str, ReleasedModule]:
    listing = Path(__file__).with_name("format_1_modules.json")
    modules = {}
    for name, line in json.loads(listing.read_text(encoding="utf-8")).items():
        source_digest, *imports = line.split()
        modules[name] = ReleasedModule(source_digest, imports)
    return modules
