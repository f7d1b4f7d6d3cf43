#!/usr/bin/env bash
# Usage: scripts/demo.sh PATOIS FOLDER [flags of `patois train`]
# Learns to translate a generated dialect from two monolingual files, and scores the result.
set -euo pipefail

patois=$1 data=$2/data run=$2/run output=$2/test.output
shift 2

"$patois" demo-data "$data"
"$patois" train --mono "std=$data/mono.std" --mono "dia=$data/mono.dia" --out "$run" "$@"
"$patois" translate "$run" --from dia --to std <"$data/test.dia" >"$output"

echo
paste "$data/test.dia" "$output" "$data/test.std" |
    awk -F '\t' 'NR <= 4 { printf "source     %s\noutput     %s\nreference  %s\n\n", $1, $2, $3 }'
"$patois" score --ref "$data/test.std" --source "$data/test.dia" <"$output"
