"""Writes a key for each rising number through redis-py's cluster client, and prints those that were taken."""
import itertools
import sys
import time

import redis

cluster = redis.RedisCluster(host="127.0.0.1", port=int(sys.argv[1]))
for number in itertools.count():
    try:
        cluster.set(f"python:{number}", 1)
        print(f"python:{number}", flush=True)
    except (redis.RedisError, redis.exceptions.RedisClusterException):
        pass
    time.sleep(0.002)
