import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# A checkout runs its own code. In a wheel this folder holds no package, and the installed one is used.
sys.path.insert(0, str(Path(workflow.basedir, "workflow")))

from dgflow.plan import paths
from dgflow.plan.binding import RUN_JOB, Pipeline

pipeline = Pipeline(workflow)


include: "workflow/rules/wildcards.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/features.smk"
include: "workflow/rules/linear.smk"
include: "workflow/rules/neural.smk"
include: "workflow/rules/report.smk"


onstart:
    pipeline.start()


onsuccess:
    pipeline.finish()


rule all:
    default_target: True
    input:
        pipeline.plan.everything(),


for target, files in pipeline.plan.named_targets().items():

    rule:
        name:
            target
        input:
            files,
