"""Sensors publish retained readings. Short-lived devices connect under new names, and ask for lasting sessions."""
import random
import socket
import sys

from pace import CORRECT, rounds

CONNECT, PUBLISH_RETAINED_QOS1, SUBSCRIBE, DISCONNECT = 0x10, 0x33, 0x82, 0xE0
PACKET_ID = b"\0\1"


def string(text: str) -> bytes:
    return len(text).to_bytes(2, "big") + text.encode()


class Client:
    """MQTT 3.1.1, for packets under 16 KiB and short acknowledgements."""

    def __init__(self, name: str, clean_session: bool) -> None:
        self.connection = socket.create_connection(("127.0.0.1", int(sys.argv[2])), timeout=120)
        self.replies = self.connection.makefile("rb")
        assert self.ask(CONNECT, string("MQTT") + bytes([4, 2 * clean_session, 0, 0]) + string(name))[1] == 0

    def ask(self, kind: int, body: bytes) -> bytes:
        length = [len(body)] if len(body) < 128 else [len(body) % 128 + 128, len(body) // 128]
        self.connection.sendall(bytes([kind, *length]) + body)
        return self.replies.read(self.replies.read(2)[1])

    def leave(self) -> None:
        self.connection.sendall(bytes([DISCONNECT, 0]))
        self.replies.close()
        self.connection.close()


random.seed(1)
gateway = Client("gateway", clean_session=True)
for number in rounds():
    for _ in range(10):
        topic = string(f"sensors/{random.randrange(300)}/reading")
        gateway.ask(PUBLISH_RETAINED_QOS1, topic + PACKET_ID + b"7" * random.randrange(100, 900))
    for _ in range(2):
        name = f"device-{random.getrandbits(48):x}"
        device = Client(name, clean_session=CORRECT)  # the leak: the session waits for a name that never returns
        device.ask(SUBSCRIBE, PACKET_ID + string(f"commands/{name}") + b"\1")
        device.leave()
gateway.leave()
