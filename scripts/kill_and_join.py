"""Kills each trainer of a `patois train` on two devices in turn, and checks the job against a run on one device.

At each kill the gang must go on from memory with the survivor alone, and the dead one's replacement must then join it.
"""

import argparse
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from compare import LOSS_TOLERANCE

STEPS = 5


class Run:
    def __init__(self, process: subprocess.Popen[bytes], folder: Path) -> None:
        self.process, self.folder = process, folder

    def rows(self) -> list[dict[str, Any]]:
        path = self.folder / "metrics.jsonl"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def generations(self) -> list[tuple[int, str]]:
        """The first step of each, and where its state came from."""
        found = re.findall(r"starts at step (\d+) .*, from (.*)", (self.folder / "job.log").read_text())
        return [(int(step), origin) for step, origin in found]

    def trainer(self, rank_0: bool) -> int:
        """Rank 0 alone writes the metrics."""
        for children in Path(f"/proc/{self.process.pid}/task").glob("*/children"):
            for child in children.read_text().split():
                if rank_0 == any(
                    file.resolve().name == "metrics.jsonl" for file in Path("/proc", child, "fd").iterdir()
                ):
                    return int(child)
        sys.exit("a trainer is missing")

    def until(self, happened: Callable[[], bool]) -> None:
        """The caller's time limit ends a hang."""
        while not happened():
            if self.process.poll() is not None:
                sys.exit("`patois train` ended early")
            time.sleep(0.1)

    def await_steps(self, since: float, workers: int) -> None:
        self.until(lambda: sum(row["time"] > since and row["workers"] == workers for row in self.rows()) >= STEPS)


@contextmanager
def training(command: list[str], folder: Path, devices: str) -> Iterator[Run]:
    process = subprocess.Popen([*command, "--out", str(folder), "--devices", devices])
    try:
        yield Run(process, folder)
    finally:
        process.kill()
        process.wait()


def kill_and_join(run: Run, rank_0: bool) -> None:
    victim, earlier = "rank 0" if rank_0 else "rank 1", len(run.generations())
    trainer, step, struck = run.trainer(rank_0), run.rows()[-1]["step"], time.time()
    os.kill(trainer, signal.SIGKILL)
    run.until(lambda: len(run.generations()) > earlier)
    run.await_steps(time.time(), 2)
    later, rows = run.generations()[earlier:], run.rows()
    if any(origin != "memory" for _, origin in later) or later[0][0] < step - 1:
        sys.exit(f"{victim} was killed after step {step}, and the next generations started at {later}")
    shrunk, joined = later[0][0], later[-1][0]
    print(
        f"kill -9 of {victim}: the next step after {rows[shrunk]['time'] - struck:.1f} s; "
        f"{joined - shrunk} steps alone; {rows[joined]['time'] - rows[joined - 1]['time']:.1f} s for the join"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="gets the runs `faults` and `calm`")
    parser.add_argument("one", help="a value of --devices for one trainer")
    parser.add_argument("two", help="and for two")
    parser.add_argument("train", nargs=argparse.REMAINDER, help="`patois train` with a job that does not end meanwhile")
    args = parser.parse_args()
    with training(args.train, args.work / "faults", args.two) as run:
        run.await_steps(0, 2)
        for rank_0 in (False, True):
            kill_and_join(run, rank_0)
    rows = run.rows()
    with training(args.train, args.work / "calm", args.one) as calm:
        calm.until(lambda: len(calm.rows()) >= len(rows))
    for row, expected in zip(rows, calm.rows(), strict=False):
        if (row["step"], row["batch"]) != (expected["step"], expected["batch"]):
            sys.exit(f"step {expected['step']}: the run with faults trained on other sentences")
    # Single steps drift apart over a long run, but lost weights or moments would show in the mean.
    last = slice(len(rows) * 4 // 5, len(rows))
    loss, expected_loss = (statistics.mean(row["loss"] for row in it[last]) for it in (rows, calm.rows()))
    if not abs(loss / expected_loss - 1) <= LOSS_TOLERANCE:
        sys.exit(f"the last loss is {loss:.3f} with faults, and {expected_loss:.3f} without")
    print(
        f"with faults and without: the same sentences in {len(rows)} steps, "
        f"and the last losses within {abs(loss / expected_loss - 1):.2%}"
    )


if __name__ == "__main__":
    main()
