#!/usr/bin/env python3
"""How fast `unbury report` reads large files of other tools, and in how much memory.

    importing.py UNBURY [FOLDER]

Each format is written at one size and at ten times that, in FOLDER or a temporary one, which needs
1 GB. A figure is the best of three runs, with the file in the page cache.
"""
import os
import random
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

STACKS = 20_000
MEGABYTE = 1_000_000


def umdh_log() -> Iterator[str]:
    """Blocks of 20,000 stacks of 24 frames, in random order."""
    pick = random.Random(1).randrange
    yield "// Loaded modules:\r\n//  7FF600000000 1000000 C:\\server.exe\r\n"
    ids = [f"BackTrace{pick(1 << 32):X}" for _ in range(STACKS)]
    for name in ids:
        yield f"40 bytes + 30 at 206EDDA8BA0 by {name}\r\n"
        yield "".join(f"\t{0x7FF600000001 + pick(50_000) * 16:X}\r\n" for _ in range(24))
    blocks = "".join(f"{pick(4096):X} bytes + 30 at {pick(1 << 44):X} by {ids[pick(STACKS)]}\r\n" for _ in range(200_000))
    while True:
        yield blocks


def perfmon_log() -> Iterator[str]:
    """Private bytes of 500 processes, every second."""
    yield '"(PDH-CSV 4.0) (UTC)(0)"' + "".join(f',"\\\\H\\Process(p{n})\\Private Bytes"' for n in range(500)) + "\r\n"
    rows = ["".join(f',"{(100 + (row * n) % 7) << 20}"' for n in range(500)) for row in range(7)]
    for second in count():
        yield time.strftime('"%m/%d/%Y %H:%M:%S.000"', time.gmtime(1_700_000_000 + second)) + rows[second % 7] + "\r\n"


def xperf_dump() -> Iterator[str]:
    """Allocations with stacks of 8 frames, of which 9 in 10 are freed."""
    yield "BeginHeader\nStack, TimeStamp, ThreadID, No., Address, Image!Function\n"
    for kind in ("HeapAlloc", "HeapFree"):
        yield f"{kind}, TimeStamp, Process Name ( PID), ThreadID, HeapHandle, Address, Size\n"
    for n in count():
        rest = f"server.exe (4121), 8, 0x1000, {n * 64:#018x}, 0x40\n"
        stack = "".join(f"Stack, {n * 20}, 8, {k + 1}, {0x401000 + n % 1000 * k:#018x}, server.exe!f{k}\n" for k in range(8))
        yield f"HeapAlloc, {n * 20}, {rest}{stack}" + (f"HeapFree, {n * 20 + 9}, {rest}" if n % 10 else "")


def etl_trace() -> Iterator[bytes]:
    """The same allocations in uncompressed buffers."""
    def event(name: int, tick: int, payload: bytes) -> bytes:
        return struct.pack("<4B2H2IQ8x", 2, 0, 2, 0xC0, 32 + len(payload), name, 8, 4121, tick) + payload

    def buffer(body: bytes) -> bytes:
        return struct.pack("<I44xI20x", 72 + len(body), 72 + len(body)) + body

    def request(n: int) -> bytes:
        stack = struct.pack("<Q2I8Q", n * 20, 4121, 8, *(0x401000 + n % 1000 * k for k in range(8)))
        free = event(0x1024, n * 20 + 9, struct.pack("<3Q", 0x1000, n * 64, 3)) if n % 10 else b""
        return event(0x1021, n * 20, struct.pack("<4Q", 0x1000, 64, n * 64, 3)) + event(0x1820, n * 20, stack) + free

    yield buffer(event(0, 0, struct.pack("<44xI208x2QI4x", 8, 1_000_000, 0, 1)))
    for first in count(0, 256):
        yield buffer(b"".join(map(request, range(first, first + 256))))


def write(path: Path, parts: Iterator[str | bytes], size: int) -> None:
    with path.open("wb") as file:
        while file.tell() < size:
            part = next(parts)
            file.write(part if isinstance(part, bytes) else part.encode())


def measure(unbury: str, path: Path) -> tuple[float, float, float]:
    """Seconds, seconds of processor time, and peak resident MiB."""
    start, peak = time.monotonic(), 0
    process = subprocess.Popen([unbury, "report", path], stdout=subprocess.DEVNULL)
    pid = process.pid
    # The peak that wait4 gives would count this script's memory too.
    while not (ended := os.wait4(pid, os.WNOHANG))[0]:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM:"))])
        time.sleep(0.005)
    _, status, usage = ended
    if status:
        sys.exit(f"unbury could not read {path}")
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime, peak / 1024


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    formats: list[tuple[Callable[[], Iterator[str | bytes]], int]] = [
        (umdh_log, 100), (perfmon_log, 30), (xperf_dump, 30), (etl_trace, 30)]
    print("format", "MB", "seconds", "MB/s", "MB per processor second", "peak MiB", sep="\t")
    with tempfile.TemporaryDirectory(dir=sys.argv[2] if len(sys.argv) == 3 else None) as folder:
        path = Path(folder) / "input"
        for parts, smaller in formats:
            for megabytes in (smaller, 10 * smaller):
                write(path, parts(), megabytes * MEGABYTE)
                seconds, busy, peak = min(measure(sys.argv[1], path) for _ in range(3))
                size = path.stat().st_size / MEGABYTE
                figures = f"{size:.0f}", f"{seconds:.2f}", f"{size / seconds:.0f}", f"{size / busy:.0f}", f"{peak:.0f}"
                print(parts.__name__, *figures, sep="\t", flush=True)


if __name__ == "__main__":
    main()
