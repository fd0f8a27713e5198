"""Address queries: half for 200 popular names, and half for names that are ever new."""
import random
import socket
import struct
import sys

from pace import rounds

RECURSION_DESIRED = 0x100
random.seed(1)
resolver = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
resolver.settimeout(120)
resolver.connect(("127.0.0.1", int(sys.argv[2])))
for _ in rounds():
    for query in range(40):
        labels = [f"host{random.randrange(200 if query % 2 else 10**9)}", "shop", "example", ""]
        name = b"".join(bytes([len(label)]) + label.encode() for label in labels)
        resolver.send(struct.pack(">6H", query, RECURSION_DESIRED, 1, 0, 0, 0) + name + struct.pack(">2H", 1, 1))
        answers = struct.unpack_from(">6H", resolver.recv(512))[3]
        assert answers == 1
