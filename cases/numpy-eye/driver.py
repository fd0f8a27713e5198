"""Ridge regression on small batches, with a bounded cache of feature matrices."""
import functools

import numpy as np
from pace import rounds

rng = np.random.default_rng(1)


@functools.lru_cache(maxsize=500)
def features(key: int) -> np.ndarray:
    return np.sin(np.arange(4000.0) * (key + 1)).reshape(400, 10)


for _ in rounds():
    for key in rng.integers(0, 700, 10):
        x = features(int(key))
        y = rng.random(400)
        gram = np.einsum("ij,ik->jk", x, x) + 0.1 * np.eye(10)
        np.linalg.solve(gram, np.sort(y) @ x)
