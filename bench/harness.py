"""What the rows of the benchmark share: their settings, their result, and the running of contenders in turn."""

import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

HERE = Path(__file__).parent
CORES = sorted(os.sched_getaffinity(0))


class NotRun(Exception):
    """This machine lacks what a row needs."""


class Failed(Exception):
    """A contender broke, or did other work than its peer."""


@dataclass(frozen=True)
class TestSet:
    model: Path
    source_language: str
    target_language: str
    source: Path
    reference: Path


@dataclass(frozen=True)
class Settings:
    patois: Path
    work: Path
    device: str
    repeats: int
    updates: int | None
    compile: bool
    sentences: int
    lines: int
    test_set: TestSet | None


@dataclass
class Row:
    row: str
    unit: str
    better: str
    ours: list[float]
    peer: list[float]
    peer_name: str
    reach: str
    note: str = ""
    details: dict[str, Any] = field(default_factory=dict)

    def ratio(self) -> float | None:
        """Of the medians. Above 1, Patois is ahead."""
        if not self.ours or not self.peer:
            return None
        ours, peer = statistics.median(self.ours), statistics.median(self.peer)
        above, below = (ours, peer) if self.better == "higher" else (peer, ours)
        return above / below if below > 0 else None


def cpu_flags() -> set[str]:
    return set(Path("/proc/cpuinfo").read_text().split())


def in_turn(repeats: int, contenders: Mapping[str, Callable[[], float]]) -> dict[str, list[float]]:
    """Alternating spreads a change in the machine's pace over all of them."""
    rounds = [{name: measure() for name, measure in contenders.items()} for _ in range(repeats)]
    return {name: [figures[name] for figures in rounds] for name in contenders}


def failure(command: Sequence[object], errors: str) -> Failed:
    return Failed(f"`{' '.join(map(str, command))}` failed: {' '.join(errors.strip().splitlines()[-3:])}")


def output_of(*command: object, text: str = "") -> str:
    done = subprocess.run(list(map(str, command)), input=text, capture_output=True, encoding="utf-8")
    if done.returncode != 0:
        raise failure(command, done.stderr)
    return done.stdout


def lines_of(*command: object) -> Iterator[str]:
    """Its output, as it comes."""
    with tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=errors, text=True) as process:
            yield from process.stdout or []
        if process.returncode != 0:
            errors.seek(0)
            raise failure(command, errors.read())


@dataclass
class Server:
    """A process that answers lines with lines, and so stays loaded and warm between turns."""

    command: Sequence[object]
    questions: IO[bytes]
    answers: IO[bytes]
    errors: IO[bytes]

    def write(self, lines: Sequence[str]) -> None:
        # If it has died, `read` says why.
        with suppress(BrokenPipeError):
            self.questions.write("".join(f"{line}\n" for line in lines).encode())
            self.questions.flush()

    def read(self) -> str:
        if line := self.answers.readline():
            return line.decode().removesuffix("\n")
        self.errors.seek(0)
        raise failure(self.command, self.errors.read().decode(errors="replace"))

    def ask(self, question: Mapping[str, object]) -> dict[str, Any]:
        self.write([json.dumps(question)])
        return json.loads(self.read())


@contextmanager
def serving(*command: object, environment: Mapping[str, str] | None = None) -> Iterator[Server]:
    with tempfile.TemporaryFile() as errors:
        pipe, variables = subprocess.PIPE, {**os.environ, **(environment or {})}
        process = subprocess.Popen(list(map(str, command)), stdin=pipe, stdout=pipe, stderr=errors, env=variables)
        assert process.stdin and process.stdout
        try:
            yield Server(command, process.stdin, process.stdout, errors)
        finally:
            process.kill()
            process.communicate()
