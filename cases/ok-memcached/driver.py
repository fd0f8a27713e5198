"""Cache traffic on ever new keys, on a connection that is renewed every twenty rounds."""
import itertools
import random
import socket
import sys

from pace import rounds

random.seed(1)
for _, numbers in itertools.groupby(rounds(), lambda number: number // 20):
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.connect(sys.argv[1] + "/socket")
        for number in numbers:
            for key in range(number * 40, number * 40 + 40):
                size = random.randrange(500, 4000)
                older = random.randrange(key + 1)
                connection.sendall(f"set page:{key} 0 0 {size}\r\n{'x' * size}\r\nget page:{older}\r\n".encode())
                assert replies.readline() == b"STORED\r\n"
                while (line := replies.readline()) != b"END\r\n":
                    assert line
