"""Reads a small file of meter readings every third round, and keeps a rolling summary."""
import collections
import io

import numpy as np
import pandas as pd
from pace import rounds

rng = np.random.default_rng(1)
recent = collections.deque(maxlen=30)


def export_readings() -> str:
    return "meter,watts\n" + "".join(f"{n % 7},{watts:.2f}\n" for n, watts in enumerate(rng.random(200) * 900))


def load_readings(text: str) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(text))


def summarise(frame: pd.DataFrame) -> pd.Series:
    return frame.groupby("meter")["watts"].mean()


def peak_load() -> float:
    return pd.concat(recent).max()


for number in rounds():
    if number % 3 == 0:
        recent.append(summarise(load_readings(export_readings())))
    if number % 10 == 1:
        peak_load()
