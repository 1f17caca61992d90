# This profile submits jobs to SLURM. They ask for their own threads, memory, time and GPU.

default-resources:
  # Set these two, here and nowhere else. Keep the inner quotes; empty means the cluster's default.
  slurm_partition: "''"
  slurm_account: "''"

executor: slurm
# This many submissions may be queued or running at once. Short jobs share one.
jobs: 100
# Without this, threads are capped at the login node's cores.
cores: 10000
local-cores: 2
# Each retry doubles a job's memory and time, up to max_memory_gb and max_hours in the config.
retries: 2
keep-going: true
rerun-incomplete: true
latency-wait: 60
show-failed-logs: true
# dgflow always uses squeue. Saying so keeps the plugin from warning about sacct.
slurm-status-command: squeue
