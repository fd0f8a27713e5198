#!/usr/bin/env python3
"""CPU cost of heap tools on the workloads, as ratios to the native run.

    overhead.py [--rounds N] [--only NAME,...] LABEL='PREFIX COMMAND' ...
    overhead.py exact='unbury run -o {tmp}/r --' heaptrack='heaptrack -o {tmp}/h'

Identical runs on a shared machine differ by up to 1.8 times. So the native run and every tool
start together on one core, where they meet the same noise, and the median ratio is reported.
The cost is user plus system time of the whole command, its report included.
Pinning hides contention between threads: measure that separately.
"""
import argparse
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

WORKLOAD = str(Path(__file__).with_name("workloads") / "workload.sh")


def race(folder: str, workload: str, tools: dict[str, str], core: int) -> dict[str, float]:
    """CPU seconds of each tool on one workload, all run at once on one core."""
    running = {}
    for label, prefix in tools.items():
        words = shlex.split(prefix.replace("{tmp}", folder))
        command = ["taskset", "-c", str(core), WORKLOAD, "run", folder, workload, *words]
        running[label] = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    ended = {label: os.wait4(process.pid, 0) for label, process in running.items()}
    for label, (_, status, _) in ended.items():
        if status:
            sys.exit(f"{label} failed on {workload} with wait status {status}")
    return {label: usage.ru_utime + usage.ru_stime for label, (_, _, usage) in ended.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only")
    parser.add_argument("tools", nargs="+")
    args = parser.parse_args()
    tools = dict(tool.split("=", 1) for tool in args.tools)
    names = args.only.split(",") if args.only else subprocess.check_output([WORKLOAD, "list"], text=True).split()
    cores = sorted(os.sched_getaffinity(0))
    columns: dict[str, list[float]] = {label: [] for label in tools}
    print("workload", *tools, sep="\t")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([WORKLOAD, "build", folder], check=True)
        for name in names:
            rounds = [race(folder, name, {"native": "env", **tools}, cores[i % len(cores)]) for i in range(args.rounds)]
            for label, column in columns.items():
                column.append(statistics.median(times[label] / times["native"] for times in rounds))
            print(name, *(f"{column[-1]:.2f}" for column in columns.values()), sep="\t", flush=True)
    print("geomean", *(f"{statistics.geometric_mean(column):.2f}" for column in columns.values()), sep="\t")


if __name__ == "__main__":
    main()
