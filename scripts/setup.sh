#!/usr/bin/env bash
# Usage: scripts/setup.sh [torch] [etcd] [peers]
# Installs protoc, the Python tools and the parts named into $PATOIS_CACHE, without root. What is there is kept.
set -euo pipefail

scripts=$(realpath "$(dirname "$0")")
source "$scripts/env.sh"
venv=$PATOIS_CACHE/venv

fail() {
    echo "error: $*" >&2
    exit 1
}

# Unpacks one of the distribution's packages into $scratch, with package lists of our own.
unpack_package() {
    command -v apt-get >/dev/null || return 1
    echo "Getting $1" >&2
    local apt=(apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/apt")
    apt+=(-o "APT::Sandbox::User=$(id -un)")
    mkdir -p "$scratch/lists/partial" "$scratch/apt"
    # An unreachable source fails the update, but matters only if the download fails too.
    "${apt[@]}" update || true
    (cd "$scratch" && "${apt[@]}" download "$1" && dpkg -x "$1"_*.deb .)
}

get_pip() {
    [[ -x $PATOIS_PYTHON && -x $venv/bin/pip ]] && return
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' || fail "torch needs python3 to be 3.10 or later"
    python3 -m venv --clear --without-pip "$venv"
    "$PATOIS_PYTHON" -m ensurepip --default-pip &>/dev/null && return
    # Debian and Ubuntu ship Python without pip.
    unpack_package python3-pip-whl || fail "cannot get pip: install python3-venv, and run this again"
    local wheels=("$scratch"/usr/share/python-wheels/pip-*.whl)
    "$PATOIS_PYTHON" "${wheels[0]}/pip" install --quiet --no-index "${wheels[0]}"
}

get_python_packages() {
    local installed=$venv/installed-requirements.txt wanted
    wanted=$(grep -v '^#' "$scripts/requirements.txt")
    $want_torch || wanted=$(grep -v '^torch==' <<<"$wanted")
    if $want_peers; then wanted+=$'\n'$(grep -v '^#' "$scripts/requirements-peers.txt"); fi
    touch "$installed"
    grep -qvxFf "$installed" <<<"$wanted" || return 0
    echo "Installing into $venv:" $wanted >&2
    # torch and its CUDA libraries take 5 GB, which is too much for a /tmp in memory.
    TMPDIR=$scratch "$PATOIS_PYTHON" -m pip install --no-cache-dir --disable-pip-version-check $wanted >&2
    echo "$wanted" >"$installed"
}

get_protoc() {
    printf '%s\n' '#!/bin/sh' 'exec "$(dirname "$0")/../venv/bin/python" -m grpc_tools.protoc "$@"' >"$scratch/protoc"
    install -C "$scratch/protoc" "$PATOIS_CACHE/bin"
}

get_etcd() {
    [[ -x $PATOIS_ETCD ]] && return
    [[ $PATOIS_ETCD == "$PATOIS_CACHE/bin/etcd" ]] || fail "PATOIS_ETCD=$PATOIS_ETCD is not a program: unset or correct it"
    unpack_package etcd-server || fail "cannot get etcd: install it, or set PATOIS_ETCD to the program"
    mv "$scratch/usr/bin/etcd" "$PATOIS_ETCD"
}

want_torch=false want_etcd=false want_peers=false
for part; do
    case $part in
    torch) want_torch=true ;;
    etcd) want_etcd=true ;;
    peers) want_peers=true ;;
    *) fail "unknown part '$part': the parts are torch, etcd and peers" ;;
    esac
done
for program in cargo "${CXX:-c++}" python3; do
    command -v "${program%% *}" >/dev/null || fail "$program is missing: Patois needs Rust, a C++ compiler and Python"
done

mkdir -p "$PATOIS_CACHE/bin"
exec {lock}>"$PATOIS_CACHE/setup.lock"
flock "$lock"
scratch=$(mktemp -d "$PATOIS_CACHE/scratch-XXXX")
trap 'rm -rf "$scratch"' EXIT

get_pip
get_python_packages
get_protoc
if $want_etcd; then get_etcd; fi
