"""The comparisons of gpu-check.sh. Each exits with 1 where it fails."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

# Sums in another order round differently, and one changed back-translation then moves a step's loss.
LOSS_TOLERANCE = 0.05


def rows(path: Path) -> list[dict[str, Any]]:
    if not path.is_file():
        sys.exit(f"{path} is missing: the run that writes it failed")
    return [json.loads(line) for line in path.read_text().splitlines() if line.startswith("{")]


def ranks(one_rank: Path, two_ranks: Path) -> None:
    """Two ranks must train on the sentences that one does, with the same loss."""
    alone, together = rows(one_rank), rows(two_ranks)
    if not alone or len(alone) != len(together):
        sys.exit(f"one rank made {len(alone)} steps, and two made {len(together)}")
    worst = 0.0
    for one, two in zip(alone, together, strict=True):
        where = f"{one['stage']}, step {one['step']}"
        if (one["workers"], two["workers"]) != (1, 2):
            sys.exit(f"{where}: the runs had {one['workers']} and {two['workers']} ranks, not 1 and 2")
        if any(one[key] != two[key] for key in ("stage", "step", "batch")):
            sys.exit(f"{where}: two ranks trained on other sentences than one")
        difference = abs(one["loss"] - two["loss"]) / one["loss"]
        if not difference <= LOSS_TOLERANCE:
            sys.exit(f"{where}: the loss is {one['loss']} with one rank, and {two['loss']} with two")
        worst = max(worst, difference)
    print(f"1 and 2 ranks: the same sentences in {len(alone)} steps, and losses within {worst:.3%}")


def switches(*reports: Path) -> None:
    """Each file is named `ROW.SETTING.txt`, and holds what `patois bench` printed."""
    found: dict[str, list[str]] = {}
    for path in reports:
        row, setting = path.stem.split(".")
        rate = "".join(f"{report['tokens_per_second']:,}" for report in rows(path))
        found.setdefault(row, []).append(f"{setting} {rate or 'did not finish'}")
    for row, rates in found.items():
        print(f"{row}, tokens/s: {'; '.join(rates)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("comparison", choices=["ranks", "switches"])
    parser.add_argument("files", nargs="+", type=Path, help="ranks: two metrics.jsonl; switches: ROW.SETTING.txt")
    args = parser.parse_args()
    (ranks if args.comparison == "ranks" else switches)(*args.files)


if __name__ == "__main__":
    main()
