"""Times `patois corpus prepare` and the way to a job's first step, each beside its peer. Prints a JSON line a row.

prepare   the whole command on one file, beside sentencepiece's encoding alone, and beside the file's first tenth
start     the first step after `submit` and after a resume, with --lines a language prepared, beside 50,000
"""

import argparse
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

CORES = len(os.sched_getaffinity(0))
SMALL_LINES = 50_000
WORDS = 4_000_000
ZIPF = 1.1
PEER_SAMPLE = 200_000
# This recipe trains straight on the encoded text, without a lexicon.
START_JOB = (
    "--recipe xlm --steps 1000000 --set tokenizer.vocabulary=8000 --set model.width=128 --set model.layers=2 "
    "--set train.tokens=2000"
).split()


def cells(texts: list[str]) -> np.ndarray:
    """Each text as one number: its UTF-8, filled up to four bytes with zeros."""
    return np.array([text.encode() for text in texts], dtype="S4").view(np.uint32)


def generate(path: Path, lines: int, seed: int) -> None:
    """Lines of 5 to 25 Zipf words, the rarer the longer, with punctuation. One line in a hundred repeats another."""
    random = np.random.default_rng(seed)
    syllables = [a + b + c for a in "tnsrkdlmpvjzbhgcšžł" for b in "aeoiuyěá" for c in ["", *"nsrtlmk"]]
    syllables = sorted((text for text in syllables if len(text.encode()) <= 4), key=lambda text: len(text.encode()))
    words = cells(syllables)[(len(syllables) * random.random((WORDS, 6), np.float32) ** 3).astype(np.int32)]
    length = np.log10(np.arange(WORDS) + 3.0) / 2 + 0.7 + 1.3 * random.random(WORDS)
    words[np.arange(6) >= length.astype(np.int32)[:, None]] = 0
    between, endings = cells([" "] * 90 + [", "] * 7 + [": ", "-", "“ "]), cells([".\n"] * 8 + ["?\n", "!\n"])
    commonest, rarest = 3.0 ** (1 - ZIPF), (WORDS + 2.0) ** (1 - ZIPF)
    draft = path.with_suffix(".draft")
    with draft.open("wb") as file:
        for done in range(0, lines, 10_000):
            count = min(10_000, lines - done)
            ends = np.cumsum(random.integers(5, 26, count - count // 100))
            ranks = (rarest + (commonest - rarest) * random.random(ends[-1])) ** (1 / (1 - ZIPF)) - 3
            chosen = words.take(ranks.astype(np.int64), axis=0)
            chosen[:, 5] = random.choice(between, len(chosen))
            chosen[ends - 1, 5] = random.choice(endings, len(ends))
            file.write(chosen.tobytes().translate(None, b"\0"))
            if count >= 100:
                file.write(chosen[: ends[count // 100 - 1]].tobytes().translate(None, b"\0"))
    draft.rename(path)


def generated(work: Path, lines: int, languages: int) -> list[Path]:
    paths = [work / f"text-{seed}-{lines}.txt" for seed in range(languages)]
    with ProcessPoolExecutor(languages) as pool:
        for job in [pool.submit(generate, path, lines, seed) for seed, path in enumerate(paths) if not path.exists()]:
            job.result()
    return paths


def head(text: Path, lines: int, out: Path) -> Path:
    with text.open("rb") as source, out.open("wb") as file:
        file.writelines(islice(source, lines))
    return out


def report(row: str, unit: str, ours: list[float], peer: list[float], peer_name: str, reach: str) -> None:
    figures = {"ours": [round(value, 3) for value in ours], "peer": [round(value, 3) for value in peer]}
    line = {"row": row, "unit": unit, "better": "lower", **figures, "peer_name": peer_name, "reach": reach}
    print(json.dumps(line, ensure_ascii=False), flush=True)


class Process(subprocess.Popen[bytes]):
    """Its standard streams are files, and it shows the second if it fails."""

    def __init__(self, *command: str | Path) -> None:
        self.out, self.log = tempfile.TemporaryFile(), tempfile.TemporaryFile()
        super().__init__(command, stdin=subprocess.DEVNULL, stdout=self.out, stderr=self.log)

    def logged(self) -> str:
        return os.pread(self.log.fileno(), 1 << 20, 0).decode()

    def output(self) -> str:
        if self.wait() != 0:
            sys.exit(f"{self.args!r} failed:\n{self.logged()}")
        return os.pread(self.out.fileno(), 1 << 20, 0).decode()

    def run_until(self, happened: Callable[[], object]) -> None:
        deadline = time.monotonic() + 300
        while not happened():
            if self.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{self.args!r} ended early or hangs:\n{self.logged()}")
            time.sleep(0.02)


@contextmanager
def running(*command: str | Path) -> Iterator[Process]:
    process = Process(*command)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def note_peaks(pid: int, peaks: dict[int, int]) -> None:
    """The peak resident size, in KiB, of a process and of each below it."""
    with suppress(OSError, IndexError):
        peaks[pid] = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                note_peaks(int(child), peaks)


def prepare(patois: Path, text: Path, scratch: Path) -> tuple[Cost, int, int]:
    """From nothing, so the check of the file counts too. Also gives the lines read and the vocabulary."""
    shutil.rmtree(scratch / "cache", ignore_errors=True)
    os.sync()
    peaks: dict[int, int] = {}
    started = time.perf_counter()
    with running(patois, "corpus", "prepare", "--mono", f"a={text}", "--out", scratch / "out", "--json") as process:
        while process.poll() is None:
            note_peaks(process.pid, peaks)
            time.sleep(0.05)
    cost = Cost(time.perf_counter() - started, sum(peaks.values()) / 1024)
    result = json.loads(process.output())
    shutil.rmtree(scratch / "out")
    return cost, result["corpora"][0]["read"], result["vocabulary"]


def train_peer(text: Path, lines: int, vocabulary: int, model: Path) -> None:
    import sentencepiece

    with text.open("rb") as source, model.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=islice(source, 0, None, max(1, lines // PEER_SAMPLE)),
            model_writer=file,
            model_type="bpe",
            vocab_size=vocabulary,
            hard_vocab_limit=False,
            byte_fallback=True,
            normalization_rule_name="identity",
            num_threads=CORES,
            minloglevel=2,
        )


def encode_share(text: Path, model: Path, share: int) -> Cost:
    """Encodes one core's share of the file. Reading it is not timed, and the ids are not stored."""
    import sentencepiece

    encoder, seconds = sentencepiece.SentencePieceProcessor(model_file=str(model)), 0.0
    start, end = (text.stat().st_size * part // CORES for part in (share, share + 1))
    with text.open("rb") as file:
        file.seek(start)
        while file.tell() < end:
            batch = (file.read(min(1 << 20, end - file.tell())) + file.readline()).splitlines()
            started = time.perf_counter()
            encoder.encode(batch, num_threads=1)
            seconds += time.perf_counter() - started
    return Cost(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def encode_with_peer(text: Path, model: Path) -> Cost:
    """A process for each core, so that none waits for Python's lock."""
    with ProcessPoolExecutor(CORES) as pool:
        shares = list(pool.map(encode_share, [text] * CORES, [model] * CORES, range(CORES)))
    return Cost(sum(share.seconds for share in shares) / CORES, sum(share.mebibytes for share in shares))


def prepare_rows(patois: Path, text: Path, scratch: Path, repeats: int) -> None:
    ours, peer, tenths = [], [], []
    model, tenth = scratch / "peer.model", scratch / "tenth.txt"
    for _ in range(repeats):
        cost, lines, vocabulary = prepare(patois, text, scratch)
        ours.append(cost)
        if not model.exists():
            with ProcessPoolExecutor(1) as pool:
                pool.submit(train_peer, text, lines, vocabulary, model).result()
        peer.append(encode_with_peer(text, model))
        tenths.append(prepare(patois, head(text, max(1, lines // 10), tenth), scratch)[0])
    name, seconds, memory = f"corpus prepare, {lines:,} lines", [c.seconds for c in ours], [c.mebibytes for c in ours]
    peer_name = "sentencepiece's encoding alone"
    report(name, "s", seconds, [cost.seconds for cost in peer], peer_name, "3×")
    report(f"{name}: peak memory", "MiB", memory, [cost.mebibytes for cost in peer], peer_name, "under 2 GiB")
    tenfold, less = [10 * cost.seconds for cost in tenths], [cost.mebibytes for cost in tenths]
    report(f"{name}: growth of time", "s", seconds, tenfold, "ten times its first tenth", "no more")
    report(f"{name}: growth of memory", "MiB", memory, less, "its first tenth", "no more")


def free_addresses(count: int) -> list[str]:
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def first_step(process: Process, metrics: Path, since: float) -> float:
    """Seconds from `since` to the end of the first step after it."""

    def later() -> list[float]:
        rows = metrics.read_text().split("\n")[:-1] if metrics.exists() else []
        return [ended - since for row in rows if (ended := json.loads(row)["time"]) > since]

    process.run_until(later)
    return later()[0]


def after_submit(patois: Path, root: Path, job: list[str]) -> float:
    """On a new cluster of one worker, whose storage holds the prepared text."""
    client, peer, listen = free_addresses(3)
    url, peer, cluster = f"http://{client}", f"http://{peer}", f"--coordinator=http://{listen}"
    with ExitStack() as stack:
        data = stack.enter_context(tempfile.TemporaryDirectory(dir=root.parent))
        etcd = f"--listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls {peer} "
        etcd += f"--initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
        stack.enter_context(running(os.environ.get("PATOIS_ETCD", "etcd"), "--data-dir", data, *etcd.split()))
        stack.enter_context(running(patois, "coordinator", "--etcd", url, "--listen", listen, "--root", root))
        worker = stack.enter_context(running(patois, "worker", "--devices", "cpu:1", cluster))
        worker.run_until(lambda: "joined" in worker.logged())
        started = time.time()
        name = Process(patois, "submit", *job, cluster).output().strip()
        seconds = first_step(worker, root / "runs" / name / "metrics.jsonl", started)
        Process(patois, "cancel", name, cluster).output()
        return seconds


def after_resume(patois: Path, run: Path, job: list[str]) -> float:
    """The second `patois train`, after one that was interrupted."""
    for _ in range(2):
        started = time.time()
        with running(patois, "train", *job, "--devices", "cpu:1", "--out", run) as process:
            seconds = first_step(process, run / "metrics.jsonl", started)
    return seconds


def start_rows(patois: Path, texts: list[Path], lines: int, scratch: Path, repeats: int) -> None:
    small = [head(text, SMALL_LINES, scratch / text.name) for text in texts]
    jobs = {
        scratch / name: [f"--mono=a={a}", f"--mono=b={b}", *START_JOB]
        for name, (a, b) in [("large", texts), ("small", small)]
    }
    for folder, job in jobs.items():
        Process(patois, "corpus", "prepare", *job, "--out", folder).output()
    os.sync()
    # Each seed is a new job on the same prepared text.
    seeds = iter(range(4 * repeats))
    for event, measure in [("submit", after_submit), ("resume", after_resume)]:
        turns = [
            [measure(patois, folder, [*job, f"--seed={next(seeds)}"]) for folder, job in jobs.items()]
            for _ in range(repeats)
        ]
        row, ours, peer = f"first step after {event}, {lines:,} lines a language", *map(list, zip(*turns, strict=True))
        report(row, "s", ours, peer, f"the same with {SMALL_LINES:,}", "within 2 s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--patois", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="keeps the generated text; needs 700 bytes a line")
    parser.add_argument("--lines", type=int, default=20_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=["prepare", "start"])
    parser.add_argument("--text", type=Path, help="an uncompressed file for prepare, used whole")
    arguments = parser.parse_args()
    if min(arguments.lines, arguments.repeats) < 1:
        parser.error("--lines and --repeats must be at least 1")
    rows = [arguments.only] if arguments.only else ["prepare", "start"]
    patois, work = arguments.patois.absolute(), arguments.work.absolute()
    work.mkdir(parents=True, exist_ok=True)
    texts = (
        generated(work, arguments.lines, 2 if "start" in rows else 1) if "start" in rows or not arguments.text else []
    )
    with tempfile.TemporaryDirectory(dir=work) as folder:
        scratch = Path(folder)
        os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
        if "prepare" in rows:
            prepare_rows(patois, arguments.text or texts[0], scratch, arguments.repeats)
        if "start" in rows:
            start_rows(patois, texts, arguments.lines, scratch, arguments.repeats)


if __name__ == "__main__":
    main()
