#!/usr/bin/env python3
"""CPU cost of unbury.exe under Wine, and of capturing stacks as UMDH's database does, as ratios to native.

    wine.py [--rounds N] [--percent P] UNBURY.EXE

As in overhead.py, all start together on one core, and the cost is user plus system time of every
process of the command. Wine's server serves all three at once, and unbury is charged for all of it.
"""
import argparse
import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
WORKLOADS = {"churn": ("churn.c", 2_000_000), "maps": ("maps.cpp", 1200)}
# The database is so slow that it does this fraction of the work, and its time is scaled up.
DATABASE_SHARE = 20
SET_CHILD_SUBREAPER = 36


def build(folder: str, source: str, output: str, with_database: bool) -> None:
    compiler = "x86_64-w64-mingw32-" + ("g++" if source.endswith(".cpp") else "gcc")
    extra = ["-Wl,--wrap=malloc", "-xc", str(HERE / "stack_database.c")] if with_database else []
    flags = ["-O2", "-g", "-fomit-frame-pointer", "-static", "-o", output]
    subprocess.run([compiler, *flags, str(HERE / "workloads" / source), *extra], cwd=folder, check=True)


def start(folder: str, words: list[str], core: int) -> int:
    """Wine orphans the processes that a program starts, so a process in between adopts and awaits them."""
    pid = os.fork()
    if pid:
        return pid
    os.sched_setaffinity(0, {core})
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    quiet = subprocess.DEVNULL
    status = subprocess.run(["wine", *words], cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet, check=False).returncode
    try:
        while True:
            os.wait()
    except ChildProcessError:
        os._exit(status)


def server_seconds() -> float:
    """CPU time of the Wine servers on this machine."""
    total = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            name, _, rest = stat.read_text().partition("(")[2].rpartition(")")
        except OSError:
            continue
        if name.startswith("wineserver"):
            total += sum(map(int, rest.split()[11:13]))
    return total / os.sysconf("SC_CLK_TCK")


def race(folder: str, commands: dict[str, list[str]], core: int) -> dict[str, float]:
    before = server_seconds()
    running = {label: start(folder, words, core) for label, words in commands.items()}
    seconds = {}
    for label, pid in running.items():
        _, status, usage = os.wait4(pid, 0)
        if status:
            sys.exit(f"{label} failed with wait status {status}")
        seconds[label] = usage.ru_utime + usage.ru_stime
    seconds["database"] *= DATABASE_SHARE
    seconds["unbury"] += server_seconds() - before
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--percent", type=int, default=100)
    parser.add_argument("unbury", type=Path)
    args = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    # A command prompt that waits for input keeps Wine's own processes from starting in a measured run.
    prompt = subprocess.Popen(["wine", "cmd"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with prompt, tempfile.TemporaryDirectory() as folder:
        subprocess.run(["wine", "cmd", "/c", "exit"], check=True)
        print("workload", "native s", "unbury", "database", sep="\t")
        for name, (source, work) in WORKLOADS.items():
            build(folder, source, "plain.exe", with_database=False)
            build(folder, source, "database.exe", with_database=True)
            amount = str(work * args.percent // 100)
            commands = {
                "native": ["plain.exe", amount],
                "unbury": [str(args.unbury.resolve()), "run", "--fail-on-leak", "-o", "recording", "plain.exe", amount],
                "database": ["database.exe", str(int(amount) // DATABASE_SHARE)],
            }
            rounds = [race(folder, commands, cores[index % len(cores)]) for index in range(args.rounds)]
            ratios = (statistics.median(one[label] / one["native"] for one in rounds) for label in ("unbury", "database"))
            native = statistics.median(one["native"] for one in rounds)
            print(name, f"{native:.2f}", *(f"{ratio:.2f}" for ratio in ratios), sep="\t", flush=True)


if __name__ == "__main__":
    main()
