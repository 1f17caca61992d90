#!/usr/bin/env bash
# Usage: unshare --net bash one_node_slurm.sh STATE_FOLDER
# Runs a one-node SLURM with two fake GPUs, on loopback alone, until standard input is closed. It
# prints "ready" once it takes jobs, and leaves nothing outside the state folder.
set -euo pipefail
state=$1
host=$(hostname -s)

ip link set lo up
# Without a second address, no name resolves.
ip address add 127.0.0.2/8 dev lo

export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=sched_min_interval=0,batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MinJobAge=3000
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName=$host NodeAddr=127.0.0.1 CPUs=4 RealMemory=64000 Gres=gpu:fake:2
PartitionName=usual Nodes=ALL Default=YES State=UP
PartitionName=chosen Nodes=ALL State=UP
PartitionName=brief Nodes=ALL State=UP MaxTime=1
PartitionName=urgent Nodes=ALL State=UP PriorityTier=2
CONF
printf 'Name=gpu Type=fake File=%s\n' /dev/zero /dev/full >"$state/gres.conf"

# Snakemake's job step, which runs a user's own groups, drops SLURM_CONF before it calls srun.
mkdir -p "$state/bin" "$state/spool"
printf '#!/bin/sh\nSLURM_CONF=%q exec %q "$@"\n' "$SLURM_CONF" "$(command -v srun)" >"$state/bin/srun"
chmod +x "$state/bin/srun"

trap 'scancel --me; sleep 1; kill $(jobs -p); wait' EXIT
mungekey --create --keyfile "$state/munge.key"
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munged.pid" --seed-file "$state/munge.seed" >"$state/munged.log" 2>&1 &
sleep 1
slurmctld -D >"$state/slurmctld.log" 2>&1 &
slurmd -D >"$state/slurmd.log" 2>&1 &
for _ in {1..60}; do
    [[ $(sinfo --noheader --format %T 2>/dev/null) == idle ]] && break
    sleep 1
done

echo ready
cat >/dev/null
