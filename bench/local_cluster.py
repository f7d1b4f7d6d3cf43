"""A whole cluster on this machine with one endless job, for the benchmarks of faults."""

import argparse
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from harness import CORES, HERE, Failed, output_of
from real_rows import SIZES, Step, write_text

T = TypeVar("T")
SHAPES = {
    "tiny": replace(SIZES["cpu"], keys="model.width=128 model.layers=2 train.tokens=1000", vocabulary=2_000),
    "small": SIZES["cpu"],
}
# One stage, of denoising and back-translation.
JOB = ["--steps=10000000", "--recipe=xlm", "--set=train.weights.mlm=0"]
OWN_NETWORK = HERE.parent / "scripts" / "own-network.sh"
WORKERS, PATIENCE = 2, 180


@dataclass(frozen=True)
class Setup:
    patois: Path
    work: Path
    job: list[str]


def add_common_arguments(parser: argparse.ArgumentParser) -> None:
    add, target = parser.add_argument, HERE.parent / "target"
    add("--patois", type=Path, default=target / "release" / "patois", help="the binary [default: this checkout's]")
    add("--shape", choices=SHAPES, default="small", help="of the model [default: small]")
    add("--data", type=Path, metavar="DIR", help="has mono.LANG for each language [default: generated text]")
    add("--work", type=Path, default=target, metavar="DIR", help="holds a temporary folder")


@contextmanager
def set_up(args: argparse.Namespace) -> Iterator[Setup]:
    size = SHAPES[args.shape]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    args.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="faults-", dir=args.work) as folder:
        work = Path(folder).absolute()
        for language in "" if args.data else "ab":
            write_text(work / f"mono.{language}", size)
        text = [f"--mono={path.name.split('.')[1]}={path}" for path in sorted((args.data or work).glob("mono.*"))]
        if len(text) < 2:
            raise Failed(f"{args.data} needs two files named like mono.dsb and mono.hsb.gz")
        keys = [*size.keys.split(), f"tokenizer.vocabulary={size.vocabulary}"]
        yield Setup(args.patois.absolute(), work, [*text, *JOB, *(f"--set={key}" for key in keys)])


def wait_for(what: str, poll: Callable[[], T | None], patience: float = PATIENCE) -> T:
    deadline = time.monotonic() + patience
    while not (value := poll()):
        if time.monotonic() > deadline:
            raise Failed(f"gave up waiting for {what}")
        time.sleep(0.02)
    return value


def free_addresses(count: int) -> Iterator[str]:
    with ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
    return (f"127.0.0.1:{port}" for port in ports)


def gaps(steps: Sequence[Step]) -> list[float]:
    return [after["time"] - before["time"] for before, after in itertools.pairwise(steps)]


class Service:
    """A process that can be killed and started again."""

    def __init__(self, name: str, folder: Path, *command: object) -> None:
        self.name, self.log, self.command = name, folder / f"{name}.log", list(map(str, command))
        self.start()

    def start(self) -> None:
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def await_log(self, phrase: str) -> None:
        while phrase not in self.log.read_text():
            if self.process.poll() is not None:
                raise Failed(f"{self.name} ended: {self.log.read_text().strip()}")
            time.sleep(0.02)

    def trainer(self) -> int:
        lists = Path(f"/proc/{self.process.pid}/task").glob
        return int(wait_for("a trainer", lambda: "".join(path.read_text() for path in lists("*/children"))).split()[0])

    def has_rank_0(self) -> bool:
        """Rank 0 alone writes the metrics."""
        return any(file.resolve().name == "metrics.jsonl" for file in Path(f"/proc/{self.trainer()}/fd").iterdir())


class Cluster:
    """Three members of etcd, a leader and a standby, and workers with one trainer and their own cores each."""

    def __init__(self, setup: Setup, folder: Path, own_networks: bool) -> None:
        self.setup, self.folder, self.own_networks = setup, folder, own_networks
        self.etcd: list[Service] = []
        self.coordinators: list[Service] = []
        self.workers: list[Service] = []
        # Every row as it came, also those that a later generation dropped from the file.
        self.seen: list[Step] = []
        self.closed = threading.Event()

    def start(self, workers: int) -> None:
        addresses = free_addresses(8)
        members = {f"etcd{at}": (f"http://{next(addresses)}", f"http://{next(addresses)}") for at in range(3)}
        peers = ",".join(f"{name}={peer}" for name, (_, peer) in members.items())
        for name, (url, peer) in members.items():
            flags = [f"--name={name}", f"--data-dir={self.folder / name}", f"--initial-cluster={peers}"]
            flags += [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
            flags += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
            self.etcd.append(Service(name, self.folder, os.environ.get("PATOIS_ETCD", "etcd"), *flags))
        listen, root = list(addresses), self.folder / "root"
        self.address = f"--coordinator={','.join(listen)}"
        for at, address in enumerate(listen):
            flags = [f"--etcd={','.join(url for url, _ in members.values())}", f"--listen={address}", f"--root={root}"]
            self.coordinators.append(Service(f"coordinator{at}", self.folder, self.setup.patois, "coordinator", *flags))
            self.coordinators[at].await_log("listening on" if at else "leading")
        for _ in range(workers):
            self.add_worker().await_log("joined")
        self.id = self.patois("submit", *self.setup.job).strip()
        self.run = root / "runs" / self.id
        threading.Thread(target=self.follow, daemon=True).start()

    def add_worker(self) -> Service:
        at = len(self.workers)
        name, cores = f"worker{at + 1}", CORES[at::WORKERS] or CORES
        command: list[object] = ["taskset", "--cpu-list", ",".join(map(str, cores)), self.setup.patois, "worker"]
        command += [self.address, "--devices=cpu:1", f"--name={name}"]
        if self.own_networks:
            command = [OWN_NETWORK, at + 1, *command, f"--advertise=10.0.{at + 1}.2"]
        self.workers.append(Service(name, self.folder, *command))
        return self.workers[at]

    def close(self) -> None:
        self.closed.set()
        for service in [*self.workers, *self.coordinators, *self.etcd]:
            service.kill()

    def patois(self, *arguments: object) -> str:
        return output_of(self.setup.patois, *arguments, self.address)

    def status(self) -> dict[str, Any] | None:
        with suppress(Failed):
            return json.loads(self.patois("status", self.id, "--json"))
        return None

    def log(self) -> str:
        return (self.run / "job.log").read_text()

    def origins(self) -> list[str]:
        """Of each generation: memory, a checkpoint, or the start."""
        return re.findall(r"starts at step .*, from (.*)", self.log())

    def rows(self) -> list[Step]:
        return [json.loads(line) for line in (self.run / "metrics.jsonl").read_text().split("\n")[:-1]]

    def follow(self) -> None:
        """Each generation replaces the file, so the old one is read to its end before the new one."""
        path = self.run / "metrics.jsonl"
        while not self.closed.wait(0.02):
            with suppress(FileNotFoundError), path.open() as file:
                text, replaced = "", False
                inherited = int(["0", *re.findall(r"(?:starts at|saves) step (\d+)", self.log())][-1])
                while not replaced and not self.closed.wait(0.02):
                    replaced = path.stat().st_ino != os.fstat(file.fileno()).st_ino
                    *lines, text = (text + file.read()).split("\n")
                    for row in map(json.loads, lines):
                        last = self.seen[-1] if self.seen else {"step": 0, "time": 0}
                        # A new rank 0 has its own times for the steps that it took with the old one.
                        if row["time"] > last["time"] and row["step"] > min(last["step"], inherited):
                            self.seen.append(row)

    def await_steps(self, count: int, workers: int) -> None:
        """Until a gang of this size has made so many steps in a row, from now."""
        first = len(self.seen)

        def made() -> bool:
            return [row["workers"] for row in self.seen[first:][-count:]] == [workers] * count

        wait_for(f"{count} steps of {workers} trainers", made)


@contextmanager
def running(setup: Setup, workers: int = WORKERS, own_networks: bool = False) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory(dir=setup.work, ignore_cleanup_errors=True) as folder:
        cluster = Cluster(setup, Path(folder), own_networks)
        try:
            cluster.start(workers)
            yield cluster
        except Failed as error:
            logs = (path.read_text().splitlines()[-20:] for path in cluster.folder.glob("root/runs/*/job.log"))
            raise Failed("\n".join([str(error), *itertools.chain(*logs)])) from error
        finally:
            cluster.close()


def undisturbed(setup: Setup, steps: int) -> list[Step]:
    with running(setup) as cluster:
        while len(cluster.seen) < steps:
            cluster.await_steps(1, WORKERS)
        return cluster.rows()[:steps]


def same_batches(rows: Sequence[Step], calm: Sequence[Step]) -> bool:
    return [(row["step"], row["batch"]) for row in rows] == [(row["step"], row["batch"]) for row in calm[: len(rows)]]


def steps_again(seen: Sequence[Step]) -> int:
    return len(seen) - len({row["step"] for row in seen})
