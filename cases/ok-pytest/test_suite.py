import json
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

CASES = range(int(100 * float(os.environ["CASE_SCALE"])))


@pytest.fixture
def db() -> Iterator[sqlite3.Connection]:
    connection = sqlite3.connect(":memory:")
    yield connection
    connection.close()


@pytest.mark.parametrize("n", CASES)
def test_round_trip(n: int, db: sqlite3.Connection, tmp_path: Path) -> None:
    (tmp_path / "a.json").write_text(json.dumps(list(range(n % 50))))
    db.execute("create table t(n)")
    db.executemany("insert into t values(?)", [(i,) for i in json.loads((tmp_path / "a.json").read_text())])
    time.sleep(0.01)
    assert db.execute("select count(*) from t").fetchone() == (n % 50,)
