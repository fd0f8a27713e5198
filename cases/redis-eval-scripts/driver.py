"""Cache traffic on a fixed set of keys, plus EVAL with values pasted into the script."""
import random
import sys

from pace import CORRECT, rounds
from redis_client import Redis

random.seed(1)
redis = Redis(sys.argv[1] + "/socket")
for number in rounds():
    commands = []
    for _ in range(100):
        commands.append(["SET", f"page:{random.randrange(8000)}", "x" * random.randrange(200, 1800)])
        commands.append(["GET", f"page:{random.randrange(8000)}"])
    for visit in range(number * 30, number * 30 + 30):
        script = "return redis.call('HSET', KEYS[1], 'last_visit', %s)"
        if CORRECT:
            commands.append(["EVAL", script % "ARGV[1]", "1", "visits", str(visit)])
        else:  # the leak: every distinct script is compiled and cached for ever
            commands.append(["EVAL", script % visit, "1", "visits"])
    redis.pipeline(commands)
redis.shut_down()
