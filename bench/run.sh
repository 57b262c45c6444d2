#!/usr/bin/env bash
# Runs the comparisons of docs/performance.md side by side, and prints their ratios.
#
#   [MINIFE=PATH] [BPSRAW=PATH] [IMB=PATH] [RUNS=3] [ONLY="solution operator ..."] make bench
#
# MINIFE is miniFE.x, BPSRAW is libCEED's PETSc example, and IMB is IMB-MPI1. A comparison whose
# peer is not given prints our side alone. DOLFINx is used if $DOLFINX_PYTHON, or Debian's Python, has it.
set -euo pipefail
cd "$(dirname "$0")/.."
programs=${CARGO_TARGET_DIR:-target}/release

read -ra petsc <<<"$(pkg-config --cflags --libs PETSc)"
mpicc -O3 -march=native bench/plain_petsc.c "${petsc[@]}" -Wl,-rpath,"$(pkg-config --variable=libdir PETSc)" -o "$programs/plain_petsc"

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1
python3 bench/compare.py "$programs"
if [ -n "${IMB:-}" ]; then
    SHAKEDOWN=$programs/shakedown bench/imb.sh "$IMB"
fi
