heads = pipeline.jobs(paths.HEAD_RUN)
finetunes = pipeline.jobs(paths.FINETUNE_RUN)
measurements = pipeline.jobs(paths.COMPLEXITY)


rule train_heads:
    """Trains all trials of one algorithm on frozen features."""
    input:
        heads.inputs,
    output:
        paths.HEAD_RUN,
    log:
        paths.log_of(paths.HEAD_RUN),
    cache: True
    conda:
        pipeline.environment
    threads: 1
    resources:
        mem_mb=heads.mem_mb,
        runtime=heads.runtime,
        gpu=heads.gpu,
    params:
        order=heads.order,
    shell:
        RUN_JOB


rule finetune_backbone:
    """Trains one trial of one algorithm on images."""
    input:
        finetunes.inputs,
    output:
        paths.FINETUNE_RUN,
    log:
        paths.log_of(paths.FINETUNE_RUN),
    cache: True
    conda:
        pipeline.environment
    threads: finetunes.threads
    resources:
        mem_mb=finetunes.mem_mb,
        runtime=finetunes.runtime,
        gpu=finetunes.gpu,
    params:
        order=finetunes.order,
    shell:
        RUN_JOB


rule measure_complexity:
    """Measures the weights that one run saved."""
    input:
        measurements.inputs,
    output:
        paths.COMPLEXITY,
    log:
        paths.log_of(paths.COMPLEXITY),
    cache: True
    conda:
        pipeline.environment
    threads: 1
    resources:
        mem_mb=measurements.mem_mb,
        runtime=measurements.runtime,
    params:
        order=measurements.order,
    shell:
        RUN_JOB
