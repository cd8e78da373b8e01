"""Times and prefilters the frames that a program gives us, of which no header tells."""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from av import VideoFrame

from vstrt.media.clock import DEFAULT_RATE, Clock, Timed, exact, intended_rate
from vstrt.media.filters.graph import upright
from vstrt.media.filters.prefilter import Prefilter
from vstrt.media.pulldown import even_out
from vstrt.options.remaster import PrefilterOptions

_STEPS_MEASURED = 30  # In so many, 29.97 and 30 differ by a whole millisecond.
_USUAL_RATES = [Fraction(25), Fraction(50), *(Fraction(1000 * n, d) for n in (24, 30, 60) for d in (1000, 1001))]


class Given(NamedTuple):
    frames: Iterator[Timed]
    tick: Fraction
    """The unit of their times, or 0 if `period` is."""
    period: Fraction | None


def _likely_period(frames: list[VideoFrame], tick: Fraction) -> Fraction:
    length, steps = ((frames[-1].pts or 0) - (frames[0].pts or 0)) * tick, len(frames) - 1
    if length <= 0:
        return 1 / DEFAULT_RATE
    usual = min(_USUAL_RATES, key=lambda rate: (abs(round((steps / rate - length) / tick)), -rate.denominator))
    return 1 / (usual if abs(steps / usual - length) <= tick else intended_rate(steps / length))


def prefiltered(
    frames: Iterator[VideoFrame], options: PrefilterOptions, period: Fraction | None, matrix: str | None
) -> Given:
    """The frames, timed and filtered; there must be one. `period` is their nominal duration, if that is known."""
    retimes = options.ivtc or options.bob or options.vf is not None
    opening = list(itertools.islice(frames, 1 + _STEPS_MEASURED * (retimes and not period)))
    first = opening[0]
    tick = Fraction(0) if first.pts is None else exact(first.time_base)
    if retimes and not period:
        period = _likely_period(opening, tick)
    clock = Clock(tick, period, (first.pts or 0) * tick)
    prefilter = Prefilter(options, first, period or 1 / DEFAULT_RATE, clock.anchor, turns=upright(first), matrix=matrix)
    made = prefilter(even_out(clock.stamp(itertools.chain(opening, frames)), may_begin_early=False))
    return Given(made, Fraction(0), prefilter.period) if retimes else Given(made, tick, period)
