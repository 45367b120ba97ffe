"""Takes kazoo's lock on command: `try`, `lock` or `release`."""

import sys

from kazoo.client import KazooClient
from kazoo.recipe.lock import Lock


class CuratorLock(Lock):
    _NODE_NAME = "-lock-"
    _EXCLUDE_NAMES = ["-lock-"]


servers, path, flavour = sys.argv[1:]
zk = KazooClient(servers, timeout=30)
zk.start(timeout=60)
lock = {"stock": Lock, "curator": CuratorLock}[flavour](zk, path)
commands = {"try": lambda: lock.acquire(blocking=False), "lock": lock.acquire, "release": lock.release}
for line in sys.stdin:
    print(commands[line.strip()]())
zk.stop()
