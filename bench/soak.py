#!/usr/bin/env python3
"""MariaDB under sysbench, with a snapshot every second and a scan every minute.

    soak.py UNBURY [MINUTES]

It fails if a query fails, if a report has a false finding, or if the recorder's memory in the last third
is more than a fifth above that in the middle one. A finding is false if it is a loss of 64 KiB, or growth
of which the server's own count of its memory does not show half. Some of its pools really fill for many minutes.
"""
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import mariadb

TRANSACTIONS_PER_SECOND = 50
# By then each connection has its buffers.
WARM_SECONDS = 10


def private_mebibytes(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(("RssAnon:", "RssShmem:"))) / 1024


def alarms(report: Any, counted: int) -> list[str]:
    """The false findings, given the growth that the server has `counted`."""
    false = []
    for one in report["findings"]:
        size, text = one["bytes"] or 0, f"{one['blame']['function']}: {one['why']}"
        if one["kind"] == "growing" and 0 < size <= 2 * counted:
            print(f"{size} bytes of growth, where the server counts {counted}: {text}", flush=True)
        elif one["kind"] == "growing" or size >= 64 << 10:
            false.append(text)
    return false


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    unbury, seconds = sys.argv[1], int(60 * float(sys.argv[2] if len(sys.argv) == 3 else 30))
    with tempfile.TemporaryDirectory() as folder:
        final = Path(folder, "report.json")
        server = mariadb.start(folder, [unbury, "run", "-o", f"{folder}/recording", "--json", str(final), "--"])
        options = ["--threads=4", f"--time={WARM_SECONDS + seconds}", f"--rate={TRANSACTIONS_PER_SECOND}", "run"]
        load = subprocess.Popen(mariadb.sysbench(folder, *options))
        pid = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()[0]
        time.sleep(WARM_SECONDS)
        began, snapshots, scans, warm, counted = time.monotonic(), 0, 0, mariadb.memory_used(folder), 0
        memory: list[float] = []
        false: list[str] = []
        try:
            while load.poll() is None:
                subprocess.run([unbury, "snapshot", pid, "-o", f"{folder}/snapshot"], check=True, capture_output=True)
                snapshots += 1
                if time.monotonic() - began >= 60 * (scans + 1):
                    scan = subprocess.run([unbury, "report", pid, "--format=json"], check=True, capture_output=True)
                    scans, counted = scans + 1, max(counted, mariadb.memory_used(folder) - warm)
                    false += [f"minute {scans}: {alarm}" for alarm in alarms(json.loads(scan.stdout), counted)]
                memory.append(private_mebibytes(server.pid))
                time.sleep(1 - (time.monotonic() - began) % 1)
        finally:
            load.kill()
            mariadb.ask(folder, "SHUTDOWN")
            server.wait()
        false += alarms(json.loads(final.read_text()), counted)
    peaks = [max(memory[third * len(memory) // 3:(third + 1) * len(memory) // 3]) for third in range(3)]
    print(f"{snapshots} snapshots, {scans} scans, sysbench status {load.returncode}, {len(false)} false findings", *false, sep="\n")
    print("the recorder's peak in each third:", *(f"{peak:.0f}" for peak in peaks), "MiB")
    sys.exit(load.returncode != 0 or bool(false) or peaks[2] > 1.2 * peaks[1])


if __name__ == "__main__":
    main()
