#!/usr/bin/env python3
"""Runs each row of the speed table beside its peer, in turn, and prints medians and ratios."""

import argparse
import dataclasses
import json
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import real_rows
import score_rows
import translate_rows
from harness import CORES, HERE, Failed, NotRun, Row, Settings, TestSet, cpu_flags, lines_of
from training_rows import compare, untuned

Rows = Callable[[Settings], Iterator[Row]]
# For oneDNN and Patois, ATen, MKL and CTranslate2.
CAP_VARIABLES = ("ONEDNN_MAX_CPU_ISA", "ATEN_CPU_CAPABILITY", "MKL_ENABLE_INSTRUCTIONS", "CT2_FORCE_CPU_ISA")
CAPS = {"native": (), "no-bf16": ("AVX512_CORE_VNNI",), "avx2": ("AVX2", "avx2", "AVX2", "AVX2")}


def training(device: str, task: str, shape: str, reach: str) -> tuple[str, Rows]:
    return device, lambda settings: compare(settings, device, task, shape, reach)


def corpus(*flags: str) -> tuple[str, Rows]:
    def rows(settings: Settings) -> Iterator[Row]:
        command = [sys.executable, HERE / "corpus_rows.py", "--patois", settings.patois, *flags]
        command += ["--work", settings.work / "corpus", "--lines", settings.lines, "--repeats", settings.repeats]
        known = {field.name for field in dataclasses.fields(Row)}
        for row in map(json.loads, lines_of(*command)):
            yield Row(**{key: row[key] for key in known & row.keys()} | {"details": row})

    return "cpu", rows


# Each name's device, or "any", and its rows.
ROWS: dict[str, tuple[str, Rows]] = {
    "unmt": training("cpu", "unmt", "small", "2×"),
    "denoise": training("cpu", "denoise", "small", "1.6×"),
    "mlm": training("cpu", "mlm", "small", "1.4×"),
    "unmt-base": training("cuda", "unmt", "base", "3×"),
    "unmt-xlm": training("cuda", "unmt", "xlm", "3×"),
    "mlm-xlm": training("cuda", "mlm", "xlm", "1×"),
    "denoise-xlm": training("cuda", "denoise", "xlm", "1×"),
    "untuned": ("any", untuned),
    "translate": ("any", translate_rows.rows),
    "score": ("cpu", score_rows.rows),
    "workers": ("cpu", real_rows.workers),
    "real": ("any", real_rows.real),
    "checkpoint": ("any", real_rows.checkpoint),
    "corpus": corpus(),
}
# These run only when named, since together they share their work.
PARTS = {part: corpus("--only", part) for part in ("prepare", "start")}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, target = parser.add_argument, HERE.parent / "target"
    add("--patois", type=Path, default=target / "release" / "patois", help="the binary [default: this checkout's]")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="cuda leaves out the CPU's rows unless they are named")
    add("--only", type=lambda text: text.split(","), metavar="ROWS", help=f"some of {','.join(ROWS | PARTS)}")
    add("--repeats", type=positive, default=3, help="timed runs of each side [default: 3]")
    add("--updates", type=positive, help="in each timed run of training [default: by row and device]")
    add("--no-compile", action="store_true", help="leave out the yardstick's --compile, which takes minutes to start")
    add("--isa", choices=CAPS, default="native", help="caps the CPU's instruction set for both sides")
    add("--sentences", type=positive, default=4000, help="translated in batches, and a sixteenth of them one by one")
    add("--lines", type=positive, default=20_000_000, help="of the corpus rows")
    add("--work", type=Path, default=target, help="holds a temporary folder")
    add("--json", type=Path, default=target / "bench.json", help="gets every figure")
    add = parser.add_argument_group(
        "translate", "All or none; by default a model is trained on demo text."
    ).add_argument
    add("--model", type=Path, metavar="RUN")
    add("--from", dest="source_language", metavar="LANG")
    add("--to", dest="target_language", metavar="LANG")
    add("--source", type=Path, metavar="FILE", help="plain or gz")
    add("--reference", type=Path, metavar="FILE")
    args = parser.parse_args()

    given = [getattr(args, field.name) for field in dataclasses.fields(TestSet)]
    if any(given) and not all(given):
        parser.error("--model, --from, --to, --source and --reference go together")
    args.test_set = TestSet(*given) if all(given) else None
    if unknown := set(args.only or []) - (ROWS | PARTS).keys():
        parser.error(f"there is no row {', '.join(sorted(unknown))}; the rows are {', '.join(ROWS | PARTS)}")
    for path in filter(None, (args.patois, args.model, args.source, args.reference)):
        if not path.exists():
            parser.error(f"{path} does not exist")
    return args


def gpu_name() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    listed = subprocess.run(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], capture_output=True, text=True)
    return listed.stdout.partition("\n")[0] or None if listed.returncode == 0 else None


def hardware(isa: str, gpu: str | None) -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    flags = [flag for flag in ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_bf16") if flag in cpu_flags()]
    cap = "" if isa == "native" else f", capped at {isa}"
    return (
        f"{len(CORES)} cores of {name[1] if name else platform.machine()} ({' '.join(flags)}{cap}), {gpu or 'no GPU'}"
    )


def median(figures: list[float]) -> str:
    if not figures:
        return ""
    value = statistics.median(figures)
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table_line(row: Row) -> str:
    ratio = row.ratio()
    cells = [row.row, row.unit, median(row.ours), row.peer_name, median(row.peer), f"{ratio:.2f}×" if ratio else ""]
    return f"| {' | '.join([*cells, str(row.reach), row.note])} |"


def main() -> int:
    args, gpu = arguments(), gpu_name()
    os.environ.update(zip(CAP_VARIABLES, CAPS[args.isa], strict=False))
    names = args.only or [name for name, (device, _) in ROWS.items() if (device, args.device) != ("cpu", "cuda")]
    rows: list[Row] = []
    seconds: dict[str, float] = {}
    report = {"version": 1, "hardware": hardware(args.isa, gpu), "arguments": sys.argv[1:], "seconds": seconds}
    print(f"{report['hardware']}. Medians of {args.repeats}; a ratio above 1 has Patois ahead.\n")
    print("| Work | Unit | Patois | Beside | Peer | Ratio | Reach | Notes |\n" + "| --- " * 8 + "|", flush=True)

    def record(row: Row) -> None:
        rows.append(row)
        print(table_line(row), flush=True)

    status = 0
    for folder in (args.work, args.json.parent):
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=args.work) as work:
        own = {"patois": args.patois.absolute(), "work": Path(work).absolute(), "compile": not args.no_compile}
        given = vars(args) | own
        settings = Settings(**{field.name: given[field.name] for field in dataclasses.fields(Settings)})
        for name in names:
            (device, measure), started = (ROWS | PARTS)[name], time.monotonic()
            try:
                if (args.device if device == "any" else device) == "cuda" and not (gpu and args.device == "cuda"):
                    raise NotRun("it needs --device cuda" if gpu else "it needs a GPU")
                for row in measure(settings):
                    record(row)
            except NotRun as reason:
                record(Row(name, "", "", [], [], "", "", f"not run: {reason}"))
            except Failed as error:
                record(Row(name, "", "", [], [], "", "", f"FAILED: {error}"))
                status = 1
            seconds[name] = round(time.monotonic() - started, 1)
            figures = [dataclasses.asdict(row) | {"ratio": row.ratio()} for row in rows]
            args.json.write_text(json.dumps(report | {"rows": figures}, indent=1, ensure_ascii=False))
    print(f"\nEvery figure is in {args.json}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
