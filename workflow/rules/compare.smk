from dgflow.studies.compare.jobs import FitCandidate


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
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(FitCandidate),
    params:
        job=order(FitCandidate),
    shell:
        LAUNCH
