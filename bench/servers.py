#!/usr/bin/env python3
"""A server's CPU time per request under unbury, as a ratio to native.

    servers.py UNBURY [redis|mariadb]

A native, an exact and a sampled server serve the same number of requests at the same time on one
core, where they meet the same noise. unbury's own time is included. Redis gets redis-benchmark's SET,
GET, LPUSH and LPOP on random keys, and MariaDB sysbench's read-write transactions.
"""
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import mariadb

ROUNDS = 5
MODES = {"exact": [], "sampled": ["--sample"]}

Server = tuple[subprocess.Popen[bytes], list[str]]


def cpu_nanoseconds(pid: int) -> int:
    """The CPU time of a process and its descendants. The clock's id is what clock_getcpuclockid makes."""
    tasks = list(Path(f"/proc/{pid}/task").iterdir())
    children = [int(child) for task in tasks for child in (task / "children").read_text().split()]
    return time.clock_gettime_ns((~pid << 3) | 2) + sum(map(cpu_nanoseconds, children))


@contextlib.contextmanager
def with_mariadb(folder: str, prefix: list[str]) -> Iterator[Server]:
    server = mariadb.start(folder, prefix)
    try:
        yield server, mariadb.sysbench(folder, "--threads=2", "--time=0", "--events=2000", "run")
    finally:
        mariadb.ask(folder, "SHUTDOWN")
        server.wait()


@contextlib.contextmanager
def with_redis(folder: str, prefix: list[str]) -> Iterator[Server]:
    socket = f"{folder}/socket"
    command = [*prefix, "redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir", folder]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while server.poll() is None and not Path(socket).exists():
            time.sleep(0.1)
        yield server, ["redis-benchmark", "-s", socket, "-q", "-n", "50000", "-r", "100000", "-t", "set,get,lpush,lpop"]
    finally:
        server.terminate()
        server.wait()


def measure(unbury: str, name: str) -> None:
    with contextlib.ExitStack() as stack:
        servers = []
        for flags in [None, *MODES.values()]:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            watcher = [] if flags is None else [unbury, "run", *flags, "-o", f"{folder}/recording", "--"]
            prefix = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *watcher]
            servers.append(stack.enter_context((with_redis if name == "redis" else with_mariadb)(folder, prefix)))
        rounds = []
        for _ in range(ROUNDS):
            before = [cpu_nanoseconds(server.pid) for server, _ in servers]
            loads = [subprocess.Popen(load, stdout=subprocess.DEVNULL) for _, load in servers]
            if sum(abs(load.wait()) for load in loads):
                sys.exit(f"the load on {name} failed")
            rounds.append([cpu_nanoseconds(server.pid) - earlier for (server, _), earlier in zip(servers, before)])
    for index, mode in enumerate(MODES, 1):
        ratios = [used[index] / used[0] for used in rounds]
        print(name, mode, f"median {statistics.median(ratios):.3f} of", *(f"{ratio:.3f}" for ratio in ratios), flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["redis"], ["mariadb"]):
        sys.exit(__doc__)
    for chosen in sys.argv[2:] or ["redis", "mariadb"]:
        measure(sys.argv[1], chosen)
