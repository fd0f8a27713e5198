#!/usr/bin/env python3
"""The cost of scans: beside valgrind's, at ten times the size, and a live scan's pause beside a bare fork.

    scan.py UNBURY [BLOCKS]

A scan at exit is timed from the program's last line to the end of the whole command, less the
same for a run that does not scan. BLOCKS defaults to 10 million.
"""
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def after_exit(command: list[str]) -> tuple[float, float]:
    """Seconds from the program's last line to the command's end, and the largest process's MiB."""
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    assert process.stdout
    finished = float(process.stdout.readline())
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed with wait status {status}")
    return time.monotonic() - finished, usage.ru_maxrss / 1024


def pauses(prefix: list[str], program: list[str], scan: list[str]) -> list[list[float]]:
    """For five rounds, the longest hold-up while `scan` ran on the program, and a fork's time."""
    process = subprocess.Popen([*prefix, *program], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                               stderr=subprocess.DEVNULL, text=True, bufsize=1)
    assert process.stdin and process.stdout
    process.stdout.readline()
    rounds = []
    for _ in range(5):
        if scan:
            pid = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()[0]
            subprocess.run([*scan, pid], check=True, stdout=subprocess.DEVNULL)
        process.stdin.write("\n")
        rounds.append([float(word) for word in process.stdout.readline().split()])
    process.communicate()
    return rounds


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    unbury, blocks = sys.argv[1], int(sys.argv[2]) if len(sys.argv) == 3 else 10_000_000
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/big_heap"
        subprocess.run(["gcc", "-O2", "-g", Path(__file__).with_name("big_heap.c"), "-o", program], check=True)
        run = [unbury, "run", "--no-scan", "-o", f"{folder}/recording", "--"]

        def scan_cost(scanning: list[str], plain: list[str], count: int) -> tuple[float, float]:
            seconds, mebibytes = after_exit([*scanning, program, str(count), "exit"])
            return seconds - after_exit([*plain, program, str(count), "exit"])[0], mebibytes

        ours, larger = scan_cost(run, [], blocks), scan_cost(run, [], 10 * blocks)
        theirs = scan_cost(["valgrind"], ["valgrind", "--leak-check=no"], blocks)
        print(f"{blocks} blocks: {ours[0]:.2f} s, {ours[0] / theirs[0]:.2f} of valgrind's {theirs[0]:.2f} s")
        print(f"ten times as many: {larger[0] / ours[0]:.1f} times the time, {larger[1] / ours[1]:.1f} times the memory")

        serve = [program, str(blocks), "serve"]
        watched = pauses(run, serve, [unbury, "report"])
        pause, fork = (statistics.median(column) for column in zip(*watched))
        native = statistics.median(fork for _, fork in pauses([], serve, []))
        print(f"live scan: a pause of {pause * 1000:.1f} ms, {pause / fork:.2f} of that process's fork"
              f" and {pause / native:.2f} of its fork without unbury")


if __name__ == "__main__":
    main()
