"""As much of Redis's protocol as the loads need."""
import socket


class Redis:
    def __init__(self, path: str) -> None:
        self.connection = socket.socket(socket.AF_UNIX)
        self.connection.connect(path)
        self.replies = self.connection.makefile("rb")

    def pipeline(self, commands: list[list[str]]) -> None:
        self.connection.sendall("".join(
            f"*{len(words)}\r\n" + "".join(f"${len(word)}\r\n{word}\r\n" for word in words)
            for words in commands).encode())
        for _ in commands:
            line = self.replies.readline()
            assert line[:1] in (b"+", b":", b"$"), line
            if line[:1] == b"$" and int(line[1:]) >= 0:
                self.replies.read(int(line[1:]) + 2)

    def shut_down(self) -> None:
        self.connection.sendall(b"SHUTDOWN NOSAVE\r\n")
        self.replies.read()
