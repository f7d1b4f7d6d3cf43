"""Rows read from the metrics of real `patois train` runs at the benchmark's shape.

They train by denoising alone. A model this young writes back-translations of any length, so a run with them would
not do the benchmark's work.
"""

import itertools
import json
import random
import statistics
import string
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import CORES, Failed, NotRun, Row, Settings, in_turn, output_of
from training_rows import bench

Step = dict[str, Any]
SENTENCES, WARM_UP = 20_000, 2
JOB = "recipe=xlm train.weights.mlm=0 train.weights.back_translate=0 train.weights.denoise=1 model.dropout=0.1"
NEVER = 100_000_000


@dataclass(frozen=True)
class Size:
    shape: str
    keys: str
    vocabulary: int
    median_length: int
    steps: int
    # Steps between checkpoints, with time to write each.
    cycle: int


SIZES = {
    "cpu": Size("small", "model.width=256 model.layers=3 model.heads=4 train.tokens=2000", 8_000, 16, 12, 5),
    "cuda": Size("base", "model.width=512 model.layers=6 model.heads=8 train.tokens=4000", 32_000, 24, 400, 1500),
}


def write_text(path: Path, size: Size) -> None:
    """Random words with the benchmark's frequencies and sentence lengths, few enough that most become one token."""
    generator = random.Random(0)
    spellings = ["".join(letters) for letters in itertools.product(string.ascii_letters, repeat=3)]
    words = spellings[: size.vocabulary * 9 // 10]
    generator.seed(path.name)
    with path.open("w") as file:
        for _ in range(SENTENCES):
            length = min(100, max(4, round(size.median_length * generator.lognormvariate(0, 0.45))))
            print(*(words[int(len(words) ** generator.random()) - 1] for _ in range(length - 1)), file=file)


@dataclass(frozen=True)
class Run:
    """The steps after the warm-up, each with its `seconds`."""

    steps: list[Step]
    vocabulary: int

    def rate(self) -> float:
        return pace(self.steps)


def pace(steps: list[Step]) -> float:
    return sum(step["tokens"] for step in steps) / sum(step["seconds"] for step in steps)


def train(settings: Settings, device: str, steps: int, *keys: str, workers: int = 1, cores: list[int] = CORES) -> Run:
    size, text = SIZES[device], []
    for language in "ab":
        path = settings.work / f"{size.shape}.{language}"
        if not path.exists():
            write_text(path, size)
        text.append(f"--mono={language}={path}")
    every = [*JOB.split(), *size.keys.split(), f"tokenizer.vocabulary={size.vocabulary}"]
    every += [f"train.checkpoint_steps={NEVER}", *keys]
    # A GPU first meets batches of every size.
    warm_up = WARM_UP if device == "cpu" else size.steps // 2
    with tempfile.TemporaryDirectory(dir=settings.work) as out:
        command = ["taskset", "--cpu-list", ",".join(map(str, cores)), settings.patois, "train", *text, "--out", out]
        command += ["--devices", f"cpu:{workers}" if device == "cpu" else "0", "--workers", workers]
        output_of(*command, "--steps", warm_up + steps, *(f"--set={key}" for key in every))
        rows = [json.loads(line) for line in Path(out, "metrics.jsonl").read_text().splitlines()]
        manifest = json.loads(Path(out, "model", "manifest.json").read_text())
    timed = [row | {"seconds": row["time"] - before["time"]} for before, row in itertools.pairwise(rows[warm_up - 1 :])]
    return Run(timed, manifest["architecture"]["vocabulary"])


def workers(settings: Settings) -> Iterator[Row]:
    if len(CORES) < 2:
        raise NotRun("it needs two cores")
    steps = settings.updates or SIZES["cpu"].steps

    def rate(count: int) -> float:
        return train(settings, "cpu", steps, workers=count, cores=CORES[:count]).rate()

    rates = in_turn(settings.repeats, {"two": lambda: rate(2), "one": lambda: rate(1)})
    yield Row("two CPU workers, a thread each", "tokens/s", "higher", rates["two"], rates["one"], "one worker", "1.8×")


def real(settings: Settings) -> Iterator[Row]:
    device, size = settings.device, SIZES[settings.device]
    steps, runs = settings.updates or size.steps, []

    def trained(optimiser: str) -> float:
        runs.append(train(settings, device, steps, f"train.optimiser={optimiser}"))
        return runs[-1].rate()

    def benchmarked() -> float:
        work = ["--shape", size.shape, "--vocabulary", runs[-1].vocabulary, "--device", device, "--updates", steps]
        return bench(settings, "denoise", *work)["tokens_per_second"]

    contenders = {"adam": lambda: trained("adam"), "bench": benchmarked, "muon": lambda: trained("muon")}
    rates = in_turn(settings.repeats, contenders)
    note = f"denoising, {runs[-1].vocabulary:,} subwords; the benchmark uses Adam"
    for optimiser, reach in (("adam", "1×"), ("muon", "")):
        name = f"a real run, {size.shape}, {optimiser}"
        yield Row(name, "tokens/s", "higher", rates[optimiser], rates["bench"], "patois bench", reach, note)


def checkpoint(settings: Settings) -> Iterator[Row]:
    """All the time that the steps from a checkpoint's start to its end took beyond the pace of the other steps."""
    device, size = settings.device, SIZES[settings.device]
    length = size.cycle * (settings.repeats + 1) - (WARM_UP if device == "cpu" else size.steps // 2)
    steps = train(settings, device, length, f"train.checkpoint_steps={size.cycle}").steps
    starts, ends = ([at for at, step in enumerate(steps) if f"checkpoint_{key}" in step] for key in ("pause", "write"))
    # A GPU's figures come a few steps late.
    margin = 0 if device == "cpu" else 3
    spans = [range(start - margin, end + margin + 1) for start, end in zip(starts, ends, strict=False)]
    quiet = [
        step for at, step in enumerate(steps[: spans[-1].stop] if spans else []) if not any(at in s for s in spans)
    ]
    if not quiet:
        raise Failed(f"the storage under {settings.work} takes over {size.cycle} steps to write a checkpoint")
    lost = [sum(step["seconds"] - step["tokens"] / pace(quiet) for step in steps[s.start : s.stop]) for s in spans]
    pauses = [steps[at]["checkpoint_pause"] for at in starts]
    writes = [steps[at]["checkpoint_write"] for at in ends]
    yield Row(
        f"a checkpoint's cost, {size.shape}",
        "ms",
        "lower",
        [1000 * max(pair) for pair in zip(lost, pauses, strict=False)],
        [1000 * step["seconds"] for step in quiet],
        "one step",
        "1×",
        f"training stands still for {1000 * statistics.median(pauses):.0f} ms, "
        f"and shares the machine with the writer for {1000 * statistics.median(writes):.0f} ms",
        {"pause_seconds": pauses, "write_seconds": writes},
    )
