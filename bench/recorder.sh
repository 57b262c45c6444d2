#!/usr/bin/env bash
# Usage: bench/recorder.sh [RANKS [REPEATS]]
#
# What the recorder adds to an MPI call and, if Debian's lammps-examples are installed, to LAMMPS's
# melt. Each figure is the best of the repeats, which take turns.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
shakedown=${SHAKEDOWN:-${CARGO_TARGET_DIR:-$root/target}/release/shakedown}
ranks=${1:-2} repeats=${2:-5}
melt=/usr/share/lammps/examples/melt/in.melt
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# compare TITLE UNIT PATTERN PROGRAM...: the pattern's group is the program's own time.
compare() {
    local title=$1 unit=$2 pattern=$3 repeat flag
    shift 3
    for ((repeat = 0; repeat < repeats; repeat++)); do
        for flag in --no-record "" --verify --trace; do
            rm -rf "$work/out"
            "$shakedown" sweep --ranks "$ranks" $flag --out "$work/out" -- "$@" >"$work/log" 2>&1 ||
                { cat "$work/log" >&2; exit 1; }
            echo "${flag:-default} $(sed -nE "s/$pattern/\1/p" "$work"/out/runs/*/stdout.txt)"
        done
    done | awk -v title="$title" -v unit="$unit" '
        !($1 in best) || $2 < best[$1] { best[$1] = $2 }
        END {
            plain = best["--no-record"]
            printf "%s: %.4g %s unrecorded\n", title, plain, unit
            split("default --verify --trace", flags)
            for (i = 1; i <= 3; i++)
                printf "  %-8s %+.3g %s, %+.1f%%\n", flags[i], best[flags[i]] - plain, unit, 100 * (best[flags[i]] / plain - 1)
        }'
}

mpicc -O2 -o "$work/calls" "$root/bench/calls.c"
compare "A call" ns '^best (.*)' "$work/calls"
if [ -e "$melt" ]; then
    compare "LAMMPS melt" s '^Loop time of ([^ ]*) .*' lmp -in "$melt" -log none
    # The last run was the traced one.
    trace=$(echo "$work"/out/runs/*/calls.trace)
    "$shakedown" sweep --workload "replay:$trace" --out "$work/replay" >/dev/null 2>&1
    calls=$(sed -nE 's/^verdict: pass \(([0-9]+) calls.*/\1/p' "$work"/replay/runs/*/stdout.txt)
    echo "  its trace: $(wc -c <"$trace") bytes for $calls calls"
fi
