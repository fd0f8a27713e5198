"""A message router that decodes envelopes and keeps the latest bodies for replay."""
import collections
import random

import msgspec
from pace import rounds


class Envelope(msgspec.Struct):
    topic: str
    body: msgspec.Raw


random.seed(1)
decoder = msgspec.json.Decoder(Envelope)
replay = collections.deque(maxlen=500)


def publish(number: int) -> bytes:
    samples = [random.randrange(10**6) for _ in range(random.randrange(20, 200))]
    return msgspec.json.encode({"topic": f"room/{number % 9}", "body": {"samples": samples}})


def keep_for_replay(envelope: Envelope) -> None:
    replay.append(envelope.body.copy())


def deliver(envelope: Envelope) -> bytes:
    return msgspec.msgpack.encode(msgspec.json.decode(envelope.body))


for number in rounds():
    for _ in range(12):
        envelope = decoder.decode(publish(number))
        keep_for_replay(envelope)
        deliver(envelope)
