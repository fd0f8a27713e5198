#!/usr/bin/env python3
"""Whether a whole run, its scan included, stays linear in the number of live blocks.

    scale.py UNBURY [BLOCKS...]

BLOCKS default to 10, 30 and 100 million; the last needs 9 GB. Time is that of the program and unbury
together. Memory is the sum of their peaks, less the program's alone.
"""
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    processor: float
    after_exit: float
    """Seconds by the clock from the program's last line."""
    peak_bytes: int


def peaks(pid: int) -> dict[int, int]:
    """The most resident bytes so far of a process and of its children."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return {}
    own = dict(zip([pid], (int(line.split()[1]) << 10 for line in lines if line.startswith("VmHWM:"))))
    return own | {other: peak for child in children for other, peak in peaks(int(child)).items()}


def measure(command: list[str]) -> Cost:
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    assert process.stdout
    seen: dict[int, int] = {}
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        seen |= peaks(process.pid)
        time.sleep(0.01)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed with wait status {status}")
    after_exit = time.monotonic() - float(process.stdout.readline())
    return Cost(usage.ru_utime + usage.ru_stime, after_exit, max(sum(seen.values()), usage.ru_maxrss << 10))


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    unbury, counts = sys.argv[1], [int(word) for word in sys.argv[2:]] or [10_000_000, 30_000_000, 100_000_000]
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/big_heap"
        subprocess.run(["gcc", "-O2", "-g", Path(__file__).with_name("big_heap.c"), "-o", program], check=True)
        print("     blocks  processor s  times native  ns a block  s after exit  extra bytes a block")
        for count in counts:
            command = [program, str(count), "exit"]
            # --fail-on-leak fails a run that was not scanned.
            run = [unbury, "run", "--no-scan", "--fail-on-leak", "-o", f"{folder}/recording", "--"]
            native, watched = measure(command), measure([*run, *command])
            print(f"{count:11} {watched.processor:12.2f} {watched.processor / native.processor:13.2f}"
                  f" {watched.processor / count * 1e9:11.0f} {watched.after_exit:13.2f}"
                  f" {(watched.peak_bytes - native.peak_bytes) / count:20.1f}", flush=True)


if __name__ == "__main__":
    main()
