#!/usr/bin/env python3
"""Prints the TFLOP/s that the GPU sustains on large bf16 matrix products of random numbers."""

import time

import torch

SIZE, PRODUCTS = 8192, 1000


def main() -> None:
    a, b, out = (torch.randn(SIZE, SIZE, device="cuda", dtype=torch.bfloat16) for _ in range(3))
    # The first pass lets the clocks settle under load.
    for _ in ("warm-up", "timed"):
        started = time.perf_counter()
        for _ in range(PRODUCTS):
            torch.mm(a, b.T, out=out)
        torch.cuda.synchronize()
        seconds = time.perf_counter() - started
    print(2 * SIZE**3 * PRODUCTS / seconds / 1e12)


if __name__ == "__main__":
    main()
