downloads = pipeline.jobs(paths.DOWNLOAD)
manifests = pipeline.jobs(paths.MANIFEST)


rule download_dataset:
    """Downloads a benchmark into data_dir, and writes a receipt."""
    input:
        downloads.inputs,
    output:
        paths.DOWNLOAD,
    log:
        paths.log_of(paths.DOWNLOAD),
    localrule: True
    conda:
        pipeline.environment
    threads: 1
    resources:
        mem_mb=downloads.mem_mb,
        runtime=downloads.runtime,
    params:
        order=downloads.order,
    shell:
        RUN_JOB


rule list_domain:
    """Checks one domain's examples and lists them."""
    input:
        manifests.inputs,
    output:
        paths.MANIFEST,
    log:
        paths.log_of(paths.MANIFEST),
    conda:
        pipeline.environment
    threads: 1
    resources:
        mem_mb=manifests.mem_mb,
        runtime=manifests.runtime,
    params:
        order=manifests.order,
    shell:
        RUN_JOB
