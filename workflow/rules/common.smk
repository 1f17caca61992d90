# What the rules are made from. Each takes the class of a job's spec:
#
# planned(Spec, pattern)  the job's inputs that match the pattern; * is whatever the config lists
# outdated(Spec)          an input that is newer than the output, unless its header says it is fresh
# order(Spec)             the spec, its key and its files, as the job's process is told them

import re

from dgflow.core.errors import DgflowError
from dgflow.pipeline.binding import Pipeline, fetched_weights
from dgflow.pipeline.config import load_config
from dgflow.pipeline.plan import build_plan
from dgflow.pipeline.rate_limiter import drop_default_rate_limiter
from dgflow.studies.shared.jobs import WRITERS

# The files are read again, since Snakemake's `config` has turned the names 007 and no into values.
try:
    given = workflow.config_settings
    plan = build_plan(load_config(map(Path, given.configfiles), given.config))
except DgflowError as error:
    raise WorkflowError(f"dgflow: {error}") from None


def is_forced(files):
    """Whether the command line forces one of these files or output patterns."""
    asked = workflow.dag_settings
    named = {*asked.forcerun, *(asked.targets if asked.forcetargets else ())}
    patterns = (
        output for name in named if rules.has(name) for output in getattr(rules, name).output
    )
    return asked.forceall or not {*named, *map(str, patterns)}.isdisjoint(files)


# Snakemake gives every job on a cluster default resources.
pipeline = Pipeline(plan, is_forced, lambda: bool(workflow.resource_settings.default_resources))
planned, outdated, order = pipeline.planned, pipeline.outdated, pipeline.order

# A job runs in the conda environment that Snakemake activated for it, or else in Snakemake's Python.
LAUNCH = """
[ "${{CONDA_PREFIX-}}" = "$DGFLOW_OUTER_CONDA" ] || DGFLOW_PYTHON="$CONDA_PREFIX/bin/python"
exec "$DGFLOW_PYTHON" -P "$DGFLOW_LAUNCHER" {log:q} {threads} <<< {params.job:q}
"""
SLUG = "[A-Za-z0-9][A-Za-z0-9_-]*"


def names_of(kind):
    names = (Path(job.output).stem for job in plan.jobs.of(WRITERS[kind]))
    return "|".join(map(re.escape, names)) or "none_planned"


wildcard_constraints:
    experiment=SLUG,
    dataset=SLUG,
    backbone=SLUG,
    domain=SLUG,
    algorithm="[A-Za-z0-9_+-]+",
    method="[A-Za-z0-9_+-]+",
    held_out="[A-Za-z0-9_+-]+",
    variant="balanced|proportional|curve",
    seed="[0-9]+",
    trial="[0-9]+",
    listing=names_of("listing"),
    table=names_of("table"),
    figure=names_of("figure"),
