"""Takes over the results of dgflow 0.1, whose keys hashed every module that a job imported.

Such a result is fresh if its settings are today's spec and it names today's input files. Only its
key says what an algorithm's code was, so for that the old key is worked out again.
"""

import json
from functools import cache, partial
from pathlib import Path
from typing import Any

from dgflow.core.digest import digest
from dgflow.core.typed_json import decode, encode
from dgflow.inputs.jobs import ListDomain
from dgflow.jobs.code import imports_of, parsed, syntax_digest, with_neighbours
from dgflow.jobs.format_1 import AS_RELEASED
from dgflow.jobs.freshness import Freshness
from dgflow.jobs.index import IndexFiles
from dgflow.jobs.job import Job
from dgflow.jobs.record import Provenance
from dgflow.networks.jobs import FineTune, TrainHeads, Training
from dgflow.pipeline.plan import Plan
from dgflow.studies.shared.jobs import ExportPredictions

STAGES = {ListDomain: "list_domain", TrainHeads: "train_heads", FineTune: "finetune_backbone"}


def freshness_of(plan: Plan) -> Freshness:
    return Freshness(partial(_adopts, plan))


def earlier_key(plan: Plan, freshness: Freshness, job: Job) -> str | None:
    """That of a manifest to keep, or of a checkpoint to go on from."""
    spec, checkpoint = job.spec, Path(job.output).with_suffix(".resume")
    if isinstance(spec, ListDomain) and freshness.is_fresh(job):
        header = freshness.header(job)
        return header.key if header and header.format_version == 1 else None
    if isinstance(spec, FineTune) and spec.REVISION == 1 and checkpoint.exists():
        algorithm = spec.algorithm
        is_unedited = algorithm.code == AS_RELEASED or not (algorithm.module or algorithm.parts)
        if is_unedited and all(map(freshness.is_fresh, _files_before(job))):
            return _old_key(plan, freshness, job, _old_settings(plan, job, spec), checkpoint)
    return None


def _adopts(plan: Plan, freshness: Freshness, job: Job, header: Provenance) -> bool:
    def has_its_old_key(made: Job) -> bool:
        own = freshness.header(made) or header
        return own.key == _old_key(plan, freshness, made, own.format_1_settings, own.path)

    spec, settings, before = job.spec, header.settings, _files_before(job)
    if spec.REVISION != 1 or isinstance(spec, ExportPredictions) or header.kind != spec.KIND:
        return False
    if isinstance(spec, Training) and not spec.algorithm.module:
        settings = settings | {"algorithm": settings["algorithm"] | {"code": spec.algorithm.code}}
    found = {each.output: freshness.is_fresh(each) and freshness.sha256(each) for each in before}
    if decode(type(spec), settings) != spec or header.inputs != found:
        return False
    if not isinstance(spec, Training) or has_its_old_key(job):
        return True
    # A build from before the release has other keys throughout, which say nothing of edits.
    (manifest,) = before[0].inputs.get("manifest", before[:1])
    return bool(spec.algorithm.module) and not has_its_old_key(manifest)


def _files_before(job: Job) -> list[Job]:
    """Its inputs, with each index's files in its place."""
    groups = (
        j.parts or j.upstream if isinstance(j.spec, IndexFiles) else [j] for j in job.upstream
    )
    return [file for group in groups for file in group]


def _old_key(plan: Plan, freshness: Freshness, job: Job, settings: Any, made: Path) -> str | None:
    stage, own = STAGES[type(job.spec)], []
    modules = [f"stages.{stage}"]
    if isinstance(job.spec, Training) and job.spec.algorithm.module:
        modules += [f"neural.algorithms.{job.spec.algorithm.module}"]
    elif isinstance(job.spec, Training):
        file, *neighbours = with_neighbours(plan.runtime.algorithms[job.spec.algorithm.name])
        # The old key knows nothing of these, so they count only if untouched since.
        if any(other.stat().st_ctime > made.stat().st_mtime for other in neighbours):
            return None
        names = (name.partition(".") for _, name in imports_of(file))
        modules += [inner for package, _, inner in names if package == "dgflow"]
        own = [syntax_digest(parsed(file).body)]
    for module in modules:
        modules += [name for name in _released().get(module, [])[1:] if name not in modules]
    source = digest(sorted(own + [_released()[m][0] for m in set(modules) if m in _released()]))
    keys = [getattr(freshness.header(before), "key", None) for before in _files_before(job)]
    return digest(stage, source, settings, keys)


@cache
def _released() -> dict[str, list[str]]:
    """For each module of that release, its digest and then the modules that it imported."""
    lines = json.loads(Path(__file__).with_name("modules_0_1.json").read_text(encoding="utf-8"))
    return {module: line.split() for module, line in lines.items()}


def _old_settings(plan: Plan, job: Job, spec: FineTune) -> dict[str, Any]:
    """A checkpoint holds only its key, so the settings behind it are put together again."""
    unit = next(unit for unit in plan.units if unit.names == job.names)
    given, new = unit.experiment.model_dump(), encode(spec)
    kept = ("space", "steps", "interval", "step_scale", "keep_weights", "trials", "search", "seed")
    backbone = plan.config.backbones[job.names.backbone].model_dump(exclude={"path"})
    settings = vars(job.names) | {name: new[name] for name in kept}
    if "anchor" in given:
        batching = {name: given[name] for name in ("group_by", "min_per_domain")}
        settings["batching"] = batching | {"anchor": unit.own(given["anchor"])}
    return settings | {
        "split": encode(unit.partitioning()),
        "network": backbone | {"local": spec.encoding.local},
        "variant": spec.variant,
        "batches": spec.batching.kind,
        "algorithm": spec.algorithm.name,
        "module": spec.algorithm.module,
        "held_out": spec.split.test,
    }
