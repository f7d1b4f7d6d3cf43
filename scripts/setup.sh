#!/usr/bin/env bash
# Usage: scripts/setup.sh [torch] [peers] [etcd] [prometheus] [seaweedfs] [helm] [chromium] [shellcheck]
# Installs protoc, the Python tools and the parts named into $PATOIS_CACHE, without root. What is there is kept.
set -euo pipefail

scripts=$(realpath "$(dirname "$0")")
source "$scripts/env.sh"
venv=$PATOIS_CACHE/venv

fail() {
    echo "error: $*" >&2
    exit 1
}

# Runs apt-get in $scratch, with package lists of our own.
own_apt() {
    command -v apt-get >/dev/null || return 1
    local apt=(apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/apt")
    apt+=(-o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true)
    if [[ ! -d $scratch/lists ]]; then
        mkdir -p "$scratch/lists/partial" "$scratch/apt"
        # An unreachable source fails the update, but matters only if the download fails too.
        "${apt[@]}" update || true
    fi
    (cd "$scratch" && "${apt[@]}" "$@" >&2)
}

# Unpacks one of the distribution's packages into $scratch.
unpack_package() {
    echo "Getting $1" >&2
    own_apt download "$1" && dpkg -x "$scratch/$1"_*.deb "$scratch"
}

# Unpacks a package, and those of its dependencies that this machine lacks, into $scratch/$1.
unpack_with_dependencies() {
    echo "Getting $1" >&2
    local archives=$scratch/$1-archives archive
    mkdir -p "$archives/partial"
    own_apt -o "Dir::Cache::Archives=$archives" install --yes --download-only --reinstall --no-install-recommends "$1" ||
        return 1
    for archive in "$archives"/*.deb; do dpkg -x "$archive" "$scratch/$1" || return 1; done
}

# Whether the program that a variable names has yet to be put into the cache.
lacks() {
    local program=${!1}
    [[ -x $program ]] && return 1
    [[ $program == "$PATOIS_CACHE"/bin/* ]] || fail "$1=$program is not a program: unset or correct it"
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
    $want_torch || wanted=$(grep -vE '^(torch|transformers|sacremoses|ctranslate2)==' <<<"$wanted")
    touch "$installed"
    grep -qvxFf "$installed" <<<"$wanted" || return 0
    echo "Installing into $venv:" $wanted >&2
    # torch and its CUDA libraries take 5 GB, which is too much for a /tmp in memory.
    TMPDIR=$scratch "$PATOIS_PYTHON" -m pip install --no-cache-dir --disable-pip-version-check $wanted >&2
    echo "$wanted" >"$installed"
}

get_peers() {
    local wanted=$scripts/requirements-peers.txt folder=$PATOIS_CACHE/peers
    cmp -s "$wanted" "$folder/installed-requirements.txt" && return
    rm -rf "$folder"
    "$PATOIS_PYTHON" -m pip install --disable-pip-version-check --no-deps --target "$folder" -r "$wanted" >&2
    cp "$wanted" "$folder/installed-requirements.txt"
}

get_protoc() {
    printf '%s\n' '#!/bin/sh' 'exec "$(dirname "$0")/../venv/bin/python" -m grpc_tools.protoc "$@"' >"$scratch/protoc"
    install -C "$scratch/protoc" "$PATOIS_CACHE/bin"
}

get_etcd() {
    lacks PATOIS_ETCD || return 0
    unpack_package etcd-server || fail "cannot get etcd: install it, or set PATOIS_ETCD to the program"
    mv "$scratch/usr/bin/etcd" "$PATOIS_ETCD"
}

get_prometheus() {
    lacks PATOIS_PROMETHEUS || lacks PATOIS_PROMTOOL || return 0
    # Newer releases have promtool in a package of its own, which this one depends on.
    unpack_with_dependencies prometheus ||
        fail "cannot get Prometheus: install it, or set PATOIS_PROMETHEUS and PATOIS_PROMTOOL to the programs"
    mv "$scratch"/prometheus/usr/bin/prom* "$PATOIS_CACHE/bin"
}

get_chromium() {
    lacks PATOIS_CHROMIUM || return 0
    local package=chromium-headless-shell home=$PATOIS_CACHE/chromium
    unpack_with_dependencies $package ||
        fail "cannot get Chromium: install it (on Ubuntu, snap install chromium), or set PATOIS_CHROMIUM to it or to Chrome"
    rm -rf "$home"
    mv "$scratch/$package" "$home"
    # Chromium needs a font, and a machine without a desktop has only the ones just unpacked.
    echo '<fontconfig><dir>/usr/share/fonts</dir><dir prefix="relative">usr/share/fonts</dir>
        <cachedir prefix="xdg">fontconfig</cachedir></fontconfig>' >"$home/fonts.conf"
    install /dev/stdin "$PATOIS_CHROMIUM" <<'END'
#!/bin/sh
home=$(dirname "$0")/../chromium
libraries=$(uname -m)-linux-gnu
export LD_LIBRARY_PATH="$home/usr/lib/$libraries:$home/usr/lib/$libraries/pulseaudio:$home/lib/$libraries"
export FONTCONFIG_FILE="$home/fonts.conf"
exec "$home/usr/lib/chromium/chromium-headless-shell" "$@"
END
}

# Debian 12 and Ubuntu have no micromamba, but PyPI has rattler, the conda project's library for installing packages.
get_micromamba() {
    lacks PATOIS_MICROMAMBA || return 0
    echo "Getting micromamba" >&2
    "$PATOIS_PYTHON" -m pip install --quiet --no-cache-dir --disable-pip-version-check --target "$scratch/python" \
        py-rattler==0.30.2 >&2
    PYTHONPATH=$scratch/python RATTLER_CACHE_DIR=$scratch/rattler "$PATOIS_PYTHON" - "$scratch/micromamba" <<'END'
import asyncio, sys, rattler

async def install():
    records = await rattler.solve(["conda-forge"], ["micromamba=2"], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, sys.argv[1], show_progress=False)

asyncio.run(install())
END
    mv "$scratch/micromamba/bin/micromamba" "$PATOIS_MICROMAMBA"
}

# Usage: get_from_conda_forge VARIABLE PACKAGE. The package's program must need no library but the system's.
get_from_conda_forge() {
    lacks "$1" || return 0
    get_micromamba
    echo "Getting $2" >&2
    "$PATOIS_MICROMAMBA" create --quiet --yes --no-deps --root-prefix "$scratch/mamba" --prefix "$scratch/$1" \
        --override-channels --channel conda-forge "$2" >&2 || fail "cannot get $2: install it, or set $1 to the program"
    mv "$scratch/$1/bin/$(basename "${!1}")" "${!1}"
}

get_seaweedfs() { get_from_conda_forge PATOIS_WEED seaweedfs=4.18; }

get_helm() { get_from_conda_forge PATOIS_HELM kubernetes-helm=4.2; }

get_shellcheck() {
    lacks PATOIS_SHELLCHECK || return 0
    unpack_package shellcheck || fail "cannot get ShellCheck: install it, or set PATOIS_SHELLCHECK to the program"
    mv "$scratch/usr/bin/shellcheck" "$PATOIS_SHELLCHECK"
}

want_torch=false want_peers=false tools=()
for part; do
    case $part in
    torch) want_torch=true ;;
    peers) want_peers=true ;;
    etcd | prometheus | seaweedfs | helm | chromium | shellcheck) tools+=("$part") ;;
    *) fail "unknown part '$part': the parts are torch, peers, etcd, prometheus, seaweedfs, helm, chromium and shellcheck" ;;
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
if $want_peers; then get_peers; fi
get_protoc
for tool in "${tools[@]}"; do "get_$tool"; done
