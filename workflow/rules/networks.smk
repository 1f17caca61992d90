from dgflow.studies.complexity.jobs import MeasureComplexity
from dgflow.networks.jobs import FineTune, TrainHeads


rule train_heads:
    """Trains all trials of one algorithm on frozen features."""
    input:
        features=planned(TrainHeads, "results/indexes/features/{dataset}/{backbone}.json"),
        subset=planned(TrainHeads, "results/indexes/subsets/{dataset}/*.json"),
        mark=outdated(TrainHeads),
    output:
        "results/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}/{algorithm}.{variant}.npz",
    log:
        "results/logs/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}/{algorithm}.{variant}.npz.log",
    cache: True
    priority: pipeline.priority(TrainHeads)
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(TrainHeads),
    params:
        job=order(TrainHeads),
    shell:
        LAUNCH


rule finetune_backbone:
    """Trains one trial of one algorithm on images."""
    input:
        manifests=planned(FineTune, "results/indexes/manifests/{dataset}.json"),
        weights=planned(FineTune, "results/weights/{backbone}.json"),
        subset=planned(FineTune, "results/indexes/subsets/{dataset}/*.json"),
        mark=outdated(FineTune),
    output:
        "results/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}/{algorithm}.{variant}/trial{trial}.npz",
    log:
        "results/logs/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}/{algorithm}.{variant}/trial{trial}.npz.log",
    cache: True
    priority: pipeline.priority(FineTune)
    conda:
        pipeline.environment
    threads: pipeline.threads(FineTune)
    resources:
        **pipeline.resources(FineTune),
    params:
        job=order(FineTune),
        weights=fetched_weights,
    shell:
        LAUNCH


rule measure_complexity:
    """Measures the weights that one run saved."""
    input:
        run_file=planned(
            MeasureComplexity,
            "results/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}/{algorithm}.{variant}.npz",
        ),
        mark=outdated(MeasureComplexity),
    output:
        "results/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}/{algorithm}.{variant}.complexity.json",
    log:
        "results/logs/runs/{experiment}/{dataset}/{backbone}/{held_out}/seed{seed}/{algorithm}.{variant}.complexity.json.log",
    cache: True
    priority: pipeline.priority(MeasureComplexity)
    conda:
        pipeline.environment
    resources:
        **pipeline.resources(MeasureComplexity),
    params:
        job=order(MeasureComplexity),
    shell:
        LAUNCH
