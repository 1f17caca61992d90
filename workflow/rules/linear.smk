fits = pipeline.jobs(paths.LINEAR_RUN)
refits = pipeline.jobs(paths.LINEAR_REFIT)
models = pipeline.jobs(paths.MODEL)
simulations = pipeline.jobs(paths.SIMULATION_RUN)


rule fit_linear:
    """Fits the path of C and selects on it, for one held-out domain and seed."""
    input:
        fits.inputs,
    output:
        paths.LINEAR_RUN,
    log:
        paths.log_of(paths.LINEAR_RUN),
    cache: True
    conda:
        pipeline.environment
    threads: 1
    resources:
        mem_mb=fits.mem_mb,
        runtime=fits.runtime,
    params:
        order=fits.order,
    shell:
        RUN_JOB


rule refit_linear:
    """Selects C over all domains, and fits on all of their examples."""
    input:
        refits.inputs,
    output:
        paths.LINEAR_REFIT,
    log:
        paths.log_of(paths.LINEAR_REFIT),
    cache: True
    conda:
        pipeline.environment
    threads: 1
    resources:
        mem_mb=refits.mem_mb,
        runtime=refits.runtime,
    params:
        order=refits.order,
    shell:
        RUN_JOB


rule export_model:
    """Adds the accuracy to expect on a new domain to the refitted model."""
    input:
        models.inputs,
    output:
        paths.MODEL,
    log:
        paths.log_of(paths.MODEL),
    conda:
        pipeline.environment
    threads: 1
    resources:
        mem_mb=models.mem_mb,
        runtime=models.runtime,
    params:
        order=models.order,
    shell:
        RUN_JOB


rule simulate:
    """Tests the theory on synthetic domains, for one seed."""
    input:
        simulations.inputs,
    output:
        paths.SIMULATION_RUN,
    log:
        paths.log_of(paths.SIMULATION_RUN),
    cache: True
    conda:
        pipeline.environment
    threads: 1
    resources:
        mem_mb=simulations.mem_mb,
        runtime=simulations.runtime,
    params:
        order=simulations.order,
    shell:
        RUN_JOB
