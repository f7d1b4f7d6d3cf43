"""Trains taggers beside CRFsuite and NLTK's perceptron, and times `corpus convert`. Prints a JSON line a row.

small    the first 100 sentences of ud/hr/train; a TMX file of 259 pairs
usual    all of ud/hr/train; the three TEI files of orwell-1984
tenfold  ten copies of those, without peers
noah     ten-fold cross-validation of Patois, and every tagger on the last tenth
"""

import argparse
import gzip
import json
import random
import re
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pycrfsuite
from harness import output_of
from nltk.tag.perceptron import PerceptronTagger

Sentence = list[tuple[str, str]]
Predict = Callable[[list[str]], list[str]]
COLUMNS = {"upos": 3, "xpos": 4}


def blocks(path: Path) -> list[str]:
    return gzip.decompress(path.read_bytes()).decode().strip().split("\n\n")


def tagged(sentences: list[str], column: str) -> list[Sentence]:
    def words(sentence: str) -> Sentence:
        rows = [line.split("\t") for line in sentence.split("\n") if "\t" in line]
        if len(rows[0]) == 2:
            return [(form, tag) for form, tag in rows]
        return [(row[1], row[COLUMNS[column]]) for row in rows if row[0].isdigit()]

    return [words(sentence) for sentence in sentences]


def features(forms: list[str]) -> list[list[str]]:
    lower = ["<s>", "<s>", *(form.lower() for form in forms), "</s>", "</s>"]

    def of(at: int, form: str) -> list[str]:
        word = lower[at + 2]
        return [
            f"shape={form.istitle()}{form.isupper()}{any(map(str.isdigit, form))}{'-' in form}",
            *(f"suffix{length}={word[-length:]}" for length in range(1, 6)),
            *(f"prefix{length}={word[:length]}" for length in range(1, 4)),
            *(f"word{offset}={lower[at + 2 + offset]}" for offset in range(-2, 3)),
            *(f"ending{offset}={lower[at + 2 + offset][-2:]}" for offset in (-1, 1)),
        ]

    return [of(at, form) for at, form in enumerate(forms)]


def crfsuite(train: list[Sentence], scratch: Path) -> Predict:
    trainer = pycrfsuite.Trainer(params={"c1": 0.05, "c2": 0.05, "max_iterations": 100}, verbose=False)
    for sentence in train:
        trainer.append(features([form for form, _ in sentence]), [tag for _, tag in sentence])
    trainer.train(str(scratch / "crfsuite"))
    tagger = pycrfsuite.Tagger()
    tagger.open(str(scratch / "crfsuite"))
    return lambda forms: tagger.tag(features(forms))


def perceptron(train: list[Sentence], _scratch: Path) -> Predict:
    random.seed(1)
    tagger = PerceptronTagger(load=False)
    tagger.train(list(train))
    return lambda forms: [tag for _, tag in tagger.tag(forms)]


def show(**row: object) -> None:
    print(json.dumps(row), flush=True)


def timed(repeats: int, *command: object) -> dict[str, float]:
    """Medians."""

    def clocks() -> tuple[float, float]:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), children.ru_utime + children.ru_stime

    wall, cpu = [], []
    for _ in range(repeats):
        before, _output, after = clocks(), output_of(*command), clocks()
        wall.append(after[0] - before[0])
        cpu.append(after[1] - before[1])
    return {"seconds": round(statistics.median(wall), 3), "cpu_seconds": round(statistics.median(cpu), 3)}


def ours(row: str, train: list[str], test: list[str], options: argparse.Namespace, scratch: Path) -> None:
    model, text, gold = scratch / "tagger", scratch / "train", scratch / "test"
    text.write_text("\n\n".join(train) + "\n")
    gold.write_text("\n\n".join(test) + "\n")
    training = timed(options.repeats, options.patois, "tag", "train", text, "--out", model)
    tagging = timed(options.repeats, options.patois, "tag", "predict", model, gold)
    scores: dict[str, Any] = json.loads(output_of(options.patois, "tag", "evaluate", model, gold, "--json"))
    show(row=row, tagger="patois", train=training, predict=tagging, model_bytes=model.stat().st_size, **scores)


def peers(row: str, train: list[str], test: list[str], column: str, scratch: Path) -> None:
    gold = tagged(test, column)
    for learn in (crfsuite, perceptron):
        started = time.process_time()
        predict = learn(tagged(train, column), scratch)
        trained = time.process_time()
        tags = [tag for sentence in gold for tag in predict([form for form, _ in sentence])]
        times = {"train": trained - started, "predict": time.process_time() - trained}
        right = [tag == word[1] for tag, word in zip(tags, (word for words in gold for word in words), strict=True)]
        costs = {step: {"cpu_seconds": round(seconds, 3)} for step, seconds in times.items()}
        show(row=row, tagger=learn.__name__, **costs, **{column: {"all": 100 * statistics.mean(right)}})


def copies(text: str, start: str, end: str, identifier: str) -> str:
    """Ten times what lies between the two tags, each time with ids of its own."""
    head, body, tail = re.split(f"({start}.*(?={end}))", text, maxsplit=1, flags=re.DOTALL)
    return head + "".join(re.sub(identifier, rf"\g<0>{copy}-", body) for copy in range(10)) + tail


def convert(options: argparse.Namespace, scratch: Path) -> None:
    folder = options.data / "orwell-1984/tei"
    links, english, macedonian = (folder / f"{name}.xml.gz" for name in ("oalg-enmk", "oana-en", "oana-mk"))
    for path in (links, english, macedonian):
        text = gzip.decompress(path.read_bytes()).decode()
        parts = ("<link ", "</linkGrp>", "#") if path == links else ('<div [^>]*"part"', "</body>", 'xml:id="')
        (scratch / path.name).write_bytes(gzip.compress(copies(text, *parts).encode(), compresslevel=1))
    for row, source in [
        ("small", options.data / "formats/tmx/tmx11-en-ca.tmx"),
        ("usual", links),
        ("tenfold", scratch / links.name),
    ]:
        command = [options.patois, "corpus", "convert", source, "--to", "text,conllu", "--out", scratch / row]
        show(row=f"convert {row}", **timed(options.repeats, *command))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="holds ud/, noah/, formats/ and orwell-1984/")
    parser.add_argument("--patois", type=Path, default=Path(__file__).parents[1] / "target/release/patois")
    parser.add_argument("--repeats", type=int, default=3, help="of Patois; a peer runs once")
    parser.add_argument("--peers", nargs="*", choices=list(COLUMNS), default=list(COLUMNS), help="xpos takes minutes")
    rows = ["small", "usual", "tenfold", "noah", "convert"]
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows)
    options = parser.parse_args()
    train, test = (blocks(options.data / f"ud/hr/{part}.conllu.gz") for part in ("train", "test"))
    noah_file = options.data / "noah/all.gsw.tsv.gz"
    noah = blocks(noah_file)
    cut = len(noah) * 9 // 10
    texts = {
        "small": (train[:100], test[:100], options.peers),
        "usual": (train, test, options.peers),
        "tenfold": (train * 10, test * 10, []),
        "noah": (noah[:cut], noah[cut:], [column for column in options.peers if column == "upos"]),
    }
    with tempfile.TemporaryDirectory() as folder:
        for row in filter(texts.__contains__, options.rows):
            train, test, columns = texts[row]
            ours(row, train, test, options, Path(folder))
            for column in columns:
                peers(row, train, test, column, Path(folder))
        if "noah" in options.rows:
            scores = json.loads(output_of(options.patois, "tag", "train", noah_file, "--folds", 10, "--json"))
            show(row="noah, ten folds", tagger="patois", **scores)
        if "convert" in options.rows:
            convert(options, Path(folder))


if __name__ == "__main__":
    main()
