#!/usr/bin/env bash
# Usage: ops/compose/init.sh
# Makes the secrets and folders that compose.yaml needs, in state/ beside it. It needs `patois` and openssl on the path.
set -euo pipefail
cd "$(dirname "$0")"

fail() {
    echo "error: $*" >&2
    exit 1
}

[[ ! -e state ]] || fail "$PWD/state is there already. To start afresh, without its jobs and models, remove it"
for program in patois openssl; do
    command -v $program >/dev/null || fail "$program is not on the path"
done

umask 077
mkdir -p state/{storage,etcd,prometheus,grafana/dashboards}
patois credentials state/secrets >/dev/null
../etcd-certificate.sh state/secrets etcd
openssl rand -hex 24 >state/secrets/grafana.password

# Compose mounts a secret with its owner and mode, so the containers run as that owner, who must not be root.
owner=$(id -u):$(id -g)
if ((EUID == 0)); then
    owner=10001:10001
    chown -R $owner state
fi
echo "PATOIS_USER=$owner" >>.env
echo "Done. Now run \`docker compose up --build --detach\` in $PWD." >&2
