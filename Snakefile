# This is dgflow's workflow. common.smk plans the jobs from config.yaml, and each of the other files
# has the rules for one stage or study. Read common.smk first: it explains how a rule is written.

import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# A checkout runs its own code. In a wheel this folder has no package, so the installed one is used.
sys.path.insert(0, str(Path(workflow.basedir, "workflow")))

from dgflow.pipeline.supervision import Supervisor

# This locks the project, and sees to it that the jobs end with the run.
supervisor = Supervisor(workflow)


include: "workflow/rules/common.smk"
include: "workflow/rules/inputs.smk"
include: "workflow/rules/linear.smk"
include: "workflow/rules/networks.smk"
include: "workflow/rules/compare.smk"
include: "workflow/rules/simulation.smk"
include: "workflow/rules/report.smk"


onstart:
    if supervisor.may_tidy():
        hooks.start()


onsuccess:
    if supervisor.may_tidy():
        hooks.finish()
    hooks.name_requested_files()


onerror:
    if supervisor.may_tidy():
        hooks.finish()


# Each name that can be asked for, such as `all`, `features` or one table, is a rule of its own.
for target, files in pipeline.plan.targets.items():

    rule:
        name:
            target
        default_target: target == "all"
        input:
            files,
            hooks.tidy_if_needed,
