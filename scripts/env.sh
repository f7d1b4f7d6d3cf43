# Source this, in bash, to run cargo by hand. It names what scripts/setup.sh installs.

export PATOIS_CACHE=${PATOIS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/patois}
PATOIS_CACHE=$(realpath -ms "$PATOIS_CACHE")
export PATOIS_PYTHON=$PATOIS_CACHE/venv/bin/python

# Exports a variable as it is set, or else as the first of the programs that is on the path, or else in the cache.
patois_tool() {
    local found
    found=$(type -P "${@:2}" | head -n 1) || true
    export "$1=${!1:-${found:-$PATOIS_CACHE/bin/$2}}"
}
patois_tool PATOIS_ETCD etcd
patois_tool PATOIS_PROMETHEUS prometheus
patois_tool PATOIS_PROMTOOL promtool
patois_tool PATOIS_WEED weed
patois_tool PATOIS_HELM helm
patois_tool PATOIS_CHROMIUM chromium chromium-browser google-chrome
patois_tool PATOIS_SHELLCHECK shellcheck
patois_tool PATOIS_MICROMAMBA micromamba
unset -f patois_tool

export PROTOC=${PROTOC:-$PATOIS_CACHE/bin/protoc}
export MYPY_CACHE_DIR=$PATOIS_CACHE/mypy
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")/target}

if [[ -z ${LIBTORCH:-} && -x $PATOIS_PYTHON ]]; then
    LIBTORCH=$("$PATOIS_PYTHON" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/torch
fi
if [[ -n ${LIBTORCH:-} ]]; then
    export LIBTORCH
    # For test binaries. `patois` sets the trainer's path itself.
    export LD_LIBRARY_PATH=$LIBTORCH/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
fi
