#!/usr/bin/env python3
"""Keeps killing random processes of a cluster, and compares its job with an undisturbed run of the same steps."""

import argparse
import os
import random
import signal
import sys
import time

import local_cluster
from harness import Failed
from local_cluster import WORKERS, Cluster, same_batches, steps_again, wait_for
from run import hardware, positive

# As a supervisor would wait.
RESTART_SECONDS = 1
WARM_UP_STEPS = 17
LEAST_GOODPUT = 0.9


def strike(cluster: Cluster, generator: random.Random) -> str:
    """Each kind of process is as likely. A trainer is left to its worker to replace."""
    kinds = {"trainer": cluster.workers, "worker": cluster.workers, "coordinator": cluster.coordinators}
    kind, services = generator.choice([*kinds.items(), ("etcd", cluster.etcd)])
    victim = generator.choice(services)
    if kind == "trainer":
        os.kill(victim.trainer(), signal.SIGKILL)
        return f"the trainer of {victim.name}"
    victim.kill()
    time.sleep(RESTART_SECONDS)
    victim.start()
    return victim.name


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    local_cluster.add_common_arguments(parser)
    parser.add_argument("--seconds", type=positive, default=600, help="of faults [default: 600]")
    parser.add_argument("--every", type=positive, default=30, help="seconds between kills [default: 30]")
    parser.add_argument("--seed", type=int, default=1, help="chooses the victims [default: 1]")
    args = parser.parse_args()
    generator, moments = random.Random(args.seed), range(0, args.seconds, args.every)

    with local_cluster.set_up(args) as setup:
        with local_cluster.running(setup) as cluster:
            cluster.await_steps(WARM_UP_STEPS, WORKERS)
            first, generations = cluster.seen[-1], len(cluster.origins())
            for moment in moments:
                time.sleep(max(0, first["time"] + moment - time.time()))
                print(f"{moment:4} s, step {cluster.seen[-1]['step']}: {strike(cluster, generator)}", file=sys.stderr)
            time.sleep(max(0, first["time"] + args.seconds - time.time()))
            wait_for("a last step", lambda: cluster.seen[-1]["time"] > first["time"] + args.seconds)
            rows, again, origins = cluster.rows(), steps_again(cluster.seen), cluster.origins()[generations:]
        print(f"Now the same {len(rows)} steps, undisturbed.", file=sys.stderr)
        calm = local_cluster.undisturbed(setup, len(rows))

    seconds, calm_seconds = rows[-1]["time"] - first["time"], calm[-1]["time"] - calm[first["step"] - 1]["time"]
    goodput, same = calm_seconds / seconds, same_batches(rows, calm)
    print(f"{hardware('native', None)}. Shape {args.shape}, {WORKERS} workers, seed {args.seed}.\n")
    print("| Kills | Steps | Seconds | Undisturbed | Goodput | Steps again | New generations | From memory | Batches |")
    print("| --- " * 9 + "|")
    cells = [len(moments), len(rows) - first["step"], f"{seconds:.0f}", f"{calm_seconds:.0f}", f"{goodput:.1%}", again]
    cells += [len(origins), origins.count("memory"), "same" if same else "DIFFERENT"]
    print(f"| {' | '.join(map(str, cells))} |")
    return 0 if same and goodput >= LEAST_GOODPUT else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failed as failure:
        sys.exit(f"error: {failure}")
