weights = pipeline.jobs(paths.WEIGHTS)
features = pipeline.jobs(paths.FEATURES)


rule fetch_weights:
    """Downloads a backbone's weights, and records their hash."""
    input:
        weights.inputs,
    output:
        paths.WEIGHTS,
    log:
        paths.log_of(paths.WEIGHTS),
    localrule: True
    conda:
        pipeline.environment
    threads: 1
    resources:
        mem_mb=weights.mem_mb,
        runtime=weights.runtime,
    params:
        order=weights.order,
    shell:
        RUN_JOB


rule extract_features:
    """Passes one domain through one backbone."""
    input:
        features.inputs,
    output:
        paths.FEATURES,
    log:
        paths.log_of(paths.FEATURES),
    cache: True
    conda:
        pipeline.environment
    threads: features.threads
    resources:
        mem_mb=features.mem_mb,
        runtime=features.runtime,
        gpu=features.gpu,
    params:
        order=features.order,
    shell:
        RUN_JOB
