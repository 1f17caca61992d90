#!/bin/bash
# Usage: run_batch.sh FOLDER COUNT WAIT_SECONDS SAVE_SECONDS
#
# This is the script that dgflow submits to SLURM. It runs the jobs FOLDER/0.sh, FOLDER/1.sh and so
# on, one after another, and writes each one's exit status beside it, as in FOLDER/0.status. It
# fails if any job did.
folder=$1
count=$2
wait_seconds=$3
# A long job saves its progress at this interval. See dgflow/jobs/resuming.py.
export DGFLOW_SAVE_SECONDS=$4

# A file that another machine has just written can take a while to appear on this one.
wait_for() {
    local deadline=$((SECONDS + wait_seconds))
    for file in "$@"; do
        while [[ ! -e $file ]] && ((SECONDS < deadline)); do
            sleep 1
        done
    done
}

batch_status=0
for ((index = 0; index < count; index++)); do
    job=$folder/$index
    # If SLURM starts this script again after a preemption, finished jobs are not repeated.
    if [[ -e $job.status && $(<"$job.status") == 0 ]]; then
        continue
    fi

    wait_for "$job.sh"
    (source "$job.sh")
    status=$?
    echo "$status" >"$job.status"
    if ((status != 0)); then
        batch_status=1
    fi
done
exit "$batch_status"
