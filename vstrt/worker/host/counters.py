"""Counts of what supervision has done."""

import threading
from dataclasses import dataclass


@dataclass(frozen=True)
class Counters:
    """What supervision has done so far."""

    restarts: int = 0
    """Workers that were replaced, after a timeout, a crash or a device error."""
    timeouts: int = 0
    """Deadlines that passed."""
    dummy_enqueues: int = 0
    """Runs of the models that keep-warm made."""


class SharedCounters:
    """Counts that any thread may add to. They are also added to those of the process."""

    def __init__(self) -> None:
        self.counts = Counters()

    def add(self, restarts: int = 0, timeouts: int = 0, dummy_enqueues: int = 0) -> None:
        with _lock:
            for tally in (self, _process):
                old = tally.counts
                tally.counts = Counters(
                    old.restarts + restarts, old.timeouts + timeouts, old.dummy_enqueues + dummy_enqueues
                )


_lock = threading.Lock()
_process = SharedCounters()


def counters() -> Counters:
    """The restarts, timeouts and dummy enqueues of every filter in this process, since it began."""
    return _process.counts
