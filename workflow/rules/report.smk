listings = pipeline.jobs(paths.LISTING)
tables = pipeline.jobs(paths.TABLE + paths.TABLE_FORMATS[-1])
figures = pipeline.jobs(paths.FIGURE + paths.FIGURE_FORMATS[-1])
predictions = pipeline.jobs(paths.PREDICTIONS)
reports = pipeline.jobs(paths.REPORT)
partials = pipeline.jobs(paths.PARTIAL)


rule write_listing:
    """Writes one tidy CSV."""
    input:
        listings.inputs,
    output:
        paths.LISTING,
    log:
        paths.log_of(paths.LISTING),
    conda:
        pipeline.environment
    threads: 1
    resources:
        mem_mb=listings.mem_mb,
        runtime=listings.runtime,
    params:
        order=listings.order,
    shell:
        RUN_JOB


rule write_table:
    """Writes one table as CSV, Markdown and LaTeX."""
    input:
        tables.inputs,
    output:
        [report(paths.TABLE + suffix, category="Tables") for suffix in paths.TABLE_FORMATS],
    log:
        paths.log_of(paths.TABLE),
    conda:
        pipeline.environment
    threads: 1
    resources:
        mem_mb=tables.mem_mb,
        runtime=tables.runtime,
    params:
        order=tables.order,
    shell:
        RUN_JOB


rule draw_figure:
    """Draws one figure as PDF and PNG."""
    input:
        figures.inputs,
    output:
        [report(paths.FIGURE + suffix, category="Figures") for suffix in paths.FIGURE_FORMATS],
    log:
        paths.log_of(paths.FIGURE),
    conda:
        pipeline.environment
    threads: 1
    resources:
        mem_mb=figures.mem_mb,
        runtime=figures.runtime,
    params:
        order=figures.order,
    shell:
        RUN_JOB


rule export_predictions:
    """Lists the selected models' predictions on held-out examples."""
    input:
        predictions.inputs,
    output:
        paths.PREDICTIONS,
    log:
        paths.log_of(paths.PREDICTIONS),
    conda:
        pipeline.environment
    threads: 1
    resources:
        mem_mb=predictions.mem_mb,
        runtime=predictions.runtime,
    params:
        order=predictions.order,
    shell:
        RUN_JOB


rule write_report:
    """Writes the verdicts, tables and figures as one page."""
    input:
        reports.inputs,
    output:
        report(paths.REPORT, category="Report"),
        paths.SUMMARY,
    log:
        paths.log_of(paths.REPORT),
    conda:
        pipeline.environment
    threads: 1
    resources:
        mem_mb=reports.mem_mb,
        runtime=reports.runtime,
    params:
        order=reports.order,
    shell:
        RUN_JOB


rule partial:
    """Writes the tables, figures and report of whatever has finished."""
    input:
        partials.inputs,
    output:
        directory(paths.PARTIAL),
    log:
        paths.log_of(paths.PARTIAL),
    localrule: True
    conda:
        pipeline.environment
    threads: 1
    resources:
        mem_mb=partials.mem_mb,
        runtime=partials.runtime,
    params:
        order=partials.order,
        finished=pipeline.finished_runs,
    shell:
        RUN_JOB
