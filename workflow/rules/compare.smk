from dgflow.studies.compare.jobs import ExportCandidate, ExportRecommended, FitCandidate


rule fit_linear_candidate:
    """Chooses C by every metric and fits the linear candidate, for one split and seed."""
    input:
        features=planned(FitCandidate, "results/indexes/features/{dataset}/{backbone}.json"),
        subset=planned(FitCandidate, "results/indexes/subsets/{dataset}/*.json"),
        mark=outdated(FitCandidate),
    output:
        "results/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}/svc.npz",
    log:
        "results/logs/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}/svc.npz.log",
    cache: True
    priority: pipeline.priority(FitCandidate)
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(FitCandidate),
    params:
        job=order(FitCandidate),
    shell:
        LAUNCH


rule export_recommended:
    """Refits the recommended candidate on every domain, in results/refits, and calibrates it."""
    input:
        runs=planned(ExportRecommended, "results/runs/{experiment}/{dataset}/*"),
        features=planned(ExportRecommended, "results/indexes/features/{dataset}/*.json"),
        manifests=planned(ExportRecommended, "results/indexes/manifests/{dataset}.json"),
        weights=planned(ExportRecommended, "results/weights/*.json"),
        mark=outdated(ExportRecommended),
    output:
        "results/models/{experiment}/{dataset}/recommended.npz",
    log:
        "results/logs/models/{experiment}/{dataset}/recommended.npz.log",
    conda:
        pipeline.environment
    threads: pipeline.threads(ExportRecommended)
    resources:
        **pipeline.resources(ExportRecommended),
    params:
        job=order(ExportRecommended),
    shell:
        LAUNCH


rule export_candidate:
    """Does the same for any one candidate."""
    input:
        runs=planned(ExportCandidate, "results/runs/{experiment}/{dataset}/{backbone}/*"),
        features=planned(ExportCandidate, "results/indexes/features/{dataset}/{backbone}.json"),
        manifests=planned(ExportCandidate, "results/indexes/manifests/{dataset}.json"),
        weights=planned(ExportCandidate, "results/weights/{backbone}.json"),
        mark=outdated(ExportCandidate),
    output:
        "results/models/{experiment}/{dataset}/{backbone}/{method}.npz",
    log:
        "results/logs/models/{experiment}/{dataset}/{backbone}/{method}.npz.log",
    conda:
        pipeline.environment
    threads: pipeline.threads(ExportCandidate)
    resources:
        **pipeline.resources(ExportCandidate),
    params:
        job=order(ExportCandidate),
    shell:
        LAUNCH


ruleorder: export_recommended > export_model
