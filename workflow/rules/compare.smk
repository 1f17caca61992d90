from dgflow.methods.cross_validated import FitMethod
from dgflow.methods.ensemble import FitEnsemble
from dgflow.studies.compare.jobs import ExportCandidate, ExportRecommended
from dgflow.studies.shared.jobs import ProfileDomains


rule fit_method:
    """Cross-validate and fit a method that is not a network, for one split and seed."""
    input:
        features=planned(FitMethod, "results/indexes/features/{dataset}/{backbone}.json"),
        subset=planned(FitMethod, "results/indexes/subsets/{dataset}/*.json"),
        stale=rerun_if_stale(FitMethod),
    output:
        "results/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}/{run_name}.npz",
    log:
        "results/logs/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}/{run_name}.npz.log",
    cache: True
    priority: scheduling.priority(FitMethod)
    conda:
        scheduling.environment
    resources:
        **scheduling.resources(FitMethod),
    params:
        job=job_request(FitMethod),
    shell:
        run_function(FitMethod, "dgflow.methods.fitting:fit_method")


rule fit_ensemble:
    """Average the other candidates on one split and seed, with weights from its source domains."""
    input:
        runs=planned(FitEnsemble, "results/runs/{experiment}/{dataset}/*"),
        stale=rerun_if_stale(FitEnsemble),
    output:
        "results/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}/ensemble.npz",
    log:
        "results/logs/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}/ensemble.npz.log",
    priority: scheduling.priority(FitEnsemble)
    conda:
        scheduling.environment
    resources:
        **scheduling.resources(FitEnsemble),
    params:
        job=job_request(FitEnsemble),
    shell:
        run_function(FitEnsemble, "dgflow.methods.ensemble_fitting:fit_ensemble")


rule profile_domains:
    """Measure how each test domain differs from the others, on one backbone's features."""
    input:
        features=planned(ProfileDomains, "results/indexes/features/{dataset}/{backbone}.json"),
        stale=rerun_if_stale(ProfileDomains),
    output:
        "results/profiles/{experiment}/{dataset}/{backbone}.npz",
    log:
        "results/logs/profiles/{experiment}/{dataset}/{backbone}.npz.log",
    conda:
        scheduling.environment
    resources:
        **scheduling.resources(ProfileDomains),
    params:
        job=job_request(ProfileDomains),
    shell:
        run_function(ProfileDomains, "dgflow.studies.compare.profiling:profile_domains")


rule export_recommended:
    """Refit the recommended candidate on all domains, calibrate it, and save it as a model."""
    input:
        runs=planned(ExportRecommended, "results/runs/{experiment}/{dataset}/*"),
        features=planned(ExportRecommended, "results/indexes/features/{dataset}/*.json"),
        manifests=planned(ExportRecommended, "results/indexes/manifests/{dataset}.json"),
        subsets=planned(ExportRecommended, "results/indexes/subsets/{dataset}/*.json"),
        weights=planned(ExportRecommended, "results/weights/*.json"),
        stale=rerun_if_stale(ExportRecommended),
    output:
        "results/models/{experiment}/{dataset}/recommended.npz",
    log:
        "results/logs/models/{experiment}/{dataset}/recommended.npz.log",
    conda:
        scheduling.environment
    threads: scheduling.threads(ExportRecommended)
    resources:
        **scheduling.resources(ExportRecommended),
    params:
        job=job_request(ExportRecommended),
    shell:
        run_function(ExportRecommended, "dgflow.studies.compare.export:export_model")


rule export_candidate:
    """Refit any one candidate on all domains, calibrate it, and save it as a model."""
    input:
        runs=planned(ExportCandidate, "results/runs/{experiment}/{dataset}/{backbone}/*"),
        features=planned(ExportCandidate, "results/indexes/features/{dataset}/*.json"),
        manifests=planned(ExportCandidate, "results/indexes/manifests/{dataset}.json"),
        subsets=planned(ExportCandidate, "results/indexes/subsets/{dataset}/*.json"),
        weights=planned(ExportCandidate, "results/weights/*.json"),
        stale=rerun_if_stale(ExportCandidate),
    output:
        "results/models/{experiment}/{dataset}/{backbone}/{method}.npz",
    log:
        "results/logs/models/{experiment}/{dataset}/{backbone}/{method}.npz.log",
    conda:
        scheduling.environment
    threads: scheduling.threads(ExportCandidate)
    resources:
        **scheduling.resources(ExportCandidate),
    params:
        job=job_request(ExportCandidate),
    shell:
        run_function(ExportCandidate, "dgflow.studies.compare.export:export_model")


ruleorder: export_recommended > export_model
