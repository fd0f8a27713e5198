"""Steady GETs of 200 pages, on a connection that is renewed every five rounds.

    get_pages.py FOLDER PORT REQUESTS_A_ROUND
"""
import http.client
import random
import sys

from pace import rounds

random.seed(1)
connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[2]), timeout=120)
for number in rounds():
    if number % 5 == 0:
        connection.close()
    for _ in range(int(sys.argv[3])):
        connection.request("GET", f"/item/{random.randrange(200)}.html", headers={"Accept-Encoding": "gzip"})
        reply = connection.getresponse()
        assert reply.status == 200 and reply.read(), reply.status
connection.close()
