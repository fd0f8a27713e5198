"""The start of each script that writes a batch job's input."""
import os
import random
import sys


def begin() -> float:
    """Enters the run's folder, seeds `random` and returns CASE_SCALE."""
    random.seed(1)
    os.chdir(sys.argv[1])
    return float(os.environ["CASE_SCALE"])
