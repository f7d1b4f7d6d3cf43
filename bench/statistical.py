"""Trains, times and scores the statistical recipe. Prints a JSON line for each case.

small       1,000 of Multi30k's English-German pairs
multi30k    all of them
tenfold     all of them ten times, each copy with rare words of its own
macedonian  configs/macedonian.toml from the TEI files, plain and factored
croatian    Italian to Croatian software messages with more Croatian text, plain and factored
"""

import argparse
import gzip
import json
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from harness import output_of

RARE = 5
JOINER = "￭"
LONGEST_PHRASE = 5


def read(path: Path) -> list[str]:
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return data.decode().removesuffix("\n").split("\n")


def timed(*command: object, text: str = "") -> tuple[str, float]:
    start = time.perf_counter()
    return output_of(*command, text=text), time.perf_counter() - start


def pair(folder: Path, part: str, languages: tuple[str, str]) -> str:
    return ",".join(f"{language}={folder}/{part}.{language}.gz" for language in languages)


class Bench:
    def __init__(self, patois: Path, data: Path, work: Path) -> None:
        self.patois, self.data, self.work = patois, data, work

    def measure(self, name: str, job: list[object], test: dict[str, Path]) -> list[str]:
        """Trains the first language of `test` to its second, and gives the translations."""
        (source, text), (target, reference) = test.items()
        run, one_way = self.work / name, ["--recipe", "statistical", "--set", "train.reverse=0"]
        _, training = timed(self.patois, "train", *job, *one_way, "--out", run)
        translate, lines = [self.patois, "translate", run, "--from", source, "--to", target], read(text)
        output, decoding = timed(*translate, text="\n".join(lines) + "\n")
        row: dict[str, object] = {"case": name, "train_seconds": round(training, 1)}
        row["sentences_a_second"] = round(len(lines) / decoding)
        row["one_line_seconds"] = round(timed(*translate, text=lines[0])[1], 2)
        for key, flags in {"cased": [], "lowercased": ["--lowercase"]}.items():
            score = [self.patois, "score", "--ref", reference, "--source", text, "--json", *flags]
            row[key] = json.loads(output_of(*score, text=output))
        print(json.dumps(row), flush=True)
        return output.splitlines()

    def multi30k(self, name: str, lines: int | None, copies: int) -> None:
        folder, languages = self.data / "multi30k", ("en", "de")
        for language in languages:
            text = read(folder / f"train.{language}.gz")[:lines]
            counts = Counter(word for line in text for word in line.split())
            with (self.work / f"{name}.{language}").open("w", encoding="utf-8") as file:
                for mark in ("x" * copy for copy in range(copies)):
                    for line in text:
                        words = line.split()
                        rare = [counts[word] <= RARE or at == 0 for at, word in enumerate(words)]
                        print(
                            *(mark + word if is_rare else word for word, is_rare in zip(words, rare, strict=True)),
                            file=file,
                        )
        parallel = ",".join(f"{language}={self.work}/{name}.{language}" for language in languages)
        job: list[object] = ["--parallel", parallel, "--valid", pair(folder, "valid", languages)]
        job += ["--test", pair(folder, "test", languages)]
        self.measure(name, job, {language: folder / f"test.{language}.gz" for language in languages})

    def both(self, name: str, jobs: tuple[list[object], list[object]], test: dict[str, Path]) -> None:
        """Also counts the words that no phrase of the plain model offers for their sentence, and that are no copies."""
        kinds = ("plain", "factored")
        outputs = [self.measure(f"{name}-{kind}", job, test) for kind, job in zip(kinds, jobs, strict=True)]
        sources, references = (self.tokens(read(path)) for path in test.values())
        offered = self.offered(self.work / f"{name}-plain", list(test), sources)
        for kind, output in zip(kinds, outputs, strict=True):
            lines = zip(self.tokens(output), offered, references, strict=True)
            new = [(word, word in right) for words, known, right in lines for word in words if word not in known]
            new = [(word, is_right) for word, is_right in new if word.isalpha()]
            matched = [word for word, is_right in new if is_right]
            row = {"case": f"{name}-{kind}", "new_forms": len(new), "in_reference": len(matched), "some": matched[:8]}
            print(json.dumps(row, ensure_ascii=False))
            (self.work / f"{name}-{kind}.txt").write_text("\n".join(output) + "\n", encoding="utf-8")
        files = [self.work / f"{name}-{kind}.txt" for kind in ("plain", "factored")]
        text, right = test.values()
        print(
            json.dumps(
                json.loads(output_of(self.patois, "compare", *files, "--ref", right, "--source", text, "--json"))
            )
        )

    def offered(self, run: Path, languages: list[str], sources: list[list[str]]) -> list[set[str]]:
        tables, words = self.work / "tables", defaultdict[str, set[str]](set)
        output_of(self.patois, "phrases", "export", run, "--from", languages[0], "--to", languages[1], "--out", tables)
        for line in read(tables / "phrase-table"):
            source, target, *_ = line.replace(JOINER, "").split(" ||| ")
            words[source].update(target.split())
        spans = [(start, length) for start in range(max(map(len, sources))) for length in range(1, LONGEST_PHRASE + 1)]
        return [set(line).union(*(words[" ".join(line[at : at + n])] for at, n in spans)) for line in sources]

    def tokens(self, lines: list[str]) -> list[list[str]]:
        tokens = output_of(self.patois, "phrases", "tokenize", text="\n".join(lines) + "\n")
        return [line.replace(JOINER, "").split() for line in tokens.splitlines()]

    def macedonian(self) -> None:
        tei = [self.data / f"orwell-1984/tei/{name}.xml.gz" for name in ("oalg-enmk", "oana-en", "oana-mk")]
        parts, data = ["--hold-out", "valid=500,test=500", "--to", "text,conllu"], self.work / "data"
        output_of(self.patois, "corpus", "convert", *tei, *parts, "--out", data)
        factored = Path(shutil.copy(Path(__file__).parent.parent / "configs/macedonian.toml", self.work))
        plain = self.work / "plain.toml"
        plain.write_text(factored.read_text(encoding="utf-8").split("[statistical.tagged]")[0], encoding="utf-8")
        self.both("macedonian", ([plain], [factored]), {"en": data / "test.en", "mk": data / "test.mk"})

    def croatian(self) -> None:
        folder, languages = self.data / "l10n/hr-it", ("it", "hr")
        job: list[object] = ["--mono", f"hr={self.data}/croatian-dialects/mono.hr.gz"]
        for flag, part in {"--parallel": "train", "--valid": "valid", "--test": "test"}.items():
            job += [flag, pair(folder, part, languages)]
        factored = [*job, "--set", f"statistical.tagged.hr={self.data}/ud/hr/train.conllu.gz"]
        test = {language: folder / f"test.{language}.gz" for language in languages}
        self.both("croatian", (job, factored), test)


CASES: dict[str, Callable[[Bench], None]] = {
    "small": lambda bench: bench.multi30k("small", 1_000, 1),
    "multi30k": lambda bench: bench.multi30k("multi30k", None, 1),
    "tenfold": lambda bench: bench.multi30k("tenfold", None, 10),
    "macedonian": Bench.macedonian,
    "croatian": Bench.croatian,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the data folder")
    parser.add_argument("--patois", type=Path, default=Path("target/release/patois"))
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as work:
            CASES[case](Bench(arguments.patois, arguments.data.resolve(), Path(work)))


if __name__ == "__main__":
    main()
