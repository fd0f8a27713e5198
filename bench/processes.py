#!/usr/bin/env python3
"""What following costs: `make` with thousands of short processes, alone and under unbury.

    processes.py UNBURY [TARGETS]

Each target starts a shell, one of the system's programs, and one of the project's own, which is scanned.
"""
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def measure(command: list[str], folder: str) -> tuple[float, float]:
    """Wall and CPU seconds of a command and all that it waits for."""
    start = time.monotonic()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed with wait status {status}")
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    unbury, targets = os.path.abspath(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1000
    with tempfile.TemporaryDirectory() as folder:
        tool = '#include <stdio.h>\nint main() { puts("made"); }'
        subprocess.run(["gcc", "-xc", "-", "-o", "tool"], input=tool, text=True, cwd=folder, check=True)
        names = " ".join(f"t{number}" for number in range(targets))
        Path(folder, "Makefile").write_text(f"all: {names}\n{names}: ; ./tool | cat\n")
        print("command", "wall s", "CPU s", "CPU ms per process", sep="\t")
        for label, prefix in {"native": [], "unbury": [unbury, "run", "--"]}.items():
            wall, cpu = measure([*prefix, "make", "-j2"], folder)
            print(label, f"{wall:.2f}", f"{cpu:.2f}", f"{cpu * 1000 / (3 * targets):.2f}", sep="\t", flush=True)


if __name__ == "__main__":
    main()
