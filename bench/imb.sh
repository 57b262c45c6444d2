#!/bin/bash
# Compares `shakedown comm` with the Intel MPI Benchmarks on two ranks, size by size.
#
#   bench/imb.sh PATH/TO/IMB-MPI1 [RUNS]
#
# The two programs take turns RUNS times (default 21), and each size keeps its median. PingPong is
# compared by t[usec], which also gives its bandwidth, and Allreduce by t_avg[usec]. Exits 1 if any
# size differs by more than both 10% and 0.05 us.
#
# SHAKEDOWN names the program (default target/release/shakedown), and LAUNCH the launcher
# (default "mpirun -n 2"). Both programs must be built on the same MPI library.
set -euo pipefail

if [[ $# -lt 1 || $# -gt 2 || ! -x $1 || ! ${2:-21} =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: bench/imb.sh PATH/TO/IMB-MPI1 [RUNS]" >&2
  exit 2
fi
imb=$(realpath "$1")
runs=${2:-21}
shakedown=${SHAKEDOWN:-$(dirname "$0")/../target/release/shakedown}
read -ra launch <<<"${LAUNCH:-mpirun -n 2}"

tables=$(mktemp -d)
trap 'rm -r "$tables"' EXIT
for ((run = 0; run < runs; run++)); do
  "${launch[@]}" "$imb" PingPong Allreduce >>"$tables/imb"
  "${launch[@]}" "$shakedown" comm PingPong Allreduce --imb --forms plain --no-cliffs >>"$tables/shakedown"
done

# One parser reads both programs' tables.
awk '
  function median(side, key) { return sorted[side, key, int((count[side, key] + 1) / 2)] }
  FNR == 1 { side++ }
  /^# Benchmarking/ { name = $3 }
  $1 ~ /^[0-9]+$/ && NF >= 4 {
    key = name SUBSEP $1
    time = name == "PingPong" ? $3 : $5
    if (side == 1 && !((1, key) in count)) order[++rows] = key
    for (at = ++count[side, key]; at > 1 && sorted[side, key, at - 1] > time; at--)
      sorted[side, key, at] = sorted[side, key, at - 1]
    sorted[side, key, at] = time
  }
  END {
    printf "%-10s %9s %10s %12s %6s\n", "", "bytes", "IMB us", "shakedown us", "ratio"
    for (row = 1; row <= rows; row++) {
      split(order[row], part, SUBSEP)
      theirs = median(1, order[row])
      ours = median(2, order[row])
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
