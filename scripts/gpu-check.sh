#!/usr/bin/env bash
# Usage: scripts/gpu-check.sh [--device cuda|cpu] [--binaries FOLDER]
# Tries the whole GPU path in under 8 minutes, with no network: it needs `make gpu-bundle`'s binaries, and a python3
# that has torch. `--device cpu` runs the same parts at small shapes. Results go to $OUT.
set -uo pipefail

root=$(realpath "$(dirname "$0")/..")
device=cuda binaries=$root/bundle
out=${OUT:-$root/target/gpu-check}
# With the grace that a part gets after its limit, this stays under 8 minutes.
budget=465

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
    *) usage "unknown flag $1" ;;
    esac
    shift 2
done
patois=$binaries/patois
[[ -x $patois ]] || usage "$patois is missing: run \`make gpu-bundle\`, and copy bundle/ here"

case $device in
cuda)
    gpus=$(timeout 30 python3 -c 'import torch; print(torch.cuda.device_count())')
    ((${gpus:-0} > 0)) || usage "python3 has no torch that sees a GPU: --device cpu runs without one"
    one=0 two=0,$((gpus > 1)) steps=30
    bench=(unmt --device cuda --shape base --precision bf16 --updates 200)
    export NCCL_DEBUG=${NCCL_DEBUG:-WARN} NCCL_DEBUG_FILE=${NCCL_DEBUG_FILE:-/dev/stderr}
    ;;
cpu)
    one=cpu:1 two=cpu:2 steps=4
    bench=(unmt --device cpu --shape small --precision f32 --updates 8)
    export CUDA_VISIBLE_DEVICES=
    ;;
*) usage "unknown device $device" ;;
esac

mkdir -p "$out" && work=$(mktemp -d) || exit 1
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
export PYTHONUNBUFFERED=1
log=$out/log.txt summary=$out/summary.txt status=0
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
    printf '%-20s %-14s %3d s\n' "$name" "$verdict" $((SECONDS - started)) >>"$summary"
    return "$code"
}

# train WORKERS DEVICES: the demo's data without dropout, so that any number of ranks computes the same.
train() {
    local run=$work/ranks-$1 data=$work/demo/data
    part "ranks-$1" 50 "$patois" train --mono "std=$data/mono.std" --mono "dia=$data/mono.dia" --out "$run" \
        --steps "$steps" --set model.dropout=0.0 --workers "$1" --devices "$2" || status=1
    [[ ! -f $run/metrics.jsonl ]] || cp "$run/metrics.jsonl" "$out/metrics-$1.jsonl"
}

yardstick=(python3 "$root/bench/tuned_pytorch.py" "${bench[@]}")
compare=(python3 "$root/scripts/compare.py")

part doctor 25 "$patois" doctor || status=1
part gradients 40 "$patois" doctor --gradients || status=1
part demo 95 "$root/scripts/demo.sh" "$patois" "$work/demo" --time 45s --devices "$one" || status=1
train 1 "$one"
train 2 "$two"
part ranks-agree 10 "${compare[@]}" ranks "$work"/ranks-{1,2}/metrics.jsonl || status=1
part bench 60 "$patois" bench "${bench[@]}" || status=1
part yardstick 90 "${yardstick[@]}" || status=1
# Compiling takes minutes, so it gets the time that is left, and may run out of it.
[[ $device == cpu ]] || part yardstick-compiled 200 "${yardstick[@]}" --compile

cat "$work"/{bench,yardstick*}.txt >"$out/bench.jsonl"
{
    echo
    tail -n 4 "$work/demo.txt"
    echo
    cat "$work/ranks-agree.txt"
    "${compare[@]}" speed "$work"/{bench,yardstick*}.txt 2>&1 || status=1
    echo "$device: $( ((status == 0)) && echo passed || echo FAILED) in $SECONDS s; the log is $log"
} >>"$summary"
echo
cat "$summary"
exit "$status"
