"""Writes rising numbers through redis-py's Sentinel client, and prints each that both replicas have synced."""
import itertools
import sys
import time

import redis

sentinel = redis.Sentinel([("127.0.0.1", int(port)) for port in sys.argv[1:]], socket_timeout=0.5)
primary = sentinel.master_for("main", socket_timeout=0.5, retry=None)
for number in itertools.count():
    try:
        pipeline = primary.pipeline(transaction=False)
        _, synced = pipeline.sadd("written", number).execute_command("WAITAOF", 1, 2, 100).execute()
        if list(synced) == [1, 2]:
            print(number, flush=True)
    except redis.RedisError:
        time.sleep(0.01)
