# These rules run the study `linear`, which fits linear SVMs on frozen features.

from dgflow.studies.linear.jobs import ExportModel, FitPath, RefitPath, VaryDomains

# `recommended.npz` is a comparison's model, unless the config has a backbone of that name.
if "recommended" in pipeline.plan.config.backbones:
    EXPORTED_BACKBONE = SLUG
else:
    EXPORTED_BACKBONE = r"(?!recommended\.npz)" + SLUG


rule fit_linear:
    """Fit a linear SVM for each value of C and select C, for one held-out domain and seed."""
    input:
        features=planned(FitPath, "results/indexes/features/{dataset}/{backbone}.json"),
        stale=rerun_if_stale(FitPath),
    output:
        "results/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}/linear.npz",
    log:
        "results/logs/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}/linear.npz.log",
    cache: True
    priority: scheduling.priority(FitPath)
    conda:
        scheduling.environment
    resources:
        **scheduling.resources(FitPath),
    params:
        job=job_request(FitPath),
    shell:
        run_function(FitPath, "dgflow.studies.linear.fitting:fit_path")


rule vary_domains:
    """Fit the same number of examples from more and more source domains, for one seed."""
    input:
        features=planned(VaryDomains, "results/indexes/features/{dataset}/{backbone}.json"),
        stale=rerun_if_stale(VaryDomains),
    output:
        "results/runs/{experiment}/{dataset}/{backbone}/seed{seed}.domain_counts.json",
    log:
        "results/logs/runs/{experiment}/{dataset}/{backbone}/seed{seed}.domain_counts.json.log",
    cache: True
    priority: scheduling.priority(VaryDomains)
    conda:
        scheduling.environment
    resources:
        **scheduling.resources(VaryDomains),
    params:
        job=job_request(VaryDomains),
    shell:
        run_function(VaryDomains, "dgflow.studies.linear.fitting:vary_domains")


rule refit_linear:
    """Select C using all domains, and fit the final linear model on all examples."""
    input:
        features=planned(RefitPath, "results/indexes/features/{dataset}/{backbone}.json"),
        stale=rerun_if_stale(RefitPath),
    output:
        "results/runs/{experiment}/{dataset}/{backbone}/refit.npz",
    log:
        "results/logs/runs/{experiment}/{dataset}/{backbone}/refit.npz.log",
    cache: True
    conda:
        scheduling.environment
    resources:
        **scheduling.resources(RefitPath),
    params:
        job=job_request(RefitPath),
    shell:
        run_function(RefitPath, "dgflow.studies.linear.fitting:refit")


rule export_model:
    """Save the final linear model with its preprocessing and its expected accuracy."""
    input:
        refit=planned(ExportModel, "results/runs/{experiment}/{dataset}/{backbone}/refit.npz"),
        runs=planned(ExportModel, "results/runs/{experiment}/{dataset}/{backbone}/*/linear.npz"),
        stale=rerun_if_stale(ExportModel),
    output:
        "results/models/{experiment}/{dataset}/{backbone}.npz",
    log:
        "results/logs/models/{experiment}/{dataset}/{backbone}.npz.log",
    wildcard_constraints:
        backbone=EXPORTED_BACKBONE,
    conda:
        scheduling.environment
    resources:
        **scheduling.resources(ExportModel),
    params:
        job=job_request(ExportModel),
    shell:
        run_function(ExportModel, "dgflow.studies.linear.fitting:export_model")
