"""Looks at frames from across a file: for its bars and its field order, and to advise on flags."""

import itertools
import logging
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

from av import VideoFrame

from vstrt.media.clock import Timed
from vstrt.media.filters import fields
from vstrt.media.filters import graph as filters
from vstrt.media.filters.bars import find_picture
from vstrt.media.filters.survey import BURST, Survey, survey
from vstrt.media.filters.telecine import is_pal
from vstrt.options.remaster import PrefilterOptions, Rectangle

log = logging.getLogger("vstrt")

type Reader = Callable[[Fraction], Generator[Timed]]
"""Gives the frames from a key frame near a time on."""

_INTERLACED = "%s is interlaced, and its combing will be kept; add --bob, or --deinterlace for half as many frames"
_TELECINED = "%s is telecined film, and its combing will be kept; add --ivtc"
_PLACES_FOR_SCAN = range(4, 9)
_PIXELS_FOR_SCAN = 2**26
"""About so many are measured, and so many more may be decoded on the way."""
_PIPE_STRIDE = 256
_PLACES_FOR_BARS = 60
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


class Inspection:
    """What it finds depends on the file alone, so that every part of a job finds the same.

    `extent` gives the times of the first and the last frame. A pipe has no `read`.
    """

    def __init__(
        self,
        name: str,
        first: VideoFrame,
        period: Fraction,
        read: Reader | None,
        extent: Callable[[], tuple[Fraction, Fraction]],
    ) -> None:
        self._name, self._period, self._read, self._extent = name, period, read, extent
        self._like = filters.likeness(first)
        self.flag = fields.flagged_order(first)
        """The field order that a frame is flagged with, of those seen so far."""
        self._passed = 0
        self._passing: list[VideoFrame] = []
        width, height, _ = self._like
        self._may_comb = min(width, height) >= fields.SMALLEST_SIDE and bool(height <= _TALLEST_INTERLACED or self.flag)

    def _samples(self, places: int, length: int, spare: float) -> Iterator[list[VideoFrame]]:
        if self._read is None:
            return
        start, end = self._extent()
        places = max(1, min(places, int((end - start) / (length * self._period))))
        times = [start + (end - start) * Fraction(place, places) for place in range(places)]
        for burst in bursts(self._read, times, length, spare):
            yield [frame for frame in burst if filters.likeness(frame) == self._like]

    @cached_property
    def _survey(self) -> Survey:
        width, height, _ = self._like
        if not self._may_comb:
            return Survey("unknown", None)

        def noting_flags() -> Iterator[list[VideoFrame]]:
            frames = _PIXELS_FOR_SCAN // (width * height)
            places = min(max(frames // BURST, _PLACES_FOR_SCAN[0]), _PLACES_FOR_SCAN[-1])
            for burst in self._samples(places, BURST, frames):
                self.flag = self.flag or next(filter(None, map(fields.flagged_order, burst)), None)
                yield burst

        return survey(noting_flags())

    def settled(self, options: PrefilterOptions, turns: Sequence[str]) -> PrefilterOptions:
        """The options with a rectangle for `auto`, and with the field order of a source that has no flag."""
        if (options.bob or options.ivtc) and not options.field_order and self._survey.order and not self.flag:
            options = replace(options, field_order=self._survey.order)
        if options.crop == "auto" and self._read:
            options = replace(options, crop=self._picture(turns))
        return options

    def _picture(self, turns: Sequence[str]) -> Rectangle | None:
        luma, sizes = fields.Luma(), []

        def displayed() -> Iterator[VideoFrame]:
            for frame in itertools.chain.from_iterable(self._samples(_PLACES_FOR_BARS, 1, math.inf)):
                upright = filters.apply(frame, *turns) if turns else frame
                sizes.append((upright.width, upright.height))
                yield upright

        picture = find_picture(map(luma, displayed()))
        if picture is None:
            log.warning("--crop auto saw only black frames in %s, so nothing is cut", self._name)
            return None
        width, height, left, top = picture
        if (width, height) == sizes[0]:
            log.info("--crop auto found no black bars")
            return None
        log.info(
            "cropping to %dx%d: %d cut from the top, %d from the bottom, %d from the left and %d from the right "
            "(--crop %d:%d:%d:%d)",
            width, height, top, sizes[0][1] - height - top, left, sizes[0][0] - width - left, *picture,
        )  # fmt: skip
        return picture

    def mind(self, frame: VideoFrame) -> None:
        """Warn at the first frame that is flagged as interlaced, unless a sample was. Sample a pipe as it passes."""
        if frame.interlaced_frame and not self.flag:
            self.flag = fields.flagged_order(frame)
            log.warning(_INTERLACED, self._name)
        if self._read or self.flag or not self._may_comb or filters.likeness(frame) != self._like:
            return
        place, number = divmod(self._passed, _PIPE_STRIDE)
        self._passed += 1
        if number < 2 * BURST and place in range(_PLACES_FOR_SCAN.stop):
            self._passing.append(frame)
        if len(self._passing) == 2 * BURST:
            found, self._passing = survey(itertools.batched(self._passing, BURST)), []
            if found.order:
                self._may_comb = False
                log.warning(_TELECINED if self._is_film(found) else _INTERLACED, self._name)

    def _is_film(self, found: Survey) -> bool:
        return found.scan == ("shifted" if is_pal(self._period) else "telecined")

    def advise(self, options: PrefilterOptions, *, deinterlace: bool) -> None:
        """Warn if the pictures call for other flags than those given."""
        name, (scan, order) = self._name, self._survey
        is_film = self._is_film(self._survey)
        is_video = order is not None and not is_film
        if options.ivtc:
            if scan == "interlaced":
                log.warning("%s looks like interlaced video, not film; --bob suits that better", name)
            elif scan == "progressive" and 1 / self._period < 59 and round(1 / self._period) not in (24, 25, 50):
                log.warning("%s shows no combing; inverse telecine will still drop one frame in five", name)
        elif options.bob or deinterlace:
            used = options.field_order or self.flag or (order if options.bob else "tff")
            if is_film:
                log.warning("%s looks like film; --ivtc would recover its own frames", name)
            elif order and order != used:
                log.warning("%s is read as %s, but moves the other way; give --field-order %s", name, used, order)
        elif is_film:
            log.warning(_TELECINED, name)
        elif is_video or (self.flag and scan == "unknown"):
            log.warning(_INTERLACED, name)
        elif self.flag:
            log.info("%s is flagged as having fields, but the frames that were sampled are whole", name)
