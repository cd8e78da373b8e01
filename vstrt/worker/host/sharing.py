"""One pool for all the sessions that are alive together with equal jobs."""

import os
import threading
from collections import Counter

from vstrt.stages.job import Job
from vstrt.worker.host import parking
from vstrt.worker.host.pool import Pool

_users: Counter[Pool] = Counter()
_lock = threading.RLock()
"""The garbage collector may have a session leave on any thread, so nothing waits for a thread under this lock."""


def join(job: Job) -> Pool:
    """A pool that is in use or parked, or else a new one. Parked pools then end, and leave it their workers."""
    with _lock:
        for pool in list(_users):
            if pool.job == job and not pool.error and pool in _users:
                _users[pool] += 1
                return pool
        parked = parking.adopt(job)
        pool = parked or Pool(job)
        _users[pool] = 1
    if not parked:
        try:
            parking.end_all(pool)
        finally:
            pool.start()
    return pool


def leave(pool: Pool, *, keep: bool = False) -> None:
    """The last session to leave ends the pool, or with `keep` parks it."""
    with _lock:
        _users[pool] -= 1
        if _users[pool] > 0:
            return
        del _users[pool]
    if keep and not pool.error:
        parking.park(pool)
    else:
        pool.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_users.clear)
