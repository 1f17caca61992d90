"""Run a plan's jobs on a SLURM cluster.

Snakemake's SLURM plugin still provides the command-line flags, and turns a job's resources into
options of `sbatch`. This package decides what to submit and when, and what a job's end means.

    executor.py      takes jobs from Snakemake, and reports their results to it
    tasks.py         writes down all that a compute node needs to run one job
    batches.py       groups short jobs into one submission
    dispatcher.py    submits batches as the cluster allows, and submits stopped jobs again
    outcomes.py      decides from a submission's final state what became of each of its jobs
    sbatch.py        writes the command line that submits a batch
    cluster.py       calls sbatch, squeue, sinfo and scancel
    output_cache.py  serves `--cache`
    run_batch.sh     is the script that runs on the compute node
"""
