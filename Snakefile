import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# A checkout runs its own code. In a wheel this folder holds no package, and the installed one is used.
sys.path.insert(0, str(Path(workflow.basedir, "workflow")))


include: "workflow/rules/common.smk"
include: "workflow/rules/freshness.smk"
include: "workflow/rules/inputs.smk"
include: "workflow/rules/linear.smk"
include: "workflow/rules/networks.smk"
include: "workflow/rules/compare.smk"
include: "workflow/rules/simulation.smk"
include: "workflow/rules/report.smk"


onstart:
    drop_default_rate_limiter(workflow)
    pipeline.start(str(file) for job in workflow.dag.needrun_jobs() for file in job.output[:1])


onsuccess:
    pipeline.finish()


onerror:
    pipeline.finish()


for target, files in pipeline.plan.targets.items():

    rule:
        name:
            target
        default_target: target == "all"
        input:
            files,
            pipeline.untidy,
