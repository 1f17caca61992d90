from dgflow.studies.linear.jobs import ExportModel, FitPath, RefitPath, VaryDomains


rule fit_linear:
    """Fits the path of C and selects on it, for one held-out domain and seed."""
    input:
        features=planned(FitPath, "results/indexes/features/{dataset}/{backbone}.json"),
        mark=outdated(FitPath),
    output:
        "results/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}/linear.npz",
    log:
        "results/logs/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}/linear.npz.log",
    cache: True
    priority: pipeline.priority(FitPath)
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(FitPath),
    params:
        job=order(FitPath),
    shell:
        LAUNCH


rule vary_domains:
    """Fits equal totals of examples from ever more source domains, for one seed."""
    input:
        features=planned(VaryDomains, "results/indexes/features/{dataset}/{backbone}.json"),
        mark=outdated(VaryDomains),
    output:
        "results/runs/{experiment}/{dataset}/{backbone}/seed{seed}.domain_counts.json",
    log:
        "results/logs/runs/{experiment}/{dataset}/{backbone}/seed{seed}.domain_counts.json.log",
    cache: True
    priority: pipeline.priority(VaryDomains)
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(VaryDomains),
    params:
        job=order(VaryDomains),
    shell:
        LAUNCH


rule refit_linear:
    """Selects C over all domains, and fits on all of their examples."""
    input:
        features=planned(RefitPath, "results/indexes/features/{dataset}/{backbone}.json"),
        mark=outdated(RefitPath),
    output:
        "results/runs/{experiment}/{dataset}/{backbone}/refit.npz",
    log:
        "results/logs/runs/{experiment}/{dataset}/{backbone}/refit.npz.log",
    cache: True
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(RefitPath),
    params:
        job=order(RefitPath),
    shell:
        LAUNCH


rule export_model:
    """Adds the preprocessing, and the accuracy to expect, to the refitted model."""
    input:
        refit=planned(ExportModel, "results/runs/{experiment}/{dataset}/{backbone}/refit.npz"),
        runs=planned(ExportModel, "results/runs/{experiment}/{dataset}/{backbone}/*/linear.npz"),
        mark=outdated(ExportModel),
    output:
        "results/models/{experiment}/{dataset}/{backbone}.npz",
    log:
        "results/logs/models/{experiment}/{dataset}/{backbone}.npz.log",
    wildcard_constraints:
        # That name is a comparison's model, unless the config gives it to a backbone.
        backbone=r"(?!recommended\.npz)" * ("recommended" not in plan.config.backbones) + SLUG,
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(ExportModel),
    params:
        job=order(ExportModel),
    shell:
        LAUNCH
