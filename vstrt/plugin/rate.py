"""The rate and length of an interpolated clip, and the time properties of its frames."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Any

import vapoursynth as vs

from vstrt.errors import UsageError, VstrtError
from vstrt.log import log
from vstrt.options import RifeOptions
from vstrt.plugin.clips import NearbyFrames
from vstrt.plugin.terms import Answer
from vstrt.timeline.steps import Moment, Timing

_LONGEST_CLIP = 2**31 - 1
_LONGEST_READ = 2**21
"""A longer clip with no rate is a player's endless one, and cannot be read ahead."""
_LONGEST_SPAN = 64
"""An output frame that spans more source frames than this goes by the nearest ones."""


class Rate:
    """A `Timing` for a whole clip, whose frames are asked for in any order.

    A factor divides each source frame's own duration, so a variable rate stays variable. A target rate is a factor too,
    unless the clip has no rate: then output frames lie evenly in time, and `firsts` says where.
    """

    def __init__(self, clip: vs.VideoNode, options: RifeOptions) -> None:
        self._nominal = 1 / clip.fps if clip.fps_num else None
        self._times: list[Fraction] = []
        self.firsts: list[int] = []
        if options.fps is None:
            self._timing = Timing(factor=options.factor)
        elif clip.fps_num or clip.num_frames > _LONGEST_READ:
            self._timing = Timing(factor=options.fps * (self._nominal or next(_durations(clip[0]))))
        else:
            log.info("the clip has no rate, so the durations of its %d frame(s) are read first", clip.num_frames)
            self._timing = Timing(fps=options.fps)
            self._times = list(accumulate([*_durations(clip), Fraction(1)], initial=Fraction(0)))
            self.firsts = [self._timing.first(self._source(number)) for number in range(clip.num_frames)]
        self.factor = self._timing.factor
        self.fps = self._timing.fps or clip.fps * self.factor
        self.length = self._timing.first(self._source(clip.num_frames))
        if self.length > _LONGEST_CLIP:
            raise UsageError(
                f"the result would have {self.length} frames, past VapourSynth's limit of {_LONGEST_CLIP}; "
                "use a lower factor or a shorter clip"
            )
        if max(*self.factor.as_integer_ratio(), *self.fps.as_integer_ratio()) >= 2**48:
            raise UsageError("the terms of the factor or the rate are too large; give a simpler fraction")
        starts = sorted({*map(self.own, self.firsts)})
        self.span = min(max((b - a for a, b in pairwise(starts)), default=math.ceil(1 / self.factor)), _LONGEST_SPAN)
        """How many source frames lie between two output frames at most."""

    def _source(self, number: int) -> Moment:
        """A factor needs no times."""
        start, end = self._times[number : number + 2] or (Fraction(0), Fraction(1))
        return Moment(number, start, end - start)

    def own(self, number: int) -> int:
        """The source frame in which an output frame starts."""
        if self.firsts:
            return bisect_right(self.firsts, number) - 1
        return number * self.factor.denominator // self.factor.numerator

    def position(self, number: int) -> Fraction:
        return self._timing.position(number, self._source(self.own(number)))

    def properties(self, number: int, window: NearbyFrames) -> Answer:
        own = self.own(number)
        if self.firsts:
            duration, later = 1 / self.fps, number / self.fps - self._times[own]
        elif first := self._duration(own, window):
            start, end = number / self.factor, (number + 1) / self.factor
            duration, later = self._between(start, end, first, window), (start - own) * first
        else:
            return {}
        return {"_DurationNum": duration.numerator, "_DurationDen": duration.denominator, "later": float(later)}

    def _between(self, start: Fraction, end: Fraction, first: Fraction, window: NearbyFrames) -> Fraction:
        """The time from one position to another: its share of each source frame that it overlaps."""
        numbers = range(math.floor(start), math.ceil(end))
        known = [self._duration(number, window) or first for number in numbers[: self.span + 1] if number in window]
        if len(numbers) > self.span + 1:
            total = sum(known, Fraction(0)) / len(known) * (end - start)
        else:
            known += known[-1:] * (len(numbers) - len(known))
            shares = (min(end, Fraction(number + 1)) - max(start, Fraction(number)) for number in numbers)
            total = sum((share * length for share, length in zip(shares, known, strict=True)), Fraction(0))
        return total.limit_denominator(2**40)

    def _duration(self, number: int, window: NearbyFrames) -> Fraction | None:
        return window.duration(number) or self._nominal


def _durations(clip: vs.VideoNode) -> Iterator[Fraction]:
    try:
        for number, frame in enumerate(clip.frames(close=True)):
            props: Any = frame.props
            given = props.get("_DurationNum", 0), props.get("_DurationDen", 0)
            if min(given) <= 0:
                raise UsageError(
                    f"a target rate needs the clip's rate or its frames' durations, but frame {number} has neither; "
                    "give factor_num instead, or set a rate with core.std.AssumeFPS"
                )
            yield Fraction(*given)
    except vs.Error as error:
        raise VstrtError(f"the clip's durations cannot be read: {error}") from None
