#!/usr/bin/env bash
# Usage: ops/etcd-certificate.sh DIR HOST...
# Writes DIR/etcd.pem and DIR/etcd.key for an etcd whose members have these names or IPv4 addresses. The certificate is
# its own authority, and members and coordinators all show it, so only who has the key can use that etcd.
set -euo pipefail

fail() {
    echo "error: $*" >&2
    exit 1
}

(($# >= 2)) || fail "usage: $0 DIR HOST..."
folder=$1 names=
for host in "${@:2}"; do
    [[ $host =~ ^[A-Za-z0-9.-]+$ ]] || fail "'$host' is not a host's name or IPv4 address; leave out any port"
    if [[ $host =~ ^[0-9.]+$ ]]; then names+=,IP:$host; else names+=,DNS:$host; fi
done
[[ ! -e $folder/etcd.key ]] || fail "$folder/etcd.key is there already, and is never overwritten"

umask 077
mkdir -p -- "$folder"
openssl req -x509 -config <(printf '[req]\ndistinguished_name=req\n') -subj /CN=patois-etcd -days 3650 \
    -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout "$folder/etcd.key" -out "$folder/etcd.pem" \
    -addext basicConstraints=CA:FALSE -addext "subjectAltName=${names#,}"
