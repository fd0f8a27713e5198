"""A JSON service that now and then rejects an oversized integer."""
import collections
import io
import random

import ujson
from pace import rounds

random.seed(1)
recent = collections.deque(maxlen=1500)  # full after a sixth of the run


def message() -> dict[str, object]:
    return {"id": random.getrandbits(40), "body": "x" * random.randrange(600, 6000),
            "points": list(range(random.randrange(20, 200)))}


def receive_oversized_number() -> None:
    try:
        ujson.loads('{"id": ' + "7" * 5000 + "}")
    except ValueError:
        pass


for _ in rounds():
    for _ in range(30):
        text = ujson.dumps(message())
        recent.append(text.encode())
        ujson.dump(ujson.loads(text), io.StringIO())
    for _ in range(3):
        receive_oversized_number()
