"""When a worker counts as hung, and what is done about a fault. Pure: no clock, process or file."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from vstrt.worker.protocol import MAX_EXTRA_PADDING

LEAST_DEADLINE = 10.0
BUILD_DEADLINE = 1800.0
"""Seconds that a build may go without a word."""

MOST_JOBS = 50
"""For one worker, since a driver keeps a little of each."""

_MARGIN = 20
_HEALTHY_RUN = 100
"""After so many frames a fault is no longer one of a streak."""


def call_deadline(timeout: float | None, cost: float | None, failures: int, pixels: int, on_cpu: bool) -> float:
    """Seconds for the oldest call in flight. `cost` is that of the slowest recent call, if one was measured."""
    if timeout is not None:
        return timeout
    if cost is None:
        # Several times what the heaviest known models need on the slowest hardware.
        return 120 + pixels / 1e6 * (3600 if on_cpu else 60)
    # If a call has truly become that much slower, a longer deadline lets its replay through.
    return max(LEAST_DEADLINE, _MARGIN * cost) * 2.0 ** min(failures, 6)


def start_deadline(earlier_start: float | None) -> float:
    """Seconds that a starting worker may be silent, given how long the same start took before."""
    return BUILD_DEADLINE if earlier_start is None else min(BUILD_DEADLINE, 120 + _MARGIN * earlier_start)


def wants_spare(backend: str) -> bool:
    """Whether a second process should wait, with the runtime loaded, to replace a lost worker. A CPU does not hang."""
    return backend != "cpu"


class Fault(Enum):
    HANG = auto()
    """A call passed its deadline."""
    STOPPED = auto()
    """The same, but something had suspended the process, so the shape is not to blame."""
    CRASH = auto()
    """The process died, or its device failed."""
    START = auto()
    """Any of these before the worker was ready."""


class Action(Enum):
    RESTART = "restarting it"
    KEEP_WARM = "restarting it with keep-warm on"
    PAD = "restarting it at a neighbouring shape"
    GIVE_UP = "giving up"


@dataclass(frozen=True, kw_only=True)
class FaultHistory:
    """What one device's workers have been through, and the remedies in force."""

    keep_warm: bool = False
    extra_padding: int = 0
    can_pad: bool = True
    timeouts: int = 0
    hangs: int = 0
    """Those timeouts for which the present shape may be to blame."""
    failures: int = 0
    """Of the oldest frame in flight."""
    streak: int = 0
    """Faults with no healthy run between them."""


def recover(
    history: FaultHistory, fault: Fault, *, frames_done: int, needed: bool, retries: int, has_peers: bool
) -> tuple[Action, FaultHistory]:
    """The answer to a fault.

    `frames_done` counts what the failed worker had finished, `needed` says whether anyone was waiting
    for it, and `has_peers` whether another device could take over.
    """
    timed_out = fault in (Fault.HANG, Fault.STOPPED)
    history = replace(
        history,
        timeouts=history.timeouts + timed_out,
        hangs=history.hangs + (fault is Fault.HANG),
        failures=(0 if frames_done else history.failures) + needed,
        streak=(0 if frames_done >= _HEALTHY_RUN else history.streak) + 1,
    )
    if history.failures > retries or (has_peers and history.streak > retries + 1):
        return Action.GIVE_UP, history
    if timed_out and history.timeouts > 1 and not history.keep_warm:
        return Action.KEEP_WARM, replace(history, keep_warm=True)
    if fault is Fault.HANG and history.hangs > 1 and history.can_pad and history.extra_padding < MAX_EXTRA_PADDING:
        return Action.PAD, replace(history, extra_padding=history.extra_padding + 1, hangs=0)
    return Action.RESTART, history


def pause_before_restart(fault: Fault, history: FaultHistory) -> float:
    """Seconds. A driver that is resetting refuses new processes for a while, which must not use up the retries."""
    return 0.25 * 4.0 ** min(max(history.failures - 1, 0), 2) if fault is Fault.START else 0.0
