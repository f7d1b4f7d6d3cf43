#!/usr/bin/env bash
# Usage: scripts/gpu-check.sh [--device cuda|cpu] [--binaries FOLDER] [--only checks,faults,switches,rows,translate,compiled]
# Tries the whole GPU path in under 10 minutes, with no network: it needs `make gpu-bundle`'s binaries, and a python3
# that has torch. `--device cpu` runs the same parts at small shapes. Results go to $OUT. docs/gpu.md has the parts.
set -uo pipefail

root=$(realpath "$(dirname "$0")/..")
device=cuda binaries=$root/bundle
all=checks,faults,switches,rows,translate,compiled
only=$all
out=${OUT:-$root/target/gpu-check}
# With the grace that a part gets after its limit, this stays under 10 minutes.
budget=570

usage() {
    echo "error: $1" >&2
    sed -n 's/^# Usage/usage/p' "$0" >&2
    exit 2
}

while (($#)); do
    (($# >= 2)) || usage "$1 is not a flag with a value"
    case $1 in
    --device) device=$2 ;;
    --binaries) binaries=$2 ;;
    --only) only=$2 ;;
    *) usage "unknown flag $1" ;;
    esac
    shift 2
done
for group in ${only//,/ }; do
    [[ ,$all, == *,$group,* ]] || usage "there is no group $group"
done
patois=$binaries/patois
[[ -x $patois ]] || usage "$patois is missing: run \`make gpu-bundle\`, and copy bundle/ here"

case $device in
cuda)
    gpus=$(timeout 30 python3 -c 'import torch; print(torch.cuda.device_count())')
    ((${gpus:-0} > 0)) || usage "python3 has no torch that sees a GPU: --device cpu runs without one"
    one=0 two=0,$((gpus > 1)) steps=30
    rows=unmt-base,unmt-xlm,mlm-xlm,denoise-xlm switched=$rows updates=96 sentences=4000
    export NCCL_DEBUG=${NCCL_DEBUG:-WARN} NCCL_DEBUG_FILE=${NCCL_DEBUG_FILE:-/dev/stderr}
    ;;
cpu)
    one=cpu:1 two=cpu:2 steps=4
    rows=denoise switched=denoise-small updates=2 sentences=32
    export CUDA_VISIBLE_DEVICES=
    ;;
*) usage "unknown device $device" ;;
esac

mkdir -p "$out" && work=$(mktemp -d) || exit 1
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
export PYTHONUNBUFFERED=1
log=$out/log.txt summary=$out/summary.txt figures=$out/bench.jsonl status=0
: >"$figures"
: >"$log"
: >"$summary"

# part NAME SECONDS COMMAND...: runs it to its limit, keeps its output in $work/NAME.txt, and never ends the script.
part() {
    local name=$1 limit=$2 started=$SECONDS code=124 verdict
    shift 2
    ((limit > budget - SECONDS)) && limit=$((budget - SECONDS))
    echo "== $name: $*" | tee -a "$log"
    : >"$work/$name.txt"
    if ((limit > 0)); then
        { timeout --kill-after 5 "$limit" "$@" </dev/null | tee "$work/$name.txt"; } 2>&1 | tee -a "$log"
        code=$?
    fi
    case $code in
    0) verdict=ok ;;
    124) verdict="out of time" ;;
    *) verdict="failed ($code)" ;;
    esac
    printf '%-22s %-14s %3d s\n' "$name" "$verdict" $((SECONDS - started)) >>"$summary"
    return "$code"
}

# train WORKERS DEVICES: the demo's data without dropout, so that any number of ranks computes the same.
train() {
    local run=$work/ranks-$1 data=$work/demo/data
    part "ranks-$1" 50 "$patois" train --mono "std=$data/mono.std" --mono "dia=$data/mono.dia" --out "$run" \
        --steps "$steps" --set model.dropout=0.0 --min-workers "$1" --devices "$2" || status=1
    [[ ! -f $run/metrics.jsonl ]] || cp "$run/metrics.jsonl" "$out/metrics-$1.jsonl"
}

compare=(python3 "$root/scripts/compare.py")
declare -A settings=(
    [eager]="PATOIS_CUDA_GRAPHS=0 PATOIS_CUDA_KERNELS=0"
    [graphs]="PATOIS_CUDA_GRAPHS=1 PATOIS_CUDA_KERNELS=0"
    [kernels]="PATOIS_CUDA_GRAPHS=1 PATOIS_CUDA_KERNELS=1"
)

# beside_peers NAME SECONDS SWITCHES FLAG...: rows of bench/run.py, whose table goes into the summary.
beside_peers() {
    local name=$1 limit=$2 switches=$3 code
    shift 3
    part "$name" "$limit" env $switches python3 "$root/bench/run.py" --patois "$patois" --device "$device" --repeats 1 \
        --updates "$updates" --sentences "$sentences" --work "$work" --json "$work/$name.json" "$@"
    code=$?
    [[ ! -f $work/$name.json ]] || python3 -m json.tool --compact "$work/$name.json" >>"$figures"
    { echo "$name:" && cat "$work/$name.txt"; } >>"$work/results"
    return "$code"
}

checks() {
    part doctor 25 "$patois" doctor || status=1
    part gradients 60 "$patois" doctor --gradients || status=1
    part demo 95 "$root/scripts/demo.sh" "$patois" "$work/demo" --time 45s --devices "$one" || status=1
    train 1 "$one"
    train 2 "$two"
    part ranks-agree 10 "${compare[@]}" ranks "$work"/ranks-{1,2}/metrics.jsonl || status=1
    { grep -s ^FAILED "$work/gradients.txt"; tail -n 4 "$work/demo.txt"; cat "$work/ranks-agree.txt"; } >>"$work/results"
}

faults() {
    local data=$work/faults-data
    "$patois" demo-data "$data" 2>>"$log"
    part kill-and-join 100 python3 "$root/scripts/kill_and_join.py" "$work" "$one" "$two" "$patois" train \
        --mono "std=$data/mono.std" --mono "dia=$data/mono.dia" --steps 1000000 --recipe xlm \
        --set train.weights.mlm=0 --set model.dropout=0.0 || status=1
    [[ ! -f $work/faults/metrics.jsonl ]] || cp "$work/faults/metrics.jsonl" "$out/metrics-faults.jsonl"
    cat "$work/kill-and-join.txt" >>"$work/results"
}

switches() {
    local row setting
    for row in ${switched//,/ }; do
        for setting in eager graphs kernels; do
            part "$row.$setting" 30 env ${settings[$setting]} \
                "$patois" bench "${row%-*}" --shape "${row#*-}" --device "$device" --updates "$updates" || status=1
        done
    done
    "${compare[@]}" switches "$work"/*.{eager,graphs,kernels}.txt >>"$work/results" 2>&1
}

rows() {
    beside_peers rows 300 "" --only "$rows" --no-compile || status=1
}

# From here on, running out of time is no failure: these get what is left.
translate() {
    local setting
    for setting in graphs kernels eager; do
        beside_peers "translate-$setting" 180 "${settings[$setting]}" --only translate || (($? == 124)) || status=1
    done
}

compiled() {
    [[ $device == cpu ]] || beside_peers compiled "$budget" "" --only "$rows" || (($? == 124)) || status=1
}

: >"$work/results"
for group in ${only//,/ }; do
    "$group"
done
{
    echo
    cat "$work/results"
    echo "$device: $( ((status == 0)) && echo passed || echo FAILED) in $SECONDS s; the log is $log"
} >>"$summary"
echo
cat "$summary"
exit "$status"
