"""Scores and times `patois align words` beside eflomal. Prints a JSON line for each size and aligner.

small     the Romanian-English gold pairs alone
usual     the English-French gold pairs, and then the training pairs
tenfold   the gold pairs, and then the training pairs ten times, each copy with rare words of its own

Both aligners read the same lower-cased files and use every core. The error rate is computed here, alike for both.
"""

import argparse
import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from harness import failure

SIZES = {"small": ("ro-en", 0), "usual": ("en-fr", 1), "tenfold": ("en-fr", 10)}
RARE = 5
# The number of the pair, and the two positions from 0.
Links = set[tuple[int, int, int]]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float


def read(path: Path) -> list[str]:
    return gzip.decompress(path.read_bytes()).decode().lower().removesuffix("\n").split("\n")


def write_side(folder: Path, language: str, copies: int, out: Path) -> int:
    """Exact copies would leave the vocabulary as it is, which more real text never does."""
    test = read(folder / f"test.{language}.gz")
    train = read(folder / f"train.{language}.gz") if copies else []
    counts = Counter(word for line in train for word in line.split())
    with out.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in test)
        for copy in range(copies):
            for line in train:
                print(*(f"{word}{copy}" if copy and counts[word] <= RARE else word for word in line.split()), file=file)
    return len(test) + copies * len(train)


def parse(lines: list[str], mark: str = "-", base: int = 0) -> Links:
    links = ((pair, link.split(mark)) for pair, line in enumerate(lines) for link in line.split() if mark in link)
    return {(pair, int(source) - base, int(target) - base) for pair, (source, target) in links}


def first_links(path: Path, pairs: int) -> Links:
    with path.open() as file:
        return parse([file.readline() for _ in range(pairs)])


def accuracy(found: Links, gold: list[str]) -> dict[str, float]:
    sure = parse(gold, "-", 1)
    hits, allowed = len(found & sure), len(found & (sure | parse(gold, "p", 1)))
    aer = 1 - (hits + allowed) / (len(found) + len(sure))
    return {"aer": 100 * aer, "precision": 100 * allowed / len(found), "recall": 100 * hits / len(sure)}


def timed(out: Path, *command: str | Path) -> Cost:
    """The memory is that of the largest process."""
    with out.open("wb") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            errors.seek(0)
            raise failure(command, errors.read())
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def measure(size: str, arguments: argparse.Namespace, work: Path) -> None:
    name, copies = SIZES[size]
    folder, (source, target) = arguments.data / "word-align" / name, (work / side for side in name.split("-"))
    pairs = write_side(folder, source.name, copies, source)
    write_side(folder, target.name, copies, target)
    gold, out, forward, reverse = read(folder / "test.align.gz"), work / "out", work / "forward", work / "reverse"
    runs: dict[str, list[dict[str, float]]] = {"patois": [], "eflomal, intersection": []}
    for repeat in range(arguments.repeats):
        cost = timed(out, arguments.patois, "align", "words", source, target, f"--seed={repeat + 1}")
        runs["patois"].append(accuracy(first_links(out, len(gold)), gold) | cost._asdict())
        if not arguments.no_peer:
            files = ["-s", source, "-t", target, "-f", forward, "-r", reverse]
            cost = timed(out, arguments.eflomal, "--overwrite", *map(str, files))
            both = first_links(forward, len(gold)) & first_links(reverse, len(gold))
            runs["eflomal, intersection"].append(accuracy(both, gold) | cost._asdict())
    for aligner, rows in runs.items():
        if rows:
            medians = {key: round(statistics.median(row[key] for row in rows), 2) for key in rows[0]}
            print(json.dumps({"size": size, "pairs": pairs, "aligner": aligner, **medians}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="holds word-align/en-fr and word-align/ro-en")
    parser.add_argument("--patois", type=Path, default=Path(__file__).parent.parent / "target/release/patois")
    parser.add_argument("--eflomal", type=Path, default=Path(sys.executable).with_name("eflomal-align"))
    parser.add_argument("--no-peer", action="store_true", help="run Patois alone")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--repeats", type=int, default=1, help="gives medians over so many seeds")
    arguments = parser.parse_args()
    if not (arguments.data / "word-align").is_dir():
        parser.error(f"{arguments.data} has no folder word-align")
    if not arguments.patois.is_file():
        parser.error(f"{arguments.patois} is missing: run `make build`")
    if not arguments.no_peer and not arguments.eflomal.is_file():
        parser.error(f"{arguments.eflomal} is missing: run `scripts/setup.sh peers`, or give --eflomal or --no-peer")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    arguments.patois, arguments.eflomal = arguments.patois.absolute(), arguments.eflomal.absolute()
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as work:
            measure(size, arguments, Path(work))


if __name__ == "__main__":
    main()
