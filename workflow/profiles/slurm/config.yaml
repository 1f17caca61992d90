# Submits each job to SLURM. The rules ask for their own threads, memory, time and GPU.

default-resources:
  # Set these two, here and nowhere else. Keep the inner quotes; empty means the cluster's default.
  slurm_partition: "''"
  slurm_account: "''"

executor: slurm
jobs: 100
# Without this, threads are capped at the login node's cores.
cores: 10000
local-cores: 2
# Each retry doubles a job's memory and time.
retries: 2
keep-going: true
rerun-incomplete: true
latency-wait: 60
show-failed-logs: true
# The default, sacct, waits for ever on a cluster that has no accounting database.
slurm-status-command: squeue
