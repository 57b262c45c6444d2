#!/bin/bash
# Compares `shakedown comm` with the Intel MPI Benchmarks on two ranks, size by size.
#
#   bench/imb.sh PATH/TO/IMB-MPI1 [RUNS]
#
# The two programs take turns RUNS times (default 121), and each size keeps its best. PingPong is
# compared by t[usec], which also gives its bandwidth, and Allreduce by t_avg[usec]. Exits 1 if any
# size differs by more than both 10% and 0.05 us.
#
# SHAKEDOWN names the program (default target/release/shakedown), and LAUNCH the launcher
# (default "mpirun -n 2"). Both programs must be built on the same MPI library.
set -euo pipefail

runs=${2:-121}
if [[ $# -lt 1 || $# -gt 2 || ! -x $1 || ! $runs =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: bench/imb.sh PATH/TO/IMB-MPI1 [RUNS]" >&2
  exit 2
fi
imb=$(realpath "$1")
shakedown=${SHAKEDOWN:-$(dirname "$0")/../target/release/shakedown}
read -ra launch <<<"${LAUNCH:-mpirun -n 2}"

# IMB's two buffers lie 16 bytes apart within their pages. On AMD's Zen 3, `rep movsb` between such
# addresses is so slow that Allreduce takes twice as long, so neither program's memcpy may use it.
export GLIBC_TUNABLES=${GLIBC_TUNABLES-glibc.cpu.x86_rep_movsb_threshold=1000000000}

tables=$(mktemp -d)
trap 'rm -r "$tables"' EXIT
for ((run = 0; run < runs; run++)); do
  "${launch[@]}" "$imb" PingPong Allreduce >>"$tables/imb"
  "${launch[@]}" "$shakedown" comm PingPong Allreduce --imb --forms plain --no-cliffs >>"$tables/shakedown"
done

# One parser reads both programs' tables.
awk '
  FNR == 1 { side++ }
  /^# Benchmarking/ { name = $3 }
  $1 ~ /^[0-9]+$/ && NF >= 4 {
    key = name SUBSEP $1
    time = name == "PingPong" ? $3 : $5
    if (side == 1 && !((1, key) in best)) order[++rows] = key
    if (!((side, key) in best) || time < best[side, key]) best[side, key] = time
  }
  END {
    printf "%-10s %9s %10s %12s %6s\n", "", "bytes", "IMB us", "shakedown us", "ratio"
    for (row = 1; row <= rows; row++) {
      split(order[row], part, SUBSEP)
      theirs = best[1, order[row]]
      ours = best[2, order[row]]
      gap = ours > theirs ? ours - theirs : theirs - ours
      differs = ours == "" || (gap > 0.1 * theirs && gap > 0.0501)
      apart += differs
      printf "%-10s %9d %10.2f %12.2f %6.2f%s\n", part[1], part[2], theirs, ours,
        theirs ? ours / theirs : 1, differs ? "  differs" : ""
    }
    printf "%d of %d sizes agree\n", rows - apart, rows
    exit apart || !rows
  }
' "$tables/imb" "$tables/shakedown"
