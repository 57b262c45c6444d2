#!/bin/bash
# Real Slurm on a running vcluster ("vcluster.sh up N" first). "vcluster.sh down" stops it.
set -eu
V=$(dirname "$(readlink -f "$0")")/vcluster.sh
S=${VC_DIR:-${TMPDIR:-/tmp}/vcluster-${VC_NAME:-vc}}; N=$(wc -l <"$S/hosts.txt"); D=$S/slurm
mkdir -p "$D/state"; mungekey -c -k "$D/munge.key"
cat >"$D/slurm.conf" <<END
ClusterName=vc
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket=$D/munge.sock
StateSaveLocation=$D/state
SlurmdSpoolDir=$D/spool-%n
SlurmctldPidFile=$D/ctld.pid
SlurmdPidFile=$D/%n.pid
SlurmctldLogFile=$D/ctld.log
SlurmdLogFile=$D/%n.log
TmpFS=/dev/shm
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
ReturnToService=2
SlurmdTimeout=10
KillWait=2
NodeName=n[1-$N] CPUs=8
PartitionName=all Nodes=ALL Default=YES State=UP
END
# "ip netns exec" remounts /sys, so cgroup auto-detection fails; no plugin above uses cgroups.
echo CgroupPlugin=cgroup/v1 >"$D/cgroup.conf"
# Slurm 22.05's default fence now and then crashes MPI_Init, and its ring hangs: see docs/launchers.md.
echo TreeWidth=2 >>"$D/slurm.conf"
echo PMIxCollFence=tree >"$D/mpi.conf"
if [ -f "$S/topology.conf" ]; then
    cp "$S/topology.conf" "$D"
    echo TopologyPlugin=topology/tree >>"$D/slurm.conf"
fi
export SLURM_CONF=$D/slurm.conf
"$V" run head munged -f --key-file="$D/munge.key" --socket="$D/munge.sock" \
    --pid-file="$D/munged.pid" --log-file="$D/munged.log" --seed-file="$D/munged.seed"
"$V" run head slurmctld
while read -r h; do "$V" run "$h" slurmd -N "$h" </dev/null; done <"$S/hosts.txt"
for _ in $(seq 300); do
    [ "$("$V" run head sinfo -h -t idle -o %D)" = "$N" ] && { echo "export SLURM_CONF=$SLURM_CONF"; exit; }
    sleep 0.2
done
echo "nodes did not become idle; see $D/*.log" >&2; exit 1
