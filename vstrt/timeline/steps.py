"""When each output frame is shown, and at which position of the source. It touches no file."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from vstrt.frames.format import Plane

_SHORTEST_PAUSE = Fraction(1, 2)


class SourceFrame(NamedTuple):
    """A source frame. Alpha, if there is any, is one more plane after those of the format."""

    number: int
    time: Fraction
    duration: Fraction
    planes: list[Plane]
    field: int | None = None
    """As in `Colour`."""


class Moment(NamedTuple):
    """A frame's place, on the source's clock."""

    number: int
    time: Fraction
    duration: Fraction


@dataclass(frozen=True, kw_only=True)
class Timing:
    """A factor divides each source frame's own duration. With `fps`, outputs lie evenly from `origin` on."""

    factor: Fraction = Fraction(1)
    fps: Fraction | None = None
    origin: Fraction = Fraction(0)
    period: Fraction | None = None
    """The source's nominal frame duration."""

    def first(self, source: Moment | SourceFrame) -> int:
        """The first output frame that starts with a source frame, or later."""
        return math.ceil(source.number * self.factor if self.fps is None else (source.time - self.origin) * self.fps)

    def position(self, number: int, source: Moment | SourceFrame) -> Fraction:
        """Where an output frame lies that starts while `source` is shown."""
        if self.fps is None:
            return number / self.factor
        # A frame that stays very long, as in a screen recording, stands still and then moves on at the usual speed.
        paused = self.period is not None and source.duration > max(_SHORTEST_PAUSE, 4 * self.period)
        moving = self.period if paused and self.period else source.duration
        remaining = source.time + source.duration - self.origin - number / self.fps
        return source.number + max(Fraction(0), 1 - remaining / moving)

    def outputs(self, source: SourceFrame) -> Iterator[tuple[int, Fraction, Fraction]]:
        """Number, time and position of each output frame that starts while `source` is shown."""
        following = Moment(source.number + 1, source.time + source.duration, source.duration)
        for number in range(self.first(source), self.first(following)):
            position = self.position(number, source)
            if self.fps is None:
                yield number, source.time + (position - source.number) * source.duration, position
            else:
                yield number, self.origin + number / self.fps, position


class Passing:
    """The few frames of a stream around the one in hand. They are numbered one after another.

    The planes `wrap` follow as one more frame, which can be looked at but is never in hand.
    """

    def __init__(self, frames: Iterable[SourceFrame], before: int, wrap: list[Plane] | None = None) -> None:
        self._source = iter(frames) if wrap is None else self._wrapped(frames, wrap)
        self._wrap: int | None = None
        self._before = before
        self._kept = {first.number: first for first in itertools.islice(self._source, 1)}
        self._first = self._last = min(self._kept, default=0)

    def _wrapped(self, frames: Iterable[SourceFrame], wrap: list[Plane]) -> Iterator[SourceFrame]:
        last = None
        for last in frames:
            yield last
        if last is not None:
            self._wrap = last.number + 1
            yield SourceFrame(self._wrap, last.time + last.duration, last.duration, wrap)

    def wraps_after(self, number: int) -> bool:
        return number + 1 in self and number + 1 == self._wrap

    def __contains__(self, number: int) -> bool:
        if number > self._last:
            for frame in itertools.islice(self._source, number - self._last):
                self._kept[frame.number], self._last = frame, frame.number
        return number in self._kept

    def __getitem__(self, number: int) -> SourceFrame:
        return self._kept[number]

    def __iter__(self) -> Iterator[SourceFrame]:
        for number in itertools.takewhile(self.__contains__, itertools.count(self._first)):
            if number == self._wrap:
                return
            self._kept.pop(number - self._before - 1, None)
            yield self._kept[number]


def steps[T](
    frames: Iterable[SourceFrame],
    timing: Timing,
    decide: Callable[[Fraction, bool], T],
    start: Fraction | None = None,
    end: Fraction | None = None,
) -> Iterator[tuple[Moment, T]]:
    """The output frames from `start` up to `end`, each with what `decide` made of its position.

    It is also told whether the frame is the first that starts in its source frame. They are the same however the
    clip is split.
    """
    held: tuple[Moment, T] | None = None
    for frame in frames:
        length = 1 / timing.fps if timing.fps else frame.duration / timing.factor
        for index, (number, time, position) in enumerate(timing.outputs(frame)):
            if start is not None and time < start:
                continue
            if held is not None:
                yield Moment(held[0].number, held[0].time, time - held[0].time), held[1]
            if end is not None and time >= end:
                return
            held = Moment(number, time, length), decide(position, not index)
    if held is not None:
        yield held
