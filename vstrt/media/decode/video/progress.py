"""Tells of a long look through a source, before the work."""

import time
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction

from vstrt.log import log
from vstrt.media.clock import Timed
from vstrt.media.decode.damage import clock_time

_SECONDS_A_LINE = 5


def looking[T](items: Iterable[T], sought: str, time_of: Callable[[T], Fraction | None]) -> Iterator[T]:
    """The items, with a line in the log every few seconds."""
    told, first = time.monotonic(), None
    for item in items:
        first = time_of(item) if first is None else first
        if time.monotonic() > told + _SECONDS_A_LINE and first is not None and (now := time_of(item)) is not None:
            told = time.monotonic()
            log.info("looking for %s: %s of the source read", sought, clock_time(max(Fraction(0), now - first)))
        yield item


def looking_at_frames(frames: Iterable[Timed], sought: str) -> Iterator[Timed]:
    return looking(frames, sought, lambda timed: timed.time)
