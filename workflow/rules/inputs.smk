from dgflow.inputs.jobs import (
    DownloadDataset,
    ExtractFeatures,
    FetchWeights,
    IndexFeatures,
    IndexSubset,
    ListDomains,
)


rule download_dataset:
    """Downloads a benchmark into data_dir, and writes a receipt."""
    input:
        mark=outdated(DownloadDataset),
    output:
        "results/downloads/{dataset}.json",
    log:
        "results/logs/downloads/{dataset}.json.log",
    priority: pipeline.priority(DownloadDataset)
    localrule: True
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(DownloadDataset),
    params:
        job=order(DownloadDataset),
    shell:
        LAUNCH


rule list_domains:
    """Checks a dataset in one pass, and writes the manifest of each domain that has changed."""
    input:
        download=planned(ListDomains, "results/downloads/{dataset}.json"),
        mark=outdated(ListDomains),
    output:
        "results/indexes/manifests/{dataset}.json",
    log:
        "results/logs/indexes/manifests/{dataset}.json.log",
    priority: pipeline.priority(ListDomains)
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(ListDomains),
    params:
        job=order(ListDomains),
    shell:
        LAUNCH


rule list_domain:
    """Lets one manifest be asked for by its path."""
    input:
        manifests="results/indexes/manifests/{dataset}.json",
    output:
        update("results/manifests/{dataset}/{domain}.parquet"),
    localrule: True


rule fetch_weights:
    """Downloads a backbone's weights, and records their hash."""
    input:
        mark=outdated(FetchWeights),
    output:
        "results/weights/{backbone}.json",
    log:
        "results/logs/weights/{backbone}.json.log",
    priority: pipeline.priority(FetchWeights)
    localrule: True
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(FetchWeights),
    params:
        job=order(FetchWeights),
    shell:
        LAUNCH


rule extract_features:
    """Passes one domain through one backbone."""
    input:
        manifests=planned(ExtractFeatures, "results/indexes/manifests/{dataset}.json"),
        weights=planned(ExtractFeatures, "results/weights/{backbone}.json"),
        mark=outdated(ExtractFeatures),
    output:
        "results/features/{dataset}/{backbone}/{domain}.parquet",
    log:
        "results/logs/features/{dataset}/{backbone}/{domain}.parquet.log",
    cache: True
    priority: pipeline.priority(ExtractFeatures)
    conda:
        pipeline.environment
    threads: pipeline.threads(ExtractFeatures)
    resources:
        **pipeline.resources(ExtractFeatures),
    params:
        job=order(ExtractFeatures),
        weights=fetched_weights,
    shell:
        LAUNCH


rule index_features:
    """Lists the feature files of every domain."""
    input:
        features=planned(IndexFeatures, "results/features/{dataset}/{backbone}/*.parquet"),
        mark=outdated(IndexFeatures),
    output:
        "results/indexes/features/{dataset}/{backbone}.json",
    log:
        "results/logs/indexes/features/{dataset}/{backbone}.json.log",
    priority: pipeline.priority(IndexFeatures)
    localrule: True
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(IndexFeatures),
    params:
        job=order(IndexFeatures),
    shell:
        LAUNCH


rule index_subset:
    """Lists the feature files or manifests of only the domains that a split names."""
    input:
        features=planned(IndexSubset, "results/features/{dataset}/*.parquet"),
        manifests=planned(IndexSubset, "results/indexes/manifests/{dataset}.json"),
        mark=outdated(IndexSubset),
    output:
        "results/indexes/subsets/{dataset}/{subset}.json",
    log:
        "results/logs/indexes/subsets/{dataset}/{subset}.json.log",
    priority: pipeline.priority(IndexSubset)
    localrule: True
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(IndexSubset),
    params:
        job=order(IndexSubset),
    shell:
        LAUNCH
