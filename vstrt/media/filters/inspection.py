"""Looks at frames from across a file, for its fields."""

import itertools
import logging
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from fractions import Fraction

from av import VideoFrame

from vstrt.media.clock import Timed
from vstrt.media.filters import fields
from vstrt.media.filters import graph as filters
from vstrt.media.filters.scan import BURST, Scan, scan_of

log = logging.getLogger("vstrt")

type Reader = Callable[[Fraction], Generator[Timed]]
"""Gives the frames from a key frame near a time on."""

INTERLACED = "%s is interlaced, and its combing will be kept; add --bob, or --deinterlace for half as many frames"
TELECINED = "%s is telecined film, and its combing will be kept; add --ivtc"
_PLACES_FOR_SCAN = range(4, 9)
_PIXELS_FOR_SCAN = 2**26
"""About so many are measured, and so many more may be decoded on the way."""
_PIPE_STRIDE = 256
_TALLEST_INTERLACED = 1200


def bursts(read: Reader, times: Sequence[Fraction], length: int, spare: float) -> Iterator[list[VideoFrame]]:
    """`length` frames from the key frame at each time.

    Times that share a key frame are reached by decoding on, which passes over `spare` frames in all at most.
    """
    frames: Generator[Timed] | None = None
    reached = Fraction(0)
    try:
        for time in times:
            fresh = read(time)
            burst = list(itertools.islice(fresh, 1))
            if frames is None or (burst and burst[0].time > reached):
                frames, fresh = fresh, frames or fresh
            else:
                burst = []
                for timed in frames:
                    if timed.time >= time or spare <= 0:
                        burst = [timed]
                        break
                    spare -= 1
            if fresh is not frames:
                fresh.close()
            burst += itertools.islice(frames, length - len(burst))
            if burst:
                reached = burst[-1].time
                yield [timed.frame for timed in burst]
    finally:
        if frames is not None:
            frames.close()


def _may_comb(frame: VideoFrame) -> bool:
    is_small = min(frame.width, frame.height) < fields.SMALLEST_SIDE
    return not is_small and (frame.height <= _TALLEST_INTERLACED or frame.interlaced_frame)


class Inspection:
    """Samples of a file's frames. `extent` gives the times of the first and the last. A pipe has no `read`."""

    def __init__(
        self, first: VideoFrame, period: Fraction, read: Reader | None, extent: Callable[[], tuple[Fraction, Fraction]]
    ) -> None:
        self._first, self._period, self._read, self._extent = first, period, read, extent
        self._like = filters.likeness(first)

    def samples(self, places: int, length: int, spare: float) -> Iterator[list[VideoFrame]]:
        if self._read is None:
            return
        start, end = self._extent()
        places = max(1, min(places, int((end - start) / (length * self._period))))
        times = [start + (end - start) * Fraction(place, places) for place in range(places)]
        for burst in bursts(self._read, times, length, spare):
            yield [frame for frame in burst if filters.likeness(frame) == self._like]

    def scan(self) -> Scan:
        flags, frames = [fields.flagged_order(self._first)], _PIXELS_FOR_SCAN // math.prod(self._like[:2])

        def noting_flags() -> Iterator[list[VideoFrame]]:
            places = min(max(frames // BURST, _PLACES_FOR_SCAN[0]), _PLACES_FOR_SCAN[-1])
            for burst in self.samples(places, BURST, frames):
                flags.extend(map(fields.flagged_order, burst))
                yield burst

        found = scan_of(noting_flags()) if _may_comb(self._first) else Scan()
        return found._replace(flag=next(filter(None, flags), None))


def minding_fields(frames: Iterator[Timed], name: str, period: Fraction, *, samples: bool) -> Iterator[Timed]:
    """Warn at the first frame that is flagged as interlaced. With `samples`, as for a pipe, look at the pictures."""
    passing: list[VideoFrame] = []
    for count, timed in enumerate(frames):
        yield timed
        place, number = divmod(count, _PIPE_STRIDE)
        if samples and number < 2 * BURST and place < _PLACES_FOR_SCAN.stop and _may_comb(timed.frame):
            passing = [
                *(each for each in passing if filters.likeness(each) == filters.likeness(timed.frame)),
                timed.frame,
            ]
        found = Scan()
        if len(passing) == 2 * BURST:
            found, passing = scan_of(itertools.batched(passing, BURST)), []
        if found.order or timed.frame.interlaced_frame:
            log.warning(TELECINED if found.is_film(period) else INTERLACED, name)
            yield from frames
