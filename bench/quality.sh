#!/usr/bin/env bash
# Usage: bench/quality.sh DATA OUT sorbian|captions|parallel
# One of the 15-minute runs of docs/results.md. DATA holds sorbian-dsb-hsb/ and multi30k/.
set -euo pipefail
(($# == 3)) || { sed -n 's/^# Usage/usage/p' "$0" >&2; exit 2; }
patois=${PATOIS:-$(dirname "$0")/../target/release/patois} run=$2/$3

case $3 in
sorbian) data=$1/sorbian-dsb-hsb a=dsb b=hsb casing=() ;;
captions) data=$1/multi30k a=en b=fr casing=(--lowercase) ;;
parallel) data=$1/multi30k a=en b=de casing=(--lowercase) ;;
*) echo "error: unknown run $3" >&2; exit 2 ;;
esac
if [[ $3 == parallel ]]; then
    text=(--parallel "$a=$data/train.$a.gz,$b=$data/train.$b.gz")
else
    text=(--mono "$a=$data/mono.$a.gz" --mono "$b=$data/mono.$b.gz" --workers 2)
fi

"$patois" train "${text[@]}" --time 15m --out "$run"
echo "trained in $SECONDS s"

# score NAME MODEL FROM TO
score() {
    local output=$run.$1.$4
    gzip -dc "$data/test.$3.gz" | "$patois" translate "$2" --from "$3" --to "$4" >"$output"
    echo "$3 to $4, $1"
    "$patois" score "${casing[@]}" --ref "$data/test.$4.gz" --source "$data/test.$3.gz" <"$output"
}

for direction in "$a $b" "$b $a"; do
    read -r from to <<<"$direction"
    if [[ $3 != parallel ]]; then
        start=$(printf '%s\n' "$run"/stages/warm-start-*/checkpoints/* | sort -V | tail -n 1)
        score before-back-translation "$start" "$from" "$to"
    fi
    score final "$run" "$from" "$to"
done
