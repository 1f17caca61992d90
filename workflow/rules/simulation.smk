# This rule runs the study `simulation`, which needs no dataset.

from dgflow.studies.simulation.jobs import Simulate


rule simulate:
    """Test the theory on synthetic domains, for one seed."""
    input:
        stale=rerun_if_stale(Simulate),
    output:
        "results/runs/{experiment}/seed{seed}.simulation.json",
    log:
        "results/logs/runs/{experiment}/seed{seed}.simulation.json.log",
    cache: True
    priority: scheduling.priority(Simulate)
    conda:
        scheduling.environment
    resources:
        **scheduling.resources(Simulate),
    params:
        job=job_request(Simulate),
    shell:
        run_function(Simulate, "dgflow.studies.simulation.world:simulate")
