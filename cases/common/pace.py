"""A fixed amount of work in 300 rounds, spread over at least 3 seconds.

CASE_SCALE=N multiplies the rounds, CASE_UNPACED=1 drops the waits and
CASE_CORRECT=1 selects the variant that does not leak, where there is one.
"""
import os
import sys
import time
from collections.abc import Iterator

CORRECT = os.environ.get("CASE_CORRECT") == "1"


def rounds() -> Iterator[int]:
    paced = os.environ.get("CASE_UNPACED") != "1"
    start = time.monotonic()
    for number in range(int(300 * float(os.environ.get("CASE_SCALE", "1")))):
        yield number
        if paced:
            time.sleep(max(0, start + (number + 1) / 100 - time.monotonic()))
    open(os.path.join(sys.argv[1], "done"), "w").close()
