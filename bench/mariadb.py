#!/usr/bin/env python3
"""MariaDB's CPU time per transaction under unbury, as a ratio to native.

    mariadb.py UNBURY

Two servers with default options run the same number of sysbench read-write transactions at the
same time on one core, where they meet the same noise. unbury's own time is included.
"""
import getpass
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS, TRANSACTIONS = 5, 3000


def cpu_nanoseconds(pid: int) -> int:
    """The CPU time of a process and its descendants. The clock's id is what clock_getcpuclockid makes."""
    tasks = list(Path(f"/proc/{pid}/task").iterdir())
    children = [int(child) for task in tasks for child in (task / "children").read_text().split()]
    return time.clock_gettime_ns((~pid << 3) | 2) + sum(map(cpu_nanoseconds, children))


def sysbench(folder: str, *arguments: str) -> list[str]:
    return ["sysbench", "oltp_read_write", f"--mysql-socket={folder}/socket", "--mysql-user=root", "--tables=4",
            "--table-size=10000", "--rand-type=uniform", "--verbosity=1", *arguments]


def ask(folder: str, statement: str) -> bool:
    client = ["mariadb", "--no-defaults", f"--socket={folder}/socket", "--user=root", "-e", statement]
    return subprocess.run(client, capture_output=True, check=False).returncode == 0


def start(folder: str, prefix: list[str]) -> subprocess.Popen[bytes]:
    options = ["--no-defaults", f"--user={getpass.getuser()}", f"--datadir={folder}/data"]
    subprocess.run(["mariadb-install-db", *options, "--auth-root-authentication-method=normal"], check=True, capture_output=True)
    command = ["/usr/sbin/mariadbd", *options, "--skip-networking", f"--socket={folder}/socket", f"--log-error={folder}/log"]
    server = subprocess.Popen(["taskset", "-c", str(min(os.sched_getaffinity(0))), *prefix, *command], stderr=subprocess.DEVNULL)
    while not ask(folder, "CREATE DATABASE sbtest"):
        if server.poll() is not None:
            sys.exit("the server did not start")
        time.sleep(0.2)
    subprocess.run(sysbench(folder, "prepare"), check=True, stdout=subprocess.DEVNULL)
    return server


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as native, tempfile.TemporaryDirectory() as watched:
        servers = {native: start(native, []), watched: start(watched, [sys.argv[1], "run", "-o", f"{watched}/recording", "--"])}
        ratios = []
        try:
            for _ in range(ROUNDS):
                before = [cpu_nanoseconds(server.pid) for server in servers.values()]
                loads = [subprocess.Popen(sysbench(folder, "--threads=2", "--time=0", f"--events={TRANSACTIONS}", "run"))
                         for folder in servers]
                if sum(abs(load.wait()) for load in loads):
                    sys.exit("sysbench failed")
                used = [cpu_nanoseconds(server.pid) - earlier for server, earlier in zip(servers.values(), before)]
                ratios.append(used[1] / used[0])
        finally:
            for folder, server in servers.items():
                ask(folder, "SHUTDOWN")
                server.wait()
    print(f"median {statistics.median(ratios):.3f} of", *(f"{ratio:.3f}" for ratio in ratios))


if __name__ == "__main__":
    main()
