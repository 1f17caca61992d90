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
    """Lists the runs of one experiment on one dataset and backbone."""
    input:
        runs=planned(IndexRuns, "results/runs/{unit}/*"),
        mark=outdated(IndexRuns),
    output:
        "results/indexes/runs/{unit}.json",
    log:
        "results/logs/indexes/runs/{unit}.json.log",
    localrule: True
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(IndexRuns),
    params:
        job=order(IndexRuns),
    shell:
        LAUNCH


rule write_listing:
    """Writes one tidy CSV."""
    input:
        runs=planned(WriteListing, "results/indexes/runs/*.json"),
        manifests=planned(WriteListing, "results/indexes/manifests/*.json"),
        mark=outdated(WriteListing),
    output:
        "results/tables/{listing}.csv",
    log:
        "results/logs/tables/{listing}.csv.log",
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(WriteListing),
    params:
        job=order(WriteListing),
    shell:
        LAUNCH


rule write_table:
    """Writes one table as CSV, Markdown and LaTeX."""
    input:
        runs=planned(WriteTable, "results/indexes/runs/*.json"),
        manifests=planned(WriteTable, "results/indexes/manifests/*.json"),
        mark=outdated(WriteTable),
    output:
        csv=report("results/tables/{table}.csv", category="Tables"),
        markdown=report("results/tables/{table}.md", category="Tables"),
        latex=report("results/tables/{table}.tex", category="Tables"),
    log:
        "results/logs/tables/{table}.tex.log",
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(WriteTable),
    params:
        job=order(WriteTable),
    shell:
        LAUNCH


rule draw_figure:
    """Draws one figure as PDF and PNG."""
    input:
        runs=planned(DrawFigure, "results/indexes/runs/*.json"),
        manifests=planned(DrawFigure, "results/indexes/manifests/*.json"),
        mark=outdated(DrawFigure),
    output:
        pdf=report("results/figures/{figure}.pdf", category="Figures"),
        png=report("results/figures/{figure}.png", category="Figures"),
    log:
        "results/logs/figures/{figure}.png.log",
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(DrawFigure),
    params:
        job=order(DrawFigure),
    shell:
        LAUNCH


rule export_predictions:
    """Lists the selected models' predictions on held-out examples."""
    input:
        runs=planned(
            ExportPredictions, "results/indexes/runs/{experiment}/{dataset}/{backbone}.json"
        ),
        manifests=planned(ExportPredictions, "results/indexes/manifests/{dataset}.json"),
        mark=outdated(ExportPredictions),
    output:
        "results/predictions/{experiment}/{dataset}/{backbone}.parquet",
    log:
        "results/logs/predictions/{experiment}/{dataset}/{backbone}.parquet.log",
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(ExportPredictions),
    params:
        job=order(ExportPredictions),
    shell:
        LAUNCH


rule write_report:
    """Writes the answer, verdicts, tables and figures as one page."""
    input:
        runs=planned(WriteReport, "results/indexes/runs/*.json"),
        manifests=planned(WriteReport, "results/indexes/manifests/*.json"),
        features=planned(WriteReport, "results/indexes/features/*.json"),
        models=planned(WriteReport, "results/models/*/recommended.npz"),
        figures=planned(WriteReport, "results/figures/*.png"),
        mark=outdated(WriteReport),
    output:
        page=report("results/report.html", category="Report"),
        summary="results/summary.txt",
    log:
        "results/logs/report.html.log",
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(WriteReport),
    params:
        job=order(WriteReport),
    shell:
        LAUNCH


rule partial:
    """Writes the tables, figures and report of whatever has finished."""
    input:
        mark=outdated(ReportPartial),
    output:
        directory("results/partial"),
    log:
        "results/logs/partial.log",
    localrule: True
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(ReportPartial),
    params:
        job=order(ReportPartial),
    shell:
        LAUNCH
