#!/usr/bin/env bash
# Stands on the path as `patois` while the manual's commands run: the real one, on a small scale and the test's ports.
set -euo pipefail

words=() shrinks=true has_length=false
while (($#)); do
    case $1 in
    --time) words+=(--time 1s) has_length=true && shift ;;
    --steps) words+=(--steps $((($2 + 99) / 100))) has_length=true && shift ;;
    --etcd | --coordinator | --listen | --http) shift ;;
    --init-from) words+=("$1") shrinks=false ;;
    *) words+=("$1") ;;
    esac
    shift
done

case ${words[0]} in
train | submit)
    $has_length || words+=(--time 1s)
    if $shrinks; then read -ra tiny <<<"$TINY" && words+=("${tiny[@]}"); fi
    ;;
coordinator) words+=(--etcd "$ETCD" --listen "${PATOIS_COORDINATOR#http://}") ;;
esac
# Servers end with the shell that started them.
exec setpriv --pdeathsig KILL "$PATOIS" "${words[@]}"
