#!/usr/bin/env python3
"""Strikes a cluster on this machine with each fault, and prints what that cost its job."""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import local_cluster
from harness import Failed, output_of
from local_cluster import OWN_NETWORK, WORKERS, Cluster, Service, Setup, gaps, same_batches, steps_again, wait_for
from real_rows import Step
from run import hardware, positive

# Two pools of back-translations, of which the first is a warm-up.
STEPS_BEFORE, STEPS_AFTER = 34, 4
UNSHARE = ["unshare", "--user", "--map-root-user", "--net"]
INSIDE = "PATOIS_FAULTS_IN_NAMESPACE"


def worker_with(cluster: Cluster, rank_0: bool) -> Service:
    return next(worker for worker in cluster.workers if worker.has_rank_0() == rank_0)


def next_step(cluster: Cluster, since: float) -> float:
    """A step that was past its sum may still end just after the fault, and is not the next one."""
    at = next(at for at, row in enumerate(cluster.seen) if row["time"] > since)
    first, second = cluster.seen[at : at + 2]
    old_gang = (first["workers"], second["workers"]) == (WORKERS, 1) or first["time"] - since < 0.05
    return (second if old_gang else first)["time"] - since


def kill_trainer(cluster: Cluster, rank_0: bool) -> float:
    trainer, generations, struck = worker_with(cluster, rank_0).trainer(), len(cluster.origins()), time.time()
    os.kill(trainer, signal.SIGKILL)
    wait_for("a new generation", lambda: len(cluster.origins()) > generations)
    cluster.await_steps(STEPS_AFTER, WORKERS)
    return next_step(cluster, struck)


def without_one(cluster: Cluster, strike: Callable[[], object]) -> float:
    struck = time.time()
    strike()
    cluster.await_steps(STEPS_AFTER, WORKERS - 1)
    return next_step(cluster, struck)


def kill_worker(cluster: Cluster, rank_0: bool) -> float:
    return without_one(cluster, worker_with(cluster, rank_0).kill)


def freeze(cluster: Cluster) -> float:
    return without_one(cluster, partial(os.kill, worker_with(cluster, True).trainer(), signal.SIGSTOP))


def cut(cluster: Cluster) -> float:
    def rules(verb: str) -> None:
        for source, target in ((1, 2), (2, 1)):
            output_of("ip", "rule", verb, "from", f"10.0.{source}.2", "to", f"10.0.{target}.2", "blackhole")

    try:
        return without_one(cluster, partial(rules, "add"))
    finally:
        rules("del")
        # The kernel would take its time over this.
        for node in (1, 2):
            output_of("ip", "link", "del", f"node{node}")


def join(cluster: Cluster) -> float:
    cluster.add_worker()
    cluster.await_steps(STEPS_AFTER, WORKERS)
    at = next(at for at, row in enumerate(cluster.seen) if row["workers"] == WORKERS)
    return gaps(cluster.seen[at - 1 : at + 1])[0]


def api_back(cluster: Cluster) -> float:
    since = time.time()
    wait_for("the API", cluster.status)
    seconds = time.time() - since
    wait_for("the gang's adoption", lambda: "adopted generation" in cluster.log())
    cluster.await_steps(STEPS_AFTER, WORKERS)
    return seconds


def kill_leader(cluster: Cluster) -> float:
    cluster.coordinators[0].kill()
    return api_back(cluster)


def stop_etcd(cluster: Cluster, seconds: int) -> float:
    for member in cluster.etcd:
        member.kill()
    time.sleep(seconds)
    for member in cluster.etcd:
        member.start()
    return api_back(cluster)


def terminate(cluster: Cluster) -> float:
    struck = time.time()
    for worker in cluster.workers:
        worker.process.terminate()
    wait_for("the workers to exit", lambda: all(worker.process.poll() is not None for worker in cluster.workers))
    seconds, last = time.time() - struck, cluster.rows()[-1]["step"]
    if not any(cluster.folder.glob(f"root/stages/*/checkpoints/{last}-g*")):
        raise Failed(f"the workers left without a checkpoint of step {last}")
    return seconds


@dataclass(frozen=True)
class Fault:
    title: str
    # What `strike` times.
    figure: str
    reach: str
    strike: Callable[[Cluster], float]
    workers: int = WORKERS


def faults(outage: int) -> dict[str, Fault]:
    step = "to the next step"
    return {
        "trainer": Fault("kill -9 of a trainer", step, "3 s", partial(kill_trainer, rank_0=False)),
        "trainer-0": Fault("kill -9 of rank 0", step, "3 s", partial(kill_trainer, rank_0=True)),
        "worker": Fault("kill -9 of a worker", step, "3 s", partial(kill_worker, rank_0=False)),
        "worker-0": Fault("kill -9 of rank 0's worker", step, "3 s", partial(kill_worker, rank_0=True)),
        "join": Fault("a worker joins", "between the steps around it", "3 s", join, WORKERS - 1),
        "frozen": Fault("SIGSTOP of rank 0", step, "30 s", freeze),
        "link": Fault("the workers' link is cut", step, "30 s", cut),
        "leader": Fault("kill -9 of the leader", "until the API is back", "10 s", kill_leader),
        "etcd": Fault(f"etcd down for {outage} s", "from its start to the API", "", partial(stop_etcd, seconds=outage)),
        "sigterm": Fault("SIGTERM to every worker", "to save and exit", "25 s", terminate),
    }


@dataclass(frozen=True)
class Trial:
    seconds: float
    before: list[float]
    after: list[float]
    again: int
    origins: list[str]
    rows: list[Step]


def trial(setup: Setup, fault: Fault) -> Trial:
    with local_cluster.running(setup, fault.workers, own_networks=fault.strike is cut) as cluster:
        cluster.await_steps(STEPS_BEFORE, fault.workers)
        made, generations = len(cluster.seen), len(cluster.origins())
        seconds = fault.strike(cluster)
        before, after = gaps(cluster.seen[made - STEPS_BEFORE // 2 : made]), gaps(cluster.seen[made - 1 :])
        return Trial(seconds, before, after, steps_again(cluster.seen), cluster.origins()[generations:], cluster.rows())


def cells(fault: Fault, trials: list[Trial], same: bool) -> list[str]:
    def spread(values: list[float]) -> str:
        return f"{statistics.median(values):.2f} ({max(values):.2f})" if values else ""

    return [
        fault.title,
        f"{spread([trial.seconds for trial in trials])} {fault.figure}",
        fault.reach,
        spread([gap for trial in trials for gap in trial.before]),
        spread([gap for trial in trials for gap in trial.after]),
        str(max(trial.again for trial in trials)),
        ", ".join(sorted({origin for trial in trials for origin in trial.origins})) or "no new generation",
        "same" if same else "DIFFERENT",
    ]


def enter_private_network() -> str:
    """Starts this program again in a network of its own, or says why it cannot."""
    if INSIDE in os.environ:
        output_of("ip", "link", "set", "lo", "up")
        return ""
    tried = subprocess.run([*UNSHARE, str(OWN_NETWORK), "1", "true"], capture_output=True, text=True)
    if tried.returncode == 0:
        os.execvpe(UNSHARE[0], [*UNSHARE, sys.executable, *sys.argv], os.environ | {INSIDE: "1"})
    return f"not run: this machine forbids network namespaces ({tried.stderr.strip()})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    local_cluster.add_common_arguments(parser)
    add = parser.add_argument
    add("--only", type=lambda text: text.split(","), metavar="FAULTS", help=f"some of {','.join(faults(0))}")
    add("--repeats", type=positive, default=3, help="of each fault, on a new cluster [default: 3]")
    add("--outage", type=positive, default=60, metavar="SECONDS", help="of etcd [default: 60]")
    args = parser.parse_args()
    known = faults(args.outage)
    if unknown := set(args.only or []) - known.keys():
        parser.error(f"there is no fault {', '.join(sorted(unknown))}; the faults are {', '.join(known)}")
    names, status = args.only or list(known), 0
    notes = {"link": enter_private_network()} if "link" in names else {}

    trials: dict[str, list[Trial]] = {name: [] for name in names}
    with local_cluster.set_up(args) as setup:
        for name in [name for name in names for _ in range(args.repeats)]:
            try:
                if not notes.get(name):
                    trials[name].append(trial(setup, known[name]))
                    print(f"{name}: {trials[name][-1].seconds:.2f} s {known[name].figure}", file=sys.stderr)
            except Failed as error:
                print(f"{name}: {error}", file=sys.stderr)
                notes[name], status = f"FAILED: {str(error).splitlines()[0]}", 1
        longest = max((len(trial.rows) for done in trials.values() for trial in done), default=1)
        calm = local_cluster.undisturbed(setup, longest)

    print(f"{hardware('native', None)}. Shape {args.shape}, {WORKERS} workers, {args.repeats} of each fault.")
    print("Seconds are the median (and the worst).\n")
    print("| Fault | Seconds | Reach | A step before | A step from then on | Steps again | State from | Batches |")
    print("| --- " * 8 + "|")
    for name, done in trials.items():
        same = all(same_batches(trial.rows, calm) for trial in done)
        status |= not same
        row = [known[name].title, notes[name], *[""] * 6] if notes.get(name) else cells(known[name], done, same)
        print(f"| {' | '.join(row)} |")
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failed as failure:
        sys.exit(f"error: {failure}")
