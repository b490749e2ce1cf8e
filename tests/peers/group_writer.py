"""Adds rising numbers to the set `redis-py` through a group, and prints those that were taken."""
import itertools
import sys
import time

import redis

members = [("127.0.0.1", int(port)) for port in sys.argv[1:]]
options = {"password": "word", "socket_timeout": 1, "retry": None}
leader = redis.Sentinel(members, sentinel_kwargs=options, **options).master_for("main")
for number in itertools.count():
    try:
        leader.sadd("redis-py", number)
        print(number, flush=True)
    except redis.RedisError:
        pass
    time.sleep(0.01)
