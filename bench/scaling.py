#!/usr/bin/env python3
"""How the cost changes with the number of threads and of allocations, and what it is with none.

    scaling.py UNBURY

Nothing is pinned. Each figure is the least CPU time of three runs, or of one for the longest.
"""
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import memory

MILLIONS = 100


def least(command: list[str], runs: int = 3) -> tuple[float, float]:
    """The least CPU time and the least time by the clock, in seconds."""
    times = []
    for _ in range(runs):
        began = time.monotonic()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0)
        if status:
            sys.exit(f"{command} failed with wait status {status}")
        times.append((usage.ru_utime + usage.ru_stime, time.monotonic() - began))
    return min(cpu for cpu, _ in times), min(clock for _, clock in times)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        program, recording = f"{folder}/threads", Path(folder, "recording")
        subprocess.run(["gcc", "-O2", "-pthread", Path(__file__).with_name("threads.c"), "-o", program], check=True)
        unbury = [sys.argv[1], "run", "-o", str(recording), "--"]
        costs = {count: least([*unbury, program, str(count), str(MILLIONS)])[0] for count in (1, 2, 64)}
        for count, cost in costs.items():
            print(f"{count} threads: {cost * 1000 / MILLIONS:.1f} ns an allocation, {cost / costs[1]:.2f} of one thread's", flush=True)
        for millions in (MILLIONS, 10 * MILLIONS):
            peak = memory.peak([*unbury, program, "1", str(millions)])
            print(f"{millions} million allocations: {peak:.1f} MiB, a recording of {recording.stat().st_size} bytes", flush=True)
        ours, theirs = least([*unbury, "/bin/true"])[1], least(["heaptrack", "-o", f"{folder}/h", "/bin/true"])[1]
        print(f"true: {ours * 1000:.1f} ms, {ours / theirs:.3f} of heaptrack's")


if __name__ == "__main__":
    main()
