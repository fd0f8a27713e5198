"""Starts and loads a MariaDB server with default options, for the benchmarks."""
import getpass
import subprocess
import sys
import time


def sysbench(folder: str, *arguments: str) -> list[str]:
    return ["sysbench", "oltp_read_write", f"--mysql-socket={folder}/socket", "--mysql-user=root", "--tables=4",
            "--table-size=10000", "--rand-type=uniform", "--verbosity=1", *arguments]


def ask(folder: str, statement: str) -> str | None:
    """The rows of the answer, or None if the statement failed."""
    client = ["mariadb", "--no-defaults", f"--socket={folder}/socket", "--user=root", "--skip-column-names", "-e", statement]
    answer = subprocess.run(client, capture_output=True, text=True, check=False)
    return None if answer.returncode else answer.stdout


def start(folder: str, prefix: list[str]) -> subprocess.Popen[bytes]:
    options = ["--no-defaults", f"--user={getpass.getuser()}", f"--datadir={folder}/data"]
    subprocess.run(["mariadb-install-db", *options, "--auth-root-authentication-method=normal"], check=True, capture_output=True)
    command = ["/usr/sbin/mariadbd", *options, "--skip-networking", f"--socket={folder}/socket", f"--log-error={folder}/log"]
    server = subprocess.Popen([*prefix, *command], stderr=subprocess.DEVNULL)
    while ask(folder, "CREATE DATABASE sbtest") is None:
        if server.poll() is not None:
            sys.exit("the server did not start")
        time.sleep(0.2)
    subprocess.run(sysbench(folder, "prepare"), check=True, stdout=subprocess.DEVNULL)
    return server
