#!/bin/sh
# hpl.sh N: runs hpcc with a matrix of order N on this host's cores, and fails if its residual does.
set -eu
cores=${SHAKEDOWN_CORES:-$(nproc)}
rows=$(awk -v n="$cores" 'BEGIN { for (p = int(sqrt(n)); n % p; p--); print p }')
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
sed -e "6s/^[0-9]*/$1/" -e "11s/^[0-9]*/$rows/" -e "12s/^[0-9]*/$((cores / rows))/" \
    "${HPCC_INPUT:-/usr/share/doc/hpcc/examples/_hpccinf.txt}" >hpccinf.txt
# Without Slurm's variables, mpirun keeps to this host.
# shellcheck disable=SC2046 # One word for each name.
unset $(env | sed -n 's/^\(SLURM_[A-Z_0-9]*\)=.*/\1/p') SLURM_JOBID
OPENBLAS_NUM_THREADS=1 mpirun --allow-run-as-root --oversubscribe -n "$cores" hpcc
grep -E '^(Success|HPL_Tflops)=' hpccoutf.txt
grep -q '^Success=1' hpccoutf.txt
