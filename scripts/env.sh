# Source this, in bash, to run cargo by hand. It names what scripts/setup.sh installs.

export PATOIS_CACHE=${PATOIS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/patois}
PATOIS_CACHE=$(realpath -ms "$PATOIS_CACHE")
export PATOIS_PYTHON=$PATOIS_CACHE/venv/bin/python
export PATOIS_ETCD=${PATOIS_ETCD:-$(command -v etcd || echo "$PATOIS_CACHE/bin/etcd")}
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
