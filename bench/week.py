#!/usr/bin/env python3
"""The size of a week's recording, and the time of its report beside a seventh as many ticks.

    week.py UNBURY WEEK

WEEK is the built example `crates/recording/examples/week.rs`. Each of 10,000 stacks allocates in
every tick of ten minutes, and the recording is taken when it is largest. Times are the best of three.
"""
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STACKS, TICKS = 10_000, 7 * 24 * 6
MOST_MEGABYTES, MOST_SECONDS = 50, 2


def report(unbury: str, recording: Path) -> tuple[float, float]:
    """Seconds by the clock and of the processor."""
    start = time.monotonic()
    process = subprocess.Popen([unbury, "report", "--fail-on-leak", recording], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != 23:
        sys.exit(f"the report on {recording} did not find the leak")
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    unbury, week = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        costs = []
        for name, ticks in ("a seventh of the ticks", TICKS // 7), ("a week", TICKS):
            recording = Path(folder, "recording")
            with recording.open("wb") as out:
                subprocess.run([week, str(STACKS), "100", str(ticks)], stdout=out, check=True)
            seconds, processor = min(report(unbury, recording) for _ in range(3))
            megabytes = recording.stat().st_size / 1e6
            costs.append((megabytes, processor))
            print(f"{name}: {megabytes:.1f} MB, reported in {seconds:.2f} s ({processor:.2f} s of the processor)")
        print(f"seven times the ticks: {costs[1][0] / costs[0][0]:.1f} times the size, {costs[1][1] / costs[0][1]:.1f}"
              f" times the time; the targets are {MOST_MEGABYTES} MB and {MOST_SECONDS} s")


if __name__ == "__main__":
    main()
