# This file plans the run, and defines what the rules are written with.
#
# The plan lists every job that the config asks for. A job has a spec, which is a dataclass of the
# settings that decide its result, and there is one rule for each class of spec. A rule finds its
# job in the plan from that class and the wildcards of its output. The rule `fit_linear`, whose
# class is FitPath, uses:
#
#   planned(FitPath, pattern)      The job's input files that match the pattern. A * stands for
#                                  whatever the plan lists, such as every domain.
#   rerun_if_stale(FitPath)        This adds no file. It makes Snakemake run the job if the header
#                                  of the stored result does not match the plan.
#   job_request(FitPath)           The spec, key and files as JSON, for the job's process.
#   run_function(FitPath, name)    The command that starts that process, which calls the function
#                                  as function(spec, context). The name must equal FitPath.RUN.
#   scheduling.resources(FitPath)  Memory, time and GPUs, from the job's estimated cost. Its
#                                  priority, threads and conda environment come the same way.
#
# The first four are defined in dgflow/pipeline/binding.py, and the last in scheduling.py beside it.
# A rule also serves the subclasses of its class, as long as they inherit OUTPUTS and RUN.

from dgflow.core.errors import DgflowError
from dgflow.methods.cross_validated import FitMethod
from dgflow.pipeline.binding import Pipeline, fetched_weights
from dgflow.pipeline.hooks import Hooks
from dgflow.pipeline.scheduling import Scheduling
from dgflow.pipeline.slurm.executor import replace_slurm_executor
from dgflow.studies.shared.jobs import DrawFigure, WriteListing, WriteTable

try:
    pipeline = Pipeline(workflow)
except DgflowError as error:
    raise WorkflowError(f"dgflow: {error}") from None

hooks = Hooks(workflow, pipeline)
scheduling = Scheduling(workflow, pipeline)
replace_slurm_executor(pipeline.plan)

planned = pipeline.planned
rerun_if_stale = pipeline.rerun_if_stale
job_request = pipeline.job_request
run_function = pipeline.run_function

# Names from the config and the data appear in paths as slugs, which match this pattern.
SLUG = "[A-Za-z0-9][A-Za-z0-9_-]*"


wildcard_constraints:
    experiment=SLUG,
    dataset=SLUG,
    backbone=SLUG,
    domain=SLUG,
    algorithm="[A-Za-z0-9_+-]+",
    method="[A-Za-z0-9_+-]+",
    run_name=pipeline.names_pattern(FitMethod),
    held_out="[A-Za-z0-9_+-]+",
    variant="balanced|proportional|curve",
    seed="[0-9]+",
    trial="[0-9]+",
    listing=pipeline.names_pattern(WriteListing),
    table=pipeline.names_pattern(WriteTable),
    figure=pipeline.names_pattern(DrawFigure),
