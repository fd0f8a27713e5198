"""The origin behind the cache, and a client whose requests have a long tail."""
import http.client
import http.server
import random
import socketserver
import sys
import threading

from pace import rounds


class Origin(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        body = b"x" * (2000 + int(self.path[1:]) * 7919 % 12000)
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


origin = socketserver.ThreadingUnixStreamServer(sys.argv[1] + "/origin.sock", Origin)
origin.daemon_threads = True
threading.Thread(target=origin.serve_forever, daemon=True).start()

random.seed(1)
connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[2]), timeout=120)
for number in rounds():
    if number % 10 == 0:
        connection.close()
    for request in range(6):
        connection.request("GET", f"/{random.randrange(100 if request % 2 else 10**6)}")
        reply = connection.getresponse()
        assert reply.status == 200 and reply.read(), reply.status
connection.close()
