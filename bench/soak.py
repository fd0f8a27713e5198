#!/usr/bin/env python3
"""MariaDB under sysbench, with a snapshot and its verdict every second and a scan every minute.

    soak.py UNBURY [MINUTES]

It fails if a query fails, if any report has a finding, or if the recorder's memory in the last third is more
than a fifth above that in the middle one. Some of the server's pools fill for many minutes, and may be suspects.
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


def alarms(report: Any) -> list[str]:
    return [f"{one['blame']['function']}: {one['why']}" for one in report["findings"]]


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
        began, snapshots, scans = time.monotonic(), 0, 0
        memory: list[float] = []
        false: list[str] = []
        try:
            while load.poll() is None:
                subprocess.run([unbury, "snapshot", pid, "-o", f"{folder}/snapshot"], check=True, capture_output=True)
                snapshots += 1
                so_far = subprocess.run([unbury, "report", f"{folder}/snapshot", "--format=json"], check=True, capture_output=True)
                false += [f"snapshot {snapshots}: {alarm}" for alarm in alarms(json.loads(so_far.stdout))]
                if time.monotonic() - began >= 60 * (scans + 1):
                    scan = subprocess.run([unbury, "report", pid, "--format=json"], check=True, capture_output=True)
                    scans += 1
                    false += [f"minute {scans}: {alarm}" for alarm in alarms(json.loads(scan.stdout))]
                memory.append(private_mebibytes(server.pid))
                time.sleep(1 - (time.monotonic() - began) % 1)
        finally:
            load.kill()
            mariadb.ask(folder, "SHUTDOWN")
            server.wait()
        false += alarms(json.loads(final.read_text()))
    peaks = [max(memory[third * len(memory) // 3:(third + 1) * len(memory) // 3]) for third in range(3)]
    print(f"{snapshots} snapshots, {scans} scans, sysbench status {load.returncode}, {len(false)} false findings", *false, sep="\n")
    print("the recorder's peak in each third:", *(f"{peak:.0f}" for peak in peaks), "MiB")
    sys.exit(load.returncode != 0 or bool(false) or peaks[2] > 1.2 * peaks[1])


if __name__ == "__main__":
    main()
