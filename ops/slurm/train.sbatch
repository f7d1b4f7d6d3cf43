#!/usr/bin/env bash
# Usage: sbatch --nodes 4 --gpus-per-node 8 --exclusive --time 4:00:00 ops/slurm/train.sbatch JOB.toml DIR
# Runs a whole job in one allocation, and leaves the model in DIR/run. Every node must see DIR. At the time limit and on
# preemption the job is requeued, and resumes. docs/deployment.md lists the variables.
#
#SBATCH --job-name=patois
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
set -euo pipefail

say() { echo "patois: $*" >&2; }

fail() {
    say "error: $*"
    exit 1
}

is_alive() { kill -0 "$1" 2>/dev/null; }

is_running_in_slurm() { [[ $(squeue --noheader --jobs "$1" --format %T 2>/dev/null) == RUNNING ]]; }

# The IPv4 address at which other nodes reach this one.
own_address() {
    local address
    if [[ -n ${PATOIS_INTERFACE:-} ]]; then
        address=$(ip -4 -o address show dev "$PATOIS_INTERFACE" | awk -F '[ /]+' 'NR == 1 { print $4 }')
    else
        address=$(scontrol show node "$SLURMD_NODENAME" | sed -n 's/.*NodeAddr=\([^ ]*\).*/\1/p')
        address=$(getent ahostsv4 "$address" | awk 'NR == 1 { print $1 }')
    fi
    if [[ -z $address || ($address == 127.* && $SLURM_JOB_NUM_NODES -gt 1) ]]; then
        fail "other nodes cannot reach $SLURMD_NODENAME at '$address'; set PATOIS_INTERFACE to a network interface"
    fi
    echo "$address"
}

# Its data need not outlive the allocation: submitting a job again finds its stages and checkpoints on storage. Other
# users may share this node's loopback, so it takes only clients that have the key.
start_etcd() {
    local certificate=$scratch/etcd.pem key=$scratch/etcd.key
    local url=https://127.0.0.1:$((port + 2)) peer=https://127.0.0.1:$((port + 3))
    openssl req -x509 -config <(printf '[req]\ndistinguished_name=req\n') -subj /CN=patois-etcd -days 3650 \
        -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout "$key" -out "$certificate" \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1 2>"$work/etcd.log" ||
        fail "cannot make a certificate; see $work/etcd.log"
    "$etcd_program" --data-dir "$scratch/etcd" --initial-cluster "default=$peer" \
        --listen-client-urls "$url" --advertise-client-urls "$url" \
        --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" \
        --client-cert-auth --trusted-ca-file "$certificate" --cert-file "$certificate" --key-file "$key" \
        --peer-client-cert-auth --peer-trusted-ca-file "$certificate" \
        --peer-cert-file "$certificate" --peer-key-file "$key" &>>"$work/etcd.log" &
    etcd=$! etcd_flags=(--etcd "$url" --etcd-ca "$certificate" --etcd-cert "$certificate" --etcd-key "$key")
}

start_coordinator() {
    local address
    address=$(own_address)
    "$PATOIS_PROGRAM" credentials "$secrets" --host "$address" &>/dev/null || fail "cannot write in $secrets"
    export PATOIS_COORDINATOR=$address:$port PATOIS_CREDENTIALS=$secrets/submitter.json
    "$PATOIS_PROGRAM" coordinator --root "$work/storage" --listen "$address:$port" --http "$address:$((port + 1))" \
        --credentials "$secrets/coordinator.json" "${etcd_flags[@]}" &
    coordinator=$!
    say "the status page is https://$address:$((port + 1)), and its password is in $secrets/reader.token"
}

be_worker() {
    local address
    address=$(own_address) || exit
    exec "$PATOIS_PROGRAM" worker --advertise "$address" --name "$SLURMD_NODENAME" \
        ${PATOIS_DEVICES:+--devices "$PATOIS_DEVICES"}
}

# The job goes on if some of them die.
start_workers() {
    PATOIS_CREDENTIALS=$secrets/worker.json srun --nodes "$SLURM_JOB_NUM_NODES" --ntasks "$SLURM_JOB_NUM_NODES" \
        --ntasks-per-node 1 --whole --cpu-bind none --kill-on-bad-exit=0 --wait 0 --export ALL --label \
        bash -c "$(declare -f say fail own_address be_worker); be_worker" &
    workers=$!
}

# srun passes SIGUSR1 on, at which workers save; at SIGTERM it would kill them.
stop() {
    trap '' USR1 TERM
    local process
    if [[ -n $workers ]] && kill -USR1 "$workers" 2>/dev/null; then wait "$workers" || true; fi
    for process in $client $coordinator $etcd; do
        kill "$process" 2>/dev/null || true
        wait "$process" || true
    done
    workers='' client='' coordinator='' etcd=''
    rm -rf -- "$scratch" "$secrets"
}

requeue() {
    say "saving and stopping"
    stop
    # Otherwise it was cancelled, which must stay so, or Slurm is requeueing it already.
    is_running_in_slurm "$SLURM_JOB_ID" || exit 1
    ((${SLURM_RESTART_COUNT:-0} < ${PATOIS_MAX_REQUEUES:-100})) ||
        fail "the job has used its PATOIS_MAX_REQUEUES; the same sbatch command carries on"
    say "requeueing"
    scontrol requeue "$SLURM_JOB_ID"
    exit
}

watch_servers() {
    if $interrupted; then requeue; fi
    if ! is_alive "$workers"; then
        # At the start of a grace time Slurm signals the workers alone, and they leave in good order.
        wait "$workers" || fail "the workers have ended; their messages are above"
        requeue
    fi
    is_alive "$coordinator" || fail "the coordinator has ended; its messages are above. PATOIS_PORT chooses other ports"
    is_alive "$etcd" || fail "etcd has ended; see $work/etcd.log. PATOIS_PORT chooses other ports"
    sleep 0.2 || true
}

# Runs a client's command, unless a signal or a server's end comes first. Its result goes to $scratch/result.
patois() {
    "$PATOIS_PROGRAM" "$@" >"$scratch/result" &
    client=$!
    while is_alive "$client"; do watch_servers; done
    local status=0
    wait "$client" || status=$?
    client=''
    # The signal may have ended the client too.
    if ((status != 0)) && $interrupted; then requeue; fi
    return $status
}

# A job with a time is planned for the trainers that it starts with.
await_workers() {
    local deadline=$((SECONDS + 600))
    until (($("$PATOIS_PROGRAM" workers 2>/dev/null | grep -c ' ready ') >= SLURM_JOB_NUM_NODES)); do
        ((SECONDS < deadline)) || fail "not every node's worker has joined in 10 minutes; their messages are above"
        watch_servers
    done
}

interrupted=false
trap 'interrupted=true' USR1 TERM

[[ $# == 2 && -n ${SLURM_JOB_ID:-} ]] || fail "usage: sbatch [OPTIONS] train.sbatch JOB.toml DIR"
job=$(realpath -ms -- "$1") work=$(realpath -ms -- "$2")
port=${PATOIS_PORT:-$((20000 + SLURM_JOB_ID % 3000 * 4))}
[[ $port =~ ^[1-9][0-9]*$ ]] || fail "PATOIS_PORT must be a number"
PATOIS_PROGRAM=$(type -P "${PATOIS_PROGRAM:-patois}") || fail "put patois on the path, or set PATOIS_PROGRAM to it"
etcd_program=$(type -P "${PATOIS_ETCD:-etcd}") || fail "put etcd on the path, or set PATOIS_ETCD to it"
export PATOIS_PROGRAM
[[ -z $(ls "$work/run" 2>/dev/null) ]] || fail "$work/run is there already; move it away, or name another folder"

mkdir -p "$work"
owner=$(cat "$work/slurm-job" 2>/dev/null || echo "$SLURM_JOB_ID")
if [[ $owner != "$SLURM_JOB_ID" ]] && is_running_in_slurm "$owner"; then fail "Slurm job $owner is using $work"; fi
echo "$SLURM_JOB_ID" >"$work/slurm-job"

secrets=$work/slurm-credentials scratch=$(mktemp -d)
workers='' client='' coordinator='' etcd=''
trap stop EXIT
# What an allocation that was killed has left: its credentials, and the hidden draft of a download.
rm -rf -- "$secrets" "$work"/run/.tmp*

start_etcd
start_coordinator
start_workers
await_workers
patois submit "$job"
id=$(<"$scratch/result")
say "the job's log is $work/storage/runs/$id/job.log"
patois wait "$id"
patois download "$id" "$work/run"
