# These rules turn finished runs into tables, figures, predictions and the report.

from dgflow.studies.shared.jobs import (
    DrawFigure,
    ExportPredictions,
    IndexRuns,
    ReportPartial,
    WriteListing,
    WriteReport,
    WriteTable,
)


rule index_runs:
    """List the runs of one experiment on one dataset and backbone."""
    input:
        runs=planned(IndexRuns, "results/runs/{unit}/*"),
        stale=rerun_if_stale(IndexRuns),
    output:
        "results/indexes/runs/{unit}.json",
    log:
        "results/logs/indexes/runs/{unit}.json.log",
    localrule: True
    conda:
        scheduling.environment
    resources:
        **scheduling.resources(IndexRuns),
    params:
        job=job_request(IndexRuns),
    shell:
        run_function(IndexRuns, "dgflow.jobs.index:write_index")


rule write_listing:
    """Write one tidy CSV file of results, such as a row for each run."""
    input:
        runs=planned(WriteListing, "results/indexes/runs/*.json"),
        manifests=planned(WriteListing, "results/indexes/manifests/*.json"),
        stale=rerun_if_stale(WriteListing),
    output:
        "results/tables/{listing}.csv",
    log:
        "results/logs/tables/{listing}.csv.log",
    conda:
        scheduling.environment
    resources:
        **scheduling.resources(WriteListing),
    params:
        job=job_request(WriteListing),
    shell:
        run_function(WriteListing, "dgflow.studies.shared.writing:write_report_item")


rule write_table:
    """Write one table as CSV, Markdown and LaTeX, with its notes beside it."""
    input:
        runs=planned(WriteTable, "results/indexes/runs/*.json"),
        manifests=planned(WriteTable, "results/indexes/manifests/*.json"),
        profiles=planned(WriteTable, "results/profiles/*.npz"),
        stale=rerun_if_stale(WriteTable),
    output:
        csv=report("results/tables/{table}.csv", category="Tables"),
        markdown=report("results/tables/{table}.md", category="Tables"),
        latex=report("results/tables/{table}.tex", category="Tables"),
        notes=report("results/tables/{table}.notes.txt", category="Tables"),
    log:
        "results/logs/tables/{table}.tex.log",
    conda:
        scheduling.environment
    resources:
        **scheduling.resources(WriteTable),
    params:
        job=job_request(WriteTable),
    shell:
        run_function(WriteTable, "dgflow.studies.shared.writing:write_report_item")


rule draw_figure:
    """Draw one figure as PDF and PNG, with its caption and notes beside it."""
    input:
        runs=planned(DrawFigure, "results/indexes/runs/*.json"),
        manifests=planned(DrawFigure, "results/indexes/manifests/*.json"),
        profiles=planned(DrawFigure, "results/profiles/*.npz"),
        stale=rerun_if_stale(DrawFigure),
    output:
        pdf=report("results/figures/{figure}.pdf", category="Figures"),
        png=report("results/figures/{figure}.png", category="Figures"),
        notes=report("results/figures/{figure}.notes.txt", category="Figures"),
    log:
        "results/logs/figures/{figure}.png.log",
    conda:
        scheduling.environment
    resources:
        **scheduling.resources(DrawFigure),
    params:
        job=job_request(DrawFigure),
    shell:
        run_function(DrawFigure, "dgflow.studies.shared.writing:write_report_item")


rule export_predictions:
    """Write the selected models' predictions for the held-out examples."""
    input:
        runs=planned(
            ExportPredictions, "results/indexes/runs/{experiment}/{dataset}/{backbone}.json"
        ),
        manifests=planned(ExportPredictions, "results/indexes/manifests/{dataset}.json"),
        stale=rerun_if_stale(ExportPredictions),
    output:
        "results/predictions/{experiment}/{dataset}/{backbone}.parquet",
    log:
        "results/logs/predictions/{experiment}/{dataset}/{backbone}.parquet.log",
    conda:
        scheduling.environment
    resources:
        **scheduling.resources(ExportPredictions),
    params:
        job=job_request(ExportPredictions),
    shell:
        run_function(ExportPredictions, "dgflow.studies.shared.predictions:export_predictions")


rule write_report:
    """Write the recommendation, the verdicts, the tables and the figures as one HTML page."""
    input:
        runs=planned(WriteReport, "results/indexes/runs/*.json"),
        manifests=planned(WriteReport, "results/indexes/manifests/*.json"),
        profiles=planned(WriteReport, "results/profiles/*.npz"),
        features=planned(WriteReport, "results/indexes/features/*.json"),
        models=planned(WriteReport, "results/models/*/recommended.npz"),
        figures=planned(WriteReport, "results/figures/*.png"),
        stale=rerun_if_stale(WriteReport),
    output:
        page=report("results/report.html", category="Report"),
        summary="results/summary.txt",
    log:
        "results/logs/report.html.log",
    conda:
        scheduling.environment
    resources:
        **scheduling.resources(WriteReport),
    params:
        job=job_request(WriteReport),
    shell:
        run_function(WriteReport, "dgflow.studies.shared.reporting:write_report")


rule partial:
    """Write the tables, figures and report of the runs that have finished so far."""
    input:
        stale=rerun_if_stale(ReportPartial),
    output:
        directory("results/partial"),
    log:
        "results/logs/partial.log",
    localrule: True
    conda:
        scheduling.environment
    resources:
        **scheduling.resources(ReportPartial),
    params:
        job=job_request(ReportPartial),
    shell:
        run_function(ReportPartial, "dgflow.studies.shared.reporting:report_partial")


rule tidy:
    """Give an otherwise empty run one job, so that it starts and removes outdated files."""
    output:
        touch("results/.tidied"),
    localrule: True
