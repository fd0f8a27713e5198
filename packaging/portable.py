#!/usr/bin/env python3
"""Fails if a program, or an agent inside it, needs a newer glibc than unbury promises to run on."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

OLDEST = (2, 17)
# The start of a 64-bit executable or library.
HEADER = re.compile(rb"\x7fELF\x02\x01\x01[\x00\x03]\x00{8}[\x02\x03]\x00")


def too_new(image: bytes) -> list[str]:
    """The versions of glibc that the file at the start of `image` must not need, and their symbols."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(image)
        file.flush()
        listing = subprocess.run(["readelf", "--wide", "--dyn-syms", "-V", file.name], capture_output=True, check=True)
    needs = re.findall(r"(\w+@|Name: )(GLIBC_[\w.]+)", listing.stdout.decode())

    def is_old(version: str) -> bool:
        numbers = version.removeprefix("GLIBC_").split(".")
        return all(map(str.isdigit, numbers)) and tuple(map(int, numbers)) <= OLDEST

    return sorted({symbol.removeprefix("Name: ") + version for symbol, version in needs if not is_old(version)})


def main(name: str) -> None:
    data = Path(name).read_bytes()
    starts = [match.start() for match in HEADER.finditer(data)]
    if starts[:1] != [0]:
        sys.exit(f"error: {name} is not a 64-bit Linux program")
    if needs := [need for start in starts for need in too_new(data[start:])]:
        sys.exit(f"error: {name} needs {', '.join(needs)}; run .ci/toolchains, and build it again")
    print(f"ok: {name} and the {len(starts) - 1} libraries in it need no more than glibc {OLDEST[0]}.{OLDEST[1]}")


if __name__ == "__main__":
    main(sys.argv[1])
