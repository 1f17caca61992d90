from dgflow.studies.simulation.jobs import Simulate


rule simulate:
    """Tests the theory on synthetic domains, for one seed."""
    input:
        mark=outdated(Simulate),
    output:
        "results/runs/{experiment}/seed{seed}.simulation.json",
    log:
        "results/logs/runs/{experiment}/seed{seed}.simulation.json.log",
    cache: True
    priority: pipeline.priority(Simulate)
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(Simulate),
    params:
        job=order(Simulate),
    shell:
        LAUNCH
