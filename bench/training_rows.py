"""`patois bench` beside the yardstick, tuned_pytorch.py."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from harness import HERE, Failed, Row, Settings, in_turn, output_of, serving

# A whole pool of back-translations; and for mlm, whose updates are four times as large, as many tokens.
CPU_UPDATES = {"unmt": 16, "denoise": 16, "mlm": 4}
GPU_UPDATES = {"unmt": 192, "denoise": 192, "mlm": 96}
# Sizes that no kernel or setting was chosen for.
UNTUNED = [
    ("unmt", {"width": 168, "layers": 2, "heads": 3, "vocabulary": 5003, "tokens": 1300}),
    ("denoise", {"width": 400, "layers": 1, "heads": 5, "vocabulary": 11001, "tokens": 900}),
]
MLM_WINDOW, MLM_PREDICTED = 256, 0.15
# Noise drops a tenth of a source's words.
NOISED_LENGTH = 0.9


def bench(settings: Settings, *arguments: object) -> dict[str, Any]:
    return json.loads(output_of(settings.patois, "bench", *arguments))


def flops_per_token(report: dict[str, Any]) -> float:
    """Of the products that any implementation must do, forward and backward. Padding and recomputation count for
    nothing, and neither does attention within sentences, which is under 1%."""
    width, layers, output = report["width"], report["layers"], report["width"] * report["vocabulary"]
    if report["task"] == "mlm":
        forward = layers * (12 * width**2 + 2 * MLM_WINDOW * width) + MLM_PREDICTED * output
    else:
        # A source token takes the encoder's 12 and cross-attention's keys and values; a target token the other 14.
        forward = layers * 14 * width**2 * (NOISED_LENGTH + 1) + output
    return 3 * 2 * forward


def product_rate() -> float:
    return float(output_of(sys.executable, HERE / "product_rate.py"))


def compare(
    settings: Settings, device: str, task: str, shape: str, reach: str, sizes: dict[str, int] | None = None
) -> Iterator[Row]:
    updates = settings.updates or (CPU_UPDATES if device == "cpu" else GPU_UPDATES)[task]
    work = [task, "--shape", shape, "--device", device, "--updates", updates]
    work += [f"--{name}={size}" for name, size in (sizes or {}).items()]
    reports: dict[str, dict[str, Any]] = {}

    def rate(name: str, report: Callable[[], dict[str, Any]]) -> float:
        reports[name] = report()
        return reports[name]["tokens_per_second"]

    sides: dict[str, Callable[[], dict[str, Any]]] = {"ours": partial(bench, settings, *work)}
    if task == "unmt" and not sizes:
        sides["unpooled"] = partial(bench, settings, *work, "--pool", 1)
    yardsticks: dict[str, list[str]] = {"yardstick": []}
    if settings.compile and not sizes:
        yardsticks["yardstick --compile"] = ["--compile"]
    note = ""
    with ExitStack() as stack:
        for name, flags in yardsticks.items():
            server = stack.enter_context(serving(sys.executable, HERE / "tuned_pytorch.py", *work, *flags, "--paced"))
            try:
                server.read()
                sides[name] = partial(server.ask, {})
            except Failed as error:
                if not flags:
                    raise
                note = f"; {error}"
        contenders: dict[str, Callable[[], float]] = {name: partial(rate, name, side) for name, side in sides.items()}
        if device == "cuda" and task != "unmt" and not sizes:
            contenders["product rate"] = product_rate
        rates = in_turn(settings.repeats, contenders)

    peers = [name for name in yardsticks if name in rates]
    if device == "cuda":
        peers = [max(peers, key=lambda name: sum(rates[name]))]
    described = ", ".join(f"{name} {size}" for name, size in sizes.items()) if sizes else shape
    for ours in ("ours", "unpooled")[: 1 + ("unpooled" in rates)]:
        label = f"{task}, {described}" + (f", K = {reports[ours]['pool']}" if task == "unmt" else "")
        for peer in peers:
            precisions = f"Patois in {reports[ours]['precision']}, the peer in {reports[peer]['precision']}{note}"
            aim = reach if ours == "ours" and peer == peers[0] else ""
            details = {"reports": reports, "rates": rates}
            yield Row(label, "tokens/s", "higher", rates[ours], rates[peer], peer, aim, precisions, details)
    if "product rate" in rates:
        reached = [tokens * flops_per_token(reports["ours"]) / 1e12 for tokens in rates["ours"]]
        yield Row(f"{task}, {shape}", "TFLOP/s", "higher", reached, rates["product rate"], "bf16 products", "0.55×")


def untuned(settings: Settings) -> Iterator[Row]:
    for task, sizes in UNTUNED:
        yield from compare(settings, settings.device, task, "small", "", sizes)
