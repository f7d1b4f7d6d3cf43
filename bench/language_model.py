"""Trains and queries 5-gram models beside KenLM. Prints a JSON line a row, and fails if the two disagree.

small     the first 1,000 lines of multi30k/train.de, lower-cased
multi30k  all of it
tenfold   ten times as many lines: it, and nine copies in which a tenth of the words are replaced at random
large     with --lines, generated sentences, pruned with 0,0,1; 20,000,000 need about 40 GB of disk
"""

import argparse
import gzip
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from corpus_rows import generated, head, report

TOLERANCE = 0.005
QUERY_LINES = 100_000


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float
    output: str


def run(*command: object, text: Path | None = None) -> Cost:
    """Under GNU time, because a child of this process would count this one's memory as its own."""
    with tempfile.NamedTemporaryFile("r") as usage, open(text or "/dev/null", "rb") as source:
        timed = ["time", "--format=%U %S %M", f"--output={usage.name}", *map(str, command)]
        started = time.perf_counter()
        done = subprocess.run(timed, stdin=source, capture_output=True, text=True)
        seconds = time.perf_counter() - started
        if done.returncode != 0:
            sys.exit(f"{' '.join(timed[3:])} failed:\n{done.stderr}")
        user, system, kibibytes = map(float, usage.read().split())
    return Cost(seconds, user + system, kibibytes / 1024, done.stdout)


def in_sequence(first: Cost, second: Cost) -> Cost:
    times = first.seconds + second.seconds, first.cpu_seconds + second.cpu_seconds
    return Cost(*times, max(first.mebibytes, second.mebibytes), second.output)


def compare(row: str, peer_name: str, repeats: int, ours: Callable[[], Cost], peer: Callable[[], Cost]) -> None:
    turns = [(ours(), peer()) for _ in range(repeats)]
    for field, (name, unit) in enumerate([("time", "s"), ("CPU time", "s"), ("peak memory", "MiB")]):
        mine, theirs = ([float(turn[side][field]) for turn in turns] for side in range(2))
        report(f"{row}: {name}", unit, mine, theirs, peer_name, "no more" if unit == "s" else "")


class Bench(NamedTuple):
    patois: Path
    kenlm: Path
    scratch: Path
    repeats: int

    def our_perplexities(self, model: Path, text: Path) -> list[float]:
        result = json.loads(run(self.patois, "lm", "score", model, text, "--json").output)
        return [result["perplexity"], result["perplexity_without_unknown"]]

    def peer_perplexities(self, model: Path, text: Path) -> list[float]:
        output = run(self.kenlm / "query", "-v", "summary", model, text=text).output
        return [float(figure) for figure in re.findall(r"Perplexity \w+ OOVs:\s(\S+)", output)]

    def agree(self, row: str, our_model: Path, peer_model: Path, text: Path) -> None:
        ours, peer = self.our_perplexities(our_model, text), self.peer_perplexities(peer_model, text)
        for name, mine, theirs in zip(["perplexity", "without unknown words"], ours, peer, strict=True):
            report(f"{row}: {name}", "", [mine], [theirs], "KenLM", f"within {TOLERANCE:.1%}")
            if abs(mine / theirs - 1) > TOLERANCE:
                sys.exit(f"{row}: the perplexities differ")

    def rows(self, name: str, text: Path, test: Path, queries: Path, memory: int, prune: Sequence[str] = ()) -> None:
        """Both are given the same MiB of memory."""
        model, arpa, peer_arpa, peer_model = (self.scratch / file for file in ["m.lm", "m.arpa", "k.arpa", "k.bin"])
        train: list[object] = [self.patois, "lm", "train", text, f"--memory={memory}MiB"]
        estimate: list[object] = [self.kenlm / "lmplz", "-o5", f"-S{memory}M", "-T", self.scratch, "--arpa", peer_arpa]
        if prune:
            train += ["--prune", ",".join(prune)]
            estimate += ["--prune", *prune]

        def peer_estimate() -> Cost:
            return run(*estimate, "--discount_fallback", text=text)

        def peer_build() -> Cost:
            return in_sequence(peer_estimate(), run(self.kenlm / "build_binary", peer_arpa, peer_model))

        compare(f"{name}, to ARPA", "lmplz", self.repeats, lambda: run(*train, "--out", arpa), peer_estimate)
        self.agree(f"{name}, each reading the other's ARPA", peer_arpa, arpa, test)
        arpa.unlink()
        compare(
            f"{name}, to mapped", "lmplz, build_binary", self.repeats, lambda: run(*train, "--out", model), peer_build
        )
        sizes = [[file.stat().st_size / 2**20] for file in [model, peer_model]]
        report(f"{name}: mapped size", "MiB", sizes[0], sizes[1], "KenLM's probing form", "no more")
        self.agree(name, model, peer_model, test)
        compare(
            f"{name}, querying {QUERY_LINES:,} lines",
            "query",
            self.repeats,
            lambda: run(self.patois, "lm", "score", model, queries),
            lambda: run(self.kenlm / "query", "-v", "summary", peer_model, text=queries),
        )


def sentences(path: Path) -> list[list[str]]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [words for line in file if (words := line.lower().split())]


def varied(text: list[list[str]], lines: int, seed: int) -> list[list[str]]:
    chance, words = random.Random(seed), [word for sentence in text for word in sentence]
    chosen = (text[line % len(text)] for line in range(lines))
    return [[chance.choice(words) if chance.random() < 0.1 else word for word in sentence] for sentence in chosen]


def written(path: Path, text: list[list[str]]) -> Path:
    path.write_text("".join(" ".join(sentence) + "\n" for sentence in text), encoding="utf-8")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds multi30k/")
    parser.add_argument("--patois", type=Path, required=True)
    parser.add_argument("--kenlm", type=Path, required=True, help="the folder of lmplz, build_binary and query")
    parser.add_argument("--work", type=Path, required=True, help="for the models; keeps the generated text")
    parser.add_argument("--lines", type=int, help="also train on so many generated sentences, once")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    arguments.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=arguments.work) as folder:
        scratch = Path(folder)
        bench = Bench(arguments.patois.absolute(), arguments.kenlm.absolute(), scratch, arguments.repeats)
        train = sentences(arguments.data / "multi30k/train.de.gz")
        test = written(scratch / "test", sentences(arguments.data / "multi30k/test.de.gz"))
        queries = written(scratch / "queries", varied(train, QUERY_LINES, seed=1))
        tenfold = train + varied(train, 9 * len(train), seed=2)
        # lmplz touches much of what it is allowed, so more would only slow it down.
        for name, text, memory in [("small", train[:1000], 64), ("multi30k", train, 128), ("tenfold", tenfold, 1024)]:
            bench.rows(name, written(scratch / name, text), test, queries, memory)
        for arpa in sorted(arguments.data.glob("formats/arpa/*.arpa")):
            grams = [line.split("\t")[1].split() for line in arpa.read_text().splitlines() if "\t" in line]
            own_words = [words for gram in grams if (words := [word for word in gram if not word.endswith("s>")])]
            bench.agree(arpa.name, arpa, arpa, written(scratch / "own", varied(own_words, 1000, seed=3)))
        if arguments.lines:
            [large] = generated(arguments.work, arguments.lines, 1)
            seen = head(large, QUERY_LINES, scratch / "seen")
            bench._replace(repeats=1).rows("large", large, seen, seen, 2048, ["0", "0", "1"])


if __name__ == "__main__":
    main()
