"""The two translators behind one interface, each with the settings that are worth trying."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Protocol

from harness import CORES, HERE, Server, Settings, TestSet, cpu_flags, serving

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
    avx512: bool = False

    def __str__(self) -> str:
        batches = f", batches of {self.batch}" if self.batch > 1 else ""
        return f"{self.arithmetic}, {self.inter} × {self.intra} threads{batches}{', AVX-512' * self.avx512}"

    @property
    def arithmetic(self) -> str:
        return f"{self.compute} by {self.back_end}"

    def server(self) -> Server:
        environment = BACK_ENDS.get(self.back_end, {}) | ({"CT2_FORCE_CPU_ISA": "AVX512"} if self.avx512 else {})
        return self.servers.get(sys.executable, HERE / "ct2_peer.py", self.model, self.device, environment=environment)

    def translate(self, lines: list[str], mode: Mode) -> Timed:
        threads = {"inter": self.inter, "intra": self.intra}
        question = {"lines": lines, "beam": mode.beam, "compute": self.compute, "batch": self.batch, **threads}
        return Timed(**self.server().ask(question))

    def variants(self, mode: Mode) -> Iterator[Translator]:
        cores = len(CORES)
        counts = sorted({cores, *(2**power for power in range(cores.bit_length()))})
        if self.device == "cpu":
            splits = [(cores // intra if mode.batched else 1, intra) for intra in counts]
        else:
            splits = [(1, 1), (2, 1), (4, 1)] if mode.batched else []
        # Its own kernels may use AVX-512 only when told to.
        capped = "CT2_FORCE_CPU_ISA" in os.environ or self.device != "cpu"
        forcing = [False] if capped or "avx512bw" not in cpu_flags() else [False, True]
        for (inter, intra), batch, avx512 in product(splits, BATCHES[self.device] if mode.batched else [1], forcing):
            yield replace(self, inter=inter, intra=intra, batch=batch, avx512=avx512)


def ours(servers: Servers, settings: Settings, test: TestSet) -> list[Translator]:
    """One for each precision, f32 first."""
    direction = ("--from", test.source_language, "--to", test.target_language)
    command = (settings.patois, "translate", test.model, *direction, "--device", settings.device)
    precisions = ["f32", "integer"] if settings.device == "cpu" else ["f32", "bf16"]
    if settings.device == "cpu" and "avx512_bf16" in cpu_flags():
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
