#!/usr/bin/env python3
"""Peak memory of the workloads, alone and under unbury.

    memory.py UNBURY

The figure is the highest sum of proportional set sizes over the program and unbury together,
sampled every 5 ms until the report is done.
"""
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORKLOAD = str(Path(__file__).with_name("workloads") / "workload.sh")


def tree_mebibytes(pid: int) -> float:
    """The proportional set size of a process and its descendants."""
    try:
        own = sum(int(line.split()[1]) for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
                  if line.startswith("Pss:"))
        children = [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
                    for child in (task / "children").read_text().split()]
    except OSError:
        return 0
    return own / 1024 + sum(map(tree_mebibytes, children))


def peak(command: list[str]) -> float:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    highest = 0.0
    while process.poll() is None:
        highest = max(highest, tree_mebibytes(process.pid))
        time.sleep(0.005)
    if process.returncode:
        sys.exit(f"{command} failed with status {process.returncode}")
    return highest


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print("workload", "native MiB", "exact", "30% + 16 MiB", "sampled", sep="\t")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([WORKLOAD, "build", folder], check=True)
        for name in subprocess.check_output([WORKLOAD, "list"], text=True).split():
            run = [WORKLOAD, "run", folder, name]
            native = peak(run)
            exact, sampled = (peak([*run, sys.argv[1], "run", *flags, "-o", f"{folder}/recording", "--"]) - native
                              for flags in ([], ["--sample"]))
            print(name, *(f"{figure:.0f}" for figure in (native, exact, 0.3 * native + 16, sampled)), sep="\t", flush=True)


if __name__ == "__main__":
    main()
