#!/usr/bin/env bash
# Usage: scripts/own-network.sh N COMMAND...
# Turns into COMMAND, in a network namespace of its own with the address 10.0.N.2. The caller's namespace routes between
# such nodes, and its 127.0.0.1 is theirs too, as through a tunnel. For the tests and benchmarks that cut links.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

# Only a network that belongs to a private user namespace is ours to change.
if ! grep -qE '^ *0 +[0-9]+ +1$' /proc/self/uid_map; then
    echo "error: run this under \`unshare --user --map-root-user --net\`" >&2
    exit 2
fi

if [[ $1 != --inside ]]; then
    exec 9</proc/self/ns/net
    exec unshare --net "$0" --inside "$@"
fi
node=$2
shift 2

outside() { nsenter --net=/proc/self/fd/9 "$@"; }
routing='echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet; echo 1 >/proc/sys/net/ipv4/ip_forward'

outside ip link add "node$node" type veth peer name uplink netns $$
outside ip address add "10.0.$node.1/24" dev "node$node"
outside ip link set "node$node" up
outside sh -ec "$routing"
sh -ec "$routing"
ip link set lo up
ip address del 127.0.0.1/8 dev lo
ip address add "10.0.$node.2/24" dev uplink
ip link set uplink up
ip route add default via "10.0.$node.1"
exec "$@" 9<&-
