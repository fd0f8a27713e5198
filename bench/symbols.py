#!/usr/bin/env python3
"""The time to name every frame of a recording: on one core, on all, and from the cache.

    symbols.py UNBURY RECORDING [OPTION...]

The options go to `unbury report`, as in `--symbols FOLDER`. Record without them, so that the recording
holds no lines yet. Each figure is the best of three, by the clock, and all reports must be the same.
"""
import os
import shutil
import subprocess
import sys
import tempfile
import time


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    command = [sys.argv[1], "report", "--all", "--format", "folded", *sys.argv[2:]]
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    with tempfile.TemporaryDirectory() as folder:
        cache = f"{folder}/names"
        cases = {"one core, no cache": (one_core, "off"), "all cores, no cache": ([], "off"),
                 "empty cache": ([], cache), "filled cache": ([], cache)}
        times: dict[str, list[float]] = {name: [] for name in cases}
        reports = set()
        for _ in range(3):
            shutil.rmtree(cache, ignore_errors=True)
            for name, (prefix, setting) in cases.items():
                start = time.monotonic()
                reports.add(subprocess.check_output([*prefix, *command], env={**os.environ, "UNBURY_SYMBOL_CACHE": setting}))
                times[name].append(time.monotonic() - start)
        if len(reports) != 1:
            sys.exit("the reports differ")
        for name, seconds in times.items():
            print(f"{name:20} {min(seconds):7.3f} s  {min(seconds) / min(times['one core, no cache']):.3f}")


if __name__ == "__main__":
    main()
