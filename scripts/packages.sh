# shellcheck shell=bash
# Installs packages: Debian's for root, conda-forge's into the checkout for anyone else.

deps=${SHAKEDOWN_DEPS:-$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.deps}

say() { printf 'shakedown: %s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null; }
can_use_apt() { [ "$(id -u)" = 0 ] && have apt-get; }

apt_update() {
    [ -n "${apt_updated:-}" ] || apt-get update -qq >&2
    apt_updated=yes
}

# The version of a package that apt would install, if any.
apt_candidate() {
    apt_update
    LC_ALL=C apt-cache policy "$1" | sed -n 's/^ *Candidate: \([0-9]\)/\1/p'
}

apt_install() {
    say "installing $*"
    apt_update
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

fetch_micromamba() {
    local platform url
    platform=$(uname -m)
    url=https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-${platform/x86_64/64}
    if ! have curl && ! have wget && can_use_apt; then apt_install curl ca-certificates; fi
    mkdir -p "$deps/bin"
    if ! if have curl; then curl -fsSL "$url"; else wget -qO- "$url"; fi >"$deps/bin/download"; then
        say "cannot download micromamba. Put micromamba, mamba or conda on the PATH, or see docs/install.md"
        exit 1
    fi
    chmod +x "$deps/bin/download"
    mv "$deps/bin/download" "$deps/bin/micromamba"
}

# Whether the conda-forge environment $1 was installed to the end.
conda_has() { [ -e "$deps/$1/.complete" ]; }

# Makes the environment $1 from the packages that follow, unless it is there.
conda_install() {
    local name=$1 conda
    shift
    conda_has "$name" && return
    say "installing conda-forge's $* into $deps/$name"
    for conda in micromamba mamba conda "$deps/bin/micromamba"; do
        have "$conda" && break
    done
    have "$conda" || fetch_micromamba
    rm -rf "${deps:?}/$name"
    MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$deps/mamba} \
        "$conda" create -y -p "$deps/$name" --override-channels -c conda-forge "$@" >&2
    touch "$deps/$name/.complete"
}
