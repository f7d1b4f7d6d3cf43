"""`patois score` and `patois compare` beside sacreBLEU's command, from start to exit, on the same files."""

import importlib.util
import json
import random
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness import Failed, NotRun, Row, Settings, in_turn, output_of

SMALL, LARGE = 2_000, 50_000
# sacreBLEU's paired test holds every resample in memory at once: 1,000 × lines × 18 floats.
LARGE_COMPARISON = 20_000


def make_texts(settings: Settings) -> list[list[str]]:
    """References, and two systems that get a share of their words from a dialect."""
    data = settings.work / "score-demo"
    output_of(settings.patois, "demo-data", data, "--sentences", 2 * LARGE)
    standard, dialect = ((data / f"train.{name}").read_text(encoding="utf-8").splitlines() for name in ("std", "dia"))
    luck = random.Random(1)

    def mixed(share: float) -> list[str]:
        pairs = (zip(one.split(), other.split(), strict=False) for one, other in zip(standard, dialect, strict=True))
        return [" ".join(pair[luck.random() < share] for pair in words) for words in pairs]

    # Two sentences are about as long as one of news.
    return [
        [f"{one} {other}\n" for one, other in zip(text[::2], text[1::2], strict=False)]
        for text in (standard, mixed(0.3), mixed(0.29))
    ]


def timed(outputs: dict[str, str], side: str, command: list[object]) -> float:
    started = time.perf_counter()
    outputs[side] = output_of(*command)
    return time.perf_counter() - started


def row(settings: Settings, task: str, lines: int, files: list[Path]) -> Row:
    reference, *systems = files if task == "compare" else files[:2]
    peer: list[object] = [sys.executable, "-m", "sacrebleu", reference, "-i", *systems, "-m", "bleu", "chrf", "-w", 4]
    commands: dict[str, list[object]] = {
        "ours": [settings.patois, task, *systems, "--ref", reference, "--json"],
        "peer": peer + (["--paired-bs", "-f", "text"] if task == "compare" else ["-f", "text"]),
    }
    outputs: dict[str, str] = {}
    contenders: dict[str, Callable[[], float]] = {it: partial(timed, outputs, it, commands[it]) for it in commands}
    seconds = in_turn(settings.repeats, contenders)
    ours = json.loads(outputs["ours"])
    for scores in ours["directions"][0]["systems"] if task == "compare" else [ours]:
        if any(f"{scores[metric]:.4f}" not in outputs["peer"] for metric in ("bleu", "chrf")):
            raise Failed(f"sacreBLEU's scores are not those of `patois {task}`")
    note = "two systems, 1,000 resamples" if task == "compare" else "only Patois also computes intervals"
    return Row(f"{task}, {lines:,} lines", "s", "lower", seconds["ours"], seconds["peer"], "sacreBLEU", "", note)


def rows(settings: Settings) -> Iterator[Row]:
    if importlib.util.find_spec("sacrebleu") is None:
        raise NotRun("the peer needs sacrebleu; `make bench` installs it")
    texts, files = make_texts(settings), [settings.work / name for name in ("reference", "first", "second")]
    for task, lines in (("score", SMALL), ("score", LARGE), ("compare", SMALL), ("compare", LARGE_COMPARISON)):
        for file, text in zip(files, texts, strict=True):
            file.write_text("".join(text[:lines]), encoding="utf-8")
        yield row(settings, task, len(texts[0][:lines]), files)
