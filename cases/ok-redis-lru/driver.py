"""Cache traffic on ever new keys."""
import random
import sys

from pace import rounds
from redis_client import Redis

random.seed(1)
redis = Redis(sys.argv[1] + "/socket")
for number in rounds():
    commands = []
    for _ in range(100):
        commands.append(["SET", f"page:{random.randrange(10**9)}", "x" * random.randrange(200, 1800)])
        commands.append(["GET", f"page:{random.randrange(10**9)}"])
    redis.pipeline(commands)
redis.shut_down()
