"""Freed workers, kept for a moment. mpv makes its filters anew at every seek, and a start takes seconds."""

import atexit
import os
import threading

from vstrt.stages.job import Job
from vstrt.worker.host.pool import Pool

KEEP_SECONDS = 10.0

# Popping a key is atomic, so whoever pops a pool owns it. A lock could deadlock under the garbage collector.
_parked: dict[Pool, threading.Timer] = {}


def park(pool: Pool) -> None:
    timer = threading.Timer(KEEP_SECONDS, _end, [pool])
    timer.daemon = True
    _parked[pool] = timer
    try:
        timer.start()
    except RuntimeError:  # The interpreter is shutting down.
        _end(pool)


def adopt(job: Job) -> Pool | None:
    """A parked pool for an equal job."""
    for pool in list(_parked):
        if pool.job == job and not pool.error and _claim(pool):
            return pool
    return None


def end_all(heir: Pool | None = None) -> None:
    """Their memory on the GPU is freed. `heir` gets the processes of one that suits it."""
    for pool in list(_parked):
        if heir is None:
            _end(pool)
        elif _claim(pool):
            pool.hand_on(heir)


def _claim(pool: Pool) -> bool:
    timer = _parked.pop(pool, None)
    if timer:
        timer.cancel()
    return timer is not None


def _end(pool: Pool) -> None:
    if _claim(pool):
        pool.close()


atexit.register(end_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_parked.clear)
