"""The two translators behind one interface, each with the settings that are worth trying."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from harness import CORES, HERE, Server, Settings, TestSet, serving

# What CTranslate2 reads from the environment. Packed weights exist only with MKL.
BACK_ENDS = {
    "oneDNN": {"CT2_USE_MKL": "0"},
    "MKL": {"CT2_USE_MKL": "1", "CT2_PACKED_GEMM": "0"},
    "packed MKL": {"CT2_USE_MKL": "1", "CT2_PACKED_GEMM": "1"},
}
BATCHES = {"cpu": (16, 32, 64, 128, 256), "cuda": (64, 256, 1024, 4096)}


@dataclass(frozen=True)
class Mode:
    beam: int
    batched: bool


@dataclass(frozen=True)
class Timed:
    seconds: float
    outputs: list[str]


class Translator(Protocol):
    @property
    def arithmetic(self) -> str:
        """The part of its settings that can change its BLEU."""

    def translate(self, lines: list[str], mode: Mode) -> Timed: ...

    def variants(self, mode: Mode) -> Iterator["Translator"]:
        """Other ways to share out the same arithmetic."""


class Servers(ExitStack):
    """Starts each process once, and ends them all."""

    def __init__(self) -> None:
        super().__init__()
        self.running: dict[str, Server] = {}

    def get(self, *command: object, environment: dict[str, str] | None = None) -> Server:
        key = repr((command, environment))
        if key not in self.running:
            self.running[key] = self.enter_context(serving(*command, environment=environment))
        return self.running[key]


@dataclass(frozen=True)
class Patois:
    servers: Servers
    command: tuple[object, ...]
    arithmetic: str

    def __str__(self) -> str:
        return self.arithmetic

    def translate(self, lines: list[str], mode: Mode) -> Timed:
        server = self.servers.get(*self.command, "--precision", self.arithmetic, "--beam", mode.beam)
        # Its first answer comes when it has loaded.
        self.exchange(server, lines[:1])
        started = time.perf_counter()
        groups = [lines] if mode.batched else [[line] for line in lines]
        outputs = [output for group in groups for output in self.exchange(server, group)]
        return Timed(time.perf_counter() - started, outputs)

    @staticmethod
    def exchange(server: Server, lines: list[str]) -> list[str]:
        if len(lines) == 1:
            server.write(lines)
        else:
            # Answers must be read meanwhile, or both pipes fill.
            threading.Thread(target=server.write, args=[lines], daemon=True).start()
        return [server.read() for _ in lines]

    def variants(self, mode: Mode) -> Iterator[Translator]:
        return iter([])


@dataclass(frozen=True)
class CTranslate2:
    servers: Servers
    model: Path
    device: str
    back_end: str
    compute: str = "float32"
    inter: int = 1
    intra: int = 1
    batch: int = 1

    def __str__(self) -> str:
        batches = f", batches of {self.batch}" if self.batch > 1 else ""
        return f"{self.arithmetic}, {self.inter} × {self.intra} threads{batches}"

    @property
    def arithmetic(self) -> str:
        return f"{self.compute} by {self.back_end}"

    def server(self) -> Server:
        environment = BACK_ENDS.get(self.back_end, {})
        # Its own kernels use AVX-512 only when told to.
        if "CT2_FORCE_CPU_ISA" not in os.environ and "avx512bw" in Path("/proc/cpuinfo").read_text():
            environment = environment | {"CT2_FORCE_CPU_ISA": "AVX512"}
        return self.servers.get(sys.executable, HERE / "ct2_peer.py", self.model, self.device, environment=environment)

    def translate(self, lines: list[str], mode: Mode) -> Timed:
        threads = {"inter": self.inter, "intra": self.intra}
        question = {"lines": lines, "beam": mode.beam, "compute": self.compute, "batch": self.batch, **threads}
        return Timed(**self.server().ask(question))

    def variants(self, mode: Mode) -> Iterator[Translator]:
        cores = len(CORES)
        counts = sorted({cores, *(2**power for power in range(cores.bit_length()))})
        if not mode.batched:
            return (replace(self, intra=intra) for intra in (counts if self.device == "cpu" else []))
        splits = [(cores // intra, intra) for intra in counts] if self.device == "cpu" else [(1, 1), (2, 1), (4, 1)]
        batches = BATCHES[self.device]
        return (replace(self, inter=inter, intra=intra, batch=batch) for inter, intra in splits for batch in batches)


def ours(servers: Servers, settings: Settings, test: TestSet) -> list[Translator]:
    """One for each precision, f32 first."""
    direction = ("--from", test.source_language, "--to", test.target_language)
    command = (settings.patois, "translate", test.model, *direction, "--device", settings.device)
    precisions = ["f32", "integer"] if settings.device == "cpu" else ["f32", "bf16"]
    if settings.device == "cpu" and "avx512_bf16" in Path("/proc/cpuinfo").read_text():
        precisions += ["bf16", "auto"]
    return [Patois(servers, command, precision) for precision in precisions]


def peers(servers: Servers, model: Path, device: str, mode: Mode) -> list[Translator]:
    """One for each back end and compute type, f32 first."""
    found: list[Translator] = []
    for back_end in BACK_ENDS if device == "cpu" else ["CUDA"]:
        peer = CTranslate2(servers, model, device, back_end)
        if mode.batched:
            peer = replace(peer, inter=len(CORES), batch=64) if device == "cpu" else replace(peer, batch=1024)
        # Plain int8 is another name for int8_float32.
        types = sorted(set(peer.server().ask({})["types"]) - {"float32", "int8"})
        found += [replace(peer, compute=compute) for compute in ["float32", *types]]
    return found
