#!/bin/bash
# vcluster.sh: a virtual cluster on one Linux machine (needs root, iproute2, nftables, util-linux).
# Hosts "head", n1..nN each get network, UTS, IPC and mount namespaces and their own /dev/shm.
# The bridge lives in a namespace of its own; no host has a route off the cluster.
#
#   up N                      create head + n1..nN (N may be 0); writes $VC_DIR/hosts.txt
#   down                      end the processes inside these hosts and remove the namespaces
#   run HOST CMD...           run CMD on HOST, keeping the caller's environment and directory
#   agent [-opts] HOST CMD... ssh stand-in for plm_rsh_agent / -launcher-exec (also: $VC_DIR/rsh)
#   ps                        list what is running on each host (finds orphans)
#   panic HOST                link down, then SIGKILL the host's processes; no FIN or RST escapes
#   cut A B                   drop every packet between two hosts
#   loss HOST PERCENT         drop that share of packets to and from HOST
#   rate HOST RATE            limit HOST's link in both directions (e.g. 10mbit)
#   mtu HOST BYTES            set the MTU of HOST's switch port only
#   rail HOST RATE            limit HOST's link on the second rail
#   uplink RATE               limit the link between the two switches
#   sys HOST FILE TEXT        make FILE under /sys read TEXT on HOST alone, until it reboots
#   heal                      undo all faults and reboot panicked hosts
#
# Settings: VC_NAME (namespace prefix), VC_DIR (state), VC_MTU (at up), VC_TTL (host lifetime, s).
# At up: VC_SWITCHES=2 puts the second half of the hosts on a switch of their own, and VC_RAILS=2
# gives each host an eth1 on a second network.
set -euo pipefail
SELF=$(readlink -f "$0")
export VC_NAME=${VC_NAME:-vc}
export VC_DIR=${VC_DIR:-${TMPDIR:-/tmp}/vcluster-$VC_NAME}
TTL=${VC_TTL:-3600}
NET=10.77.0
SECOND_NET=10.77.1
SW=$VC_NAME-sw

die() { echo "vcluster: $*" >&2; exit 255; }
sw() { ip netns exec "$SW" "$@"; }
hosts() { cat "$VC_DIR/all"; }
known() { grep -qxF -- "$1" "$VC_DIR/all" 2>/dev/null || die "unknown host $1"; }
addr() { known "$1"; if [ "$1" = head ]; then echo "$NET.254"; else echo "$NET.${1#n}"; fi; }
holder() { cat "$VC_DIR/$1.pid" 2>/dev/null; }
alive() { local p; p=$(holder "$1") && [ "/proc/$p/ns/net" -ef "/run/netns/$VC_NAME-$1" ]; }

# One sleeping process holds a host's UTS, IPC and mount namespaces.
boot() {
    rm -f "$VC_DIR/$1.pid" "$VC_DIR/$1.dead"
    # shellcheck disable=SC2016  # The inner shell expands its own arguments.
    setsid -f ip netns exec "$VC_NAME-$1" unshare --uts --ipc sh -ec '
        hostname "$1"
        mount -t tmpfs tmpfs /dev/shm
        mount --bind "$2/etc-hosts" /etc/hosts
        mount --bind "$2/etc-resolv" /etc/resolv.conf
        echo $$ >"$2/$1.new"; mv "$2/$1.new" "$2/$1.pid"
        exec sleep "$3"' sh "$1" "$VC_DIR" "$TTL" </dev/null >>"$VC_DIR/boot.log" 2>&1
    for _ in $(seq 3000); do [ -s "$VC_DIR/$1.pid" ] && return; sleep 0.01; done
    die "$1 did not boot, see $VC_DIR/boot.log"
}

# SIGKILL, by pid, the processes inside one namespace that this script created.
halt() {
    local p
    for p in $(ip netns pids "$VC_NAME-$1" 2>/dev/null); do kill -KILL "$p" 2>/dev/null || true; done
}

# plug HOST INTERFACE ADDRESS PORT BRIDGE
plug() {
    local mtu; mtu=$(cat "$VC_DIR/mtu")
    ip -n "$SW" link add "$4" mtu "$mtu" type veth peer name "$2" mtu "$mtu" netns "$VC_NAME-$1"
    ip -n "$SW" link set "$4" master "$5" up
    # gso_max_segs 1: one packet per frame, so that "loss" drops frames and not 64 KiB bundles.
    ip -n "$VC_NAME-$1" -batch - <<END
link set $2 addrgenmode none gso_max_segs ${VC_GSO_SEGS:-1}
addr add $3/24 dev $2
link set $2 up
END
}

up() {
    local n=$1 first=$1 mtu=${VC_MTU:-1500} h bridge
    [[ $n =~ ^[0-9]+$ && $n -le 250 ]] || die "N must be 0..250"
    [ ! -e "$VC_DIR" ] || die "$VC_DIR exists: run down first"
    ! compgen -G "/run/netns/$VC_NAME-*" >/dev/null || die "prefix $VC_NAME is in use"
    mkdir -p "$VC_DIR"
    seq -f 'n%g' "$n" >"$VC_DIR/hosts.txt"
    { echo head; cat "$VC_DIR/hosts.txt"; } >"$VC_DIR/all"
    echo "$mtu" >"$VC_DIR/mtu"
    echo "nameserver 127.0.0.1" >"$VC_DIR/etc-resolv"
    { echo "127.0.0.1 localhost"; for h in $(hosts); do echo "$(addr "$h") $h"; done; } >"$VC_DIR/etc-hosts"
    printf '#!/bin/sh\nVC_NAME=%q VC_DIR=%q exec %q agent "$@"\n' "$VC_NAME" "$VC_DIR" "$SELF" >"$VC_DIR/rsh"
    chmod +x "$VC_DIR/rsh"
    ip netns add "$SW"
    ip -n "$SW" link add br0 mtu "$mtu" up type bridge
    if [ "${VC_SWITCHES:-1}" = 2 ]; then
        first=$((n / 2))
        ip -n "$SW" -batch - <<END
link add br1 mtu $mtu up type bridge
link add up0 mtu $mtu type veth peer name up1 mtu $mtu
link set up0 master br0 up
link set up1 master br1 up
END
        printf 'SwitchName=%s\n' "s1 Nodes=n[1-$first]" "s2 Nodes=n[$((first + 1))-$n]" "top Switches=s[1-2]" \
            >"$VC_DIR/topology.conf"
    fi
    [ "${VC_RAILS:-1}" = 1 ] || ip -n "$SW" link add rail mtu "$mtu" up type bridge
    for h in $(hosts); do
        ip netns add "$VC_NAME-$h"
        ip -n "$VC_NAME-$h" link set lo up
        if [[ $h != head && ${h#n} -gt $first ]]; then bridge=br1; else bridge=br0; fi
        plug "$h" eth0 "$(addr "$h")" "p-$h" "$bridge"
        [ "${VC_RAILS:-1}" = 1 ] || plug "$h" eth1 "$(addr "$h" | sed "s/^$NET/$SECOND_NET/")" "q-$h" rail
        boot "$h"
    done
}

down() {
    [ -f "$VC_DIR/all" ] || return 0
    local h
    for h in $(hosts) sw; do halt "$h"; ip netns del "$VC_NAME-$h" 2>/dev/null || true; done
    rm -rf "$VC_DIR"
}

run() {
    local h=$1; shift
    known "$h"; alive "$h" || die "host $h is down"
    exec nsenter -t "$(holder "$h")" -n -u -i -m --wd="$PWD" "$@"
}

# Like ssh: a fresh environment, a separate session that local signals do not reach,
# and silence (no exit status) when the far host has panicked.
agent() {
    while [[ ${1:-} == -* ]]; do shift; done
    local h=$1 rc=0; shift
    known "$h"; alive "$h" || die "connect to host $h: No route to host"
    nsenter -t "$(holder "$h")" -n -u -i -m --wd="$PWD" \
        env -i PATH="$PATH" HOME="${HOME:-/root}" setsid -w bash -c "$*" <&0 &
    wait $! 2>/dev/null || rc=$?
    for _ in $(seq "$TTL"); do [ -e "$VC_DIR/$h.dead" ] || break; sleep 1; done
    exit "$rc"
}

drop() {
    sw nft "add table bridge vc; add chain bridge vc fault { type filter hook forward priority 0; };
            add rule bridge vc fault $* drop"
}

# limit NAMESPACE INTERFACE RATE
limit() { tc -n "$1" qdisc replace dev "$2" root tbf rate "$3" burst 64kb latency 100ms; }
unlimit() { tc -n "$1" qdisc del dev "$2" root 2>/dev/null || true; }

# Sysfs takes no new files, so the nearest folder is covered by a tmpfs that holds its entries too.
plant() {
    # shellcheck disable=SC2016  # The inner shell expands its own arguments.
    run "$1" bash -ec '
        folder=$(dirname "$1"); while [ ! -d "$folder" ]; do folder=$(dirname "$folder"); done
        if [ "$(stat -f -c %T "$folder")" = sysfs ]; then
            real=$(mktemp -d -p /dev/shm); mount --rbind "$folder" "$real"; mount -t tmpfs tmpfs "$folder"
            for entry in "$real"/*; do
                copy=$folder/${entry##*/}
                if [ -L "$entry" ]; then cp -P "$entry" "$copy"
                elif [ -d "$entry" ]; then mkdir "$copy"; mount --rbind "$entry" "$copy"
                elif [ -e "$entry" ] && [ "$copy" != "$1" ]; then touch "$copy"; mount --bind "$entry" "$copy"
                fi
            done
        fi
        mkdir -p "$(dirname "$1")"; echo "$2" >"$1"' sh "/sys/$2" "${*:3}"
}

heal() {
    local h
    sw nft flush ruleset
    unlimit "$SW" up0; unlimit "$SW" up1
    for h in $(hosts); do
        unlimit "$SW" "p-$h"; unlimit "$VC_NAME-$h" eth0
        unlimit "$SW" "q-$h"; unlimit "$VC_NAME-$h" eth1
        ip -n "$SW" link set "p-$h" mtu "$(cat "$VC_DIR/mtu")" up
        ip -n "$VC_NAME-$h" neigh flush all
        alive "$h" || boot "$h"
    done
}

list() {
    local h p
    for h in $(hosts); do for p in $(ip netns pids "$VC_NAME-$h"); do
        [ "$p" = "$(holder "$h")" ] || ps -o pid=,stat=,comm= -p "$p" | sed "s/^/$h /" || true
    done; done
}

cmd=${1:-help}; shift || true
case $cmd in
    up | down | run | agent | heal) "$cmd" "$@" ;;
    ps) list ;;
    panic) known "$1"; touch "$VC_DIR/$1.dead"; ip -n "$SW" link set "p-$1" down; halt "$1" ;;
    cut) known "$1"; known "$2"; drop "iifname p-$1 oifname p-$2"; drop "iifname p-$2 oifname p-$1" ;;
    loss) known "$1"; for d in iifname oifname; do drop "$d p-$1 numgen random mod 100 < $2"; done ;;
    rate) known "$1"; limit "$SW" "p-$1" "$2"; limit "$VC_NAME-$1" eth0 "$2" ;;
    rail) known "$1"; limit "$SW" "q-$1" "$2"; limit "$VC_NAME-$1" eth1 "$2" ;;
    uplink) limit "$SW" up0 "$1"; limit "$SW" up1 "$1" ;;
    sys) plant "$@" ;;
    mtu) known "$1"; ip -n "$SW" link set "p-$1" mtu "$2" ;;
    *) sed -n '2,/^set /s/^# \?//p' "$SELF"; exit 2 ;;
esac
