"""Runs kazoo's calls and recipes, and prints what each gives. It then holds `/lock` until it reads a line."""

import queue
import sys

from kazoo.client import KazooClient
from kazoo.exceptions import KazooException
from kazoo.security import make_digest_acl


def connect():
    client = KazooClient(sys.argv[1], timeout=30)
    client.start(timeout=60)
    return client


def outcome(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except KazooException as error:
        return type(error).__name__


zk, other, events = connect(), connect(), queue.Queue()
results = [zk.create("/a/b/n-", b"one", makepath=True, sequence=True), outcome(zk.delete, "/a")]

zk.get_children("/a", watch=events.put)
other.create("/a/ephemeral", ephemeral=True)
results.append(events.get().type)
zk.exists("/a/ephemeral", watch=events.put)
other.stop()
results.append(events.get().type)

transaction = zk.transaction()
transaction.create("/t")
transaction.check("/a", 7)
results.append([type(result).__name__ for result in transaction.commit()])

zk.create("/secret", b"hidden", acl=[make_digest_acl("alice", "secret", all=True)])
results.append(outcome(zk.get, "/secret"))
zk.add_auth("digest", "alice:secret")
results.append(zk.get("/secret")[0])

counter, jobs = zk.Counter("/counter"), zk.LockingQueue("/queue")
counter += 5
jobs.put(b"job")
results += [counter.value, jobs.get(), jobs.consume(), zk.Semaphore("/leases", max_leases=2).acquire()]

with zk.Lock("/lock"):
    print(results)
    sys.stdin.readline()
zk.stop()
