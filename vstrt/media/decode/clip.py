"""The video of a source, between `--start` and `--end`, as upright pictures that can be read from any time."""

import bisect
import itertools
import logging
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING

import av
from av import VideoFrame

from vstrt.errors import UsageError, VstrtError
from vstrt.media.clock import Timed, exact
from vstrt.media.decode.damage import Losses, stated_end
from vstrt.media.decode.nvdec import Nvdec
from vstrt.media.decode.reader import Reader, emptying
from vstrt.media.decode.side_data import SideData
from vstrt.media.decode.source import Source, main_video
from vstrt.media.decode.track_source import TrackSource, start_of
from vstrt.media.filters import graph as filters
from vstrt.media.filters.inspection import Inspection
from vstrt.media.filters.prefilter import Prefilter
from vstrt.media.hdr import Hdr
from vstrt.media.images.kinds import image_libraries, kind_of
from vstrt.media.pixels import Intake
from vstrt.options.settings import Settings
from vstrt.timeline.steps import SourceFrame

if TYPE_CHECKING:
    from vstrt.media.images.read.reader import ImageReader

log = logging.getLogger("vstrt")


@dataclass(frozen=True)
class Span:
    """The output frames from `start` up to `end`, on the source's clock."""

    start: Fraction
    end: Fraction | None = None
    frames_before: int = 0
    """How many of the clip's frames begin before `start`."""
    steady: bool = False
    """The timestamps are known not to jump, so that seeking by them is safe in any container."""


def _open_images(source: Source) -> "ImageReader | None":
    if source.is_pipe or (kind := kind_of(source.files[0])) is None:
        return None
    with image_libraries():
        from vstrt.media.images.read.reader import ImageReader
    return ImageReader(source.files, kind, source.sequence_rate)


class Clip:
    """`zero` is the source's time at which the output starts, and `origin` that of its first frame."""

    zero: Fraction
    origin: Fraction
    side_data: SideData
    _stated_end: Fraction | None
    _reader: "Reader | ImageReader"

    def __init__(self, source: Source, settings: Settings, *, as_first_released: bool = False) -> None:
        self.source = source
        self.as_first_released = as_first_released
        """As 0.1.0 read it: all through FFmpeg, by plain timestamps, with no crop or colour from the container."""
        self.losses = Losses()
        self._settings = settings
        self.images = None if as_first_released else _open_images(source)
        """None for whatever FFmpeg reads."""
        decoded, codec = self._take_images(self.images) if self.images else self._open_video()
        self.period = self._reader.period
        motion = settings.work.rife_options
        self._counts_frames = not motion.fps and (motion.factor.denominator > 1 or settings.work.slow.denominator > 1)
        self.end = None if settings.end is None else self.zero + settings.end
        self.likely_end = min(filter(None, (self.end, self._stated_end)), default=None)
        self.is_trimmed = bool(settings.start)
        start = self.zero + (settings.start or 0)
        if (earliest := next(decoded, None)) is None:
            raise VstrtError(f"no frame of {source.name} can be decoded; the file is damaged or encrypted")
        self.side_data.first(earliest.frame)
        if as_first_released and self.side_data.crop:
            self.side_data.crop = []
            self.side_data.lose(["a crop in its container"])
        self.hdr = self.side_data.hdr
        self._nvdec = Nvdec(source, codec, earliest.frame, settings.work.options.device[0]) if settings.nvdec else None
        read = None if source.is_pipe else self._reader.near
        self._inspection = Inspection(source.name, earliest.frame, self.period, read, self._extent)
        self.prefilter = self._plan_prefilter(earliest.frame)
        self.period, self.sample_aspect = self.prefilter.period, self.prefilter.sample_aspect
        if source.is_pipe or self._reading(start, 1) == (start, 1):
            frames = self.prefilter(self._minded(itertools.chain([earliest], decoded)))
        else:
            decoded.close()
            decoded = self._reader.frames(*self._reading(start, 1), Losses(), steady=False)
            frames = self.prefilter(decoded)
        with self._decoding():
            opening = self._find_start(frames, start if settings.start else None)
        self._pipe = itertools.chain(opening, frames) if source.is_pipe else None
        if not source.is_pipe:
            decoded.close()
        self.is_still = len(opening) == 1 or (self.end is not None and opening[1].time >= self.end)
        self.first = opening[0].frame
        if settings.work.prefilter.vf is not None and self.first.color_trc != earliest.frame.color_trc:
            self.hdr = Hdr()  # The chain has mapped the tones.
        self.intake = Intake(self.first, settings.work.options.matrix)
        self.track_source = TrackSource(
            source=source, stream_index=self.stream_index, period=self._reader.period,
            zero=self.zero, end=self.end, is_trimmed=self.is_trimmed, slow=settings.work.slow,
            has_container=not source.is_pipe and self.images is None,
        )  # fmt: skip
        if settings.tracks_from:
            self.track_source = self.track_source.replaced_by(
                settings.tracks_from, min(self._reader.clock.anchor, self.origin)
            )
            self.zero = self.track_source.zero - self.track_source.ahead

    def _open_video(self) -> tuple[Generator[Timed], str]:
        """The frames from just before the start on, and the codec's name."""
        source, container = self.source, self.source.open()
        stream = main_video(container, source.frames_by_track(container))
        if stream is None or stream.cctx is None:
            container.close()
            lack = "no video track" if stream is None else "video in a codec that cannot be decoded"
            raise VstrtError(f"{source.name} has {lack}")
        self.stream_index, self.other_tracks = stream.index, len(container.streams) - 1
        self.sample_aspect = exact(stream.sample_aspect_ratio) or Fraction(1)
        self.side_data = SideData(source.name, stream)
        self._reader = reader = Reader(source, container, stream, as_first_released=self.as_first_released)
        self.zero, self._stated_end = start_of(container, reader.clock.anchor), stated_end(container, stream)
        self._is_y4m, codec = container.format.name == "yuv4mpegpipe", stream.cctx.name
        if source.is_pipe:
            return reader.piped(container, self.losses), codec
        container.close()
        return reader.opening(self.zero + (self._settings.start or 0)), codec

    def _take_images(self, images: "ImageReader") -> tuple[Generator[Timed], str]:
        self.stream_index, self.other_tracks, self._is_y4m = 0, 0, False
        self.sample_aspect, self.side_data = images.metadata.sample_aspect, SideData(self.source.name, None)
        self._reader, self.zero, self._stated_end = images, Fraction(0), images.end
        return images.opening(self._settings.start or self.zero), images.kind

    def read_first_again(self) -> None:
        """After the colours of `images` have been fitted to the output."""
        with closing(self._reader.frames(*self._reading(self.origin, 1), Losses(), steady=False)) as decoded:
            self.first = next(self._trimmed(self.prefilter(decoded))).frame

    def _extent(self) -> tuple[Fraction, Fraction]:
        anchor = self._reader.clock.anchor
        return anchor, self._stated_end or max(self._reader.times(exact=False)[0], default=anchor)

    def _plan_prefilter(self, first: VideoFrame) -> Prefilter:
        settings, turns = self._settings, filters.upright(first)
        aspect = 1 / self.sample_aspect if any(it.startswith("transpose") for it in turns) else self.sample_aspect
        options = self._inspection.settled(settings.work.prefilter, self.side_data.crop + turns)
        prefilter = Prefilter(
            options, first, self.period, self._reader.clock.anchor, sample_aspect=aspect,
            turns=self.side_data.crop + turns, matrix=settings.work.options.matrix, deinterlace=settings.deinterlace,
        )  # fmt: skip
        if turns or prefilter.reshapes:
            self.side_data.lose_spherical()
        if prefilter.chain and prefilter.chain.moves_time and (self.other_tracks or settings.tracks_from):
            raise UsageError(
                f"{prefilter.chain.moves_time} in --vf would put the video out of step with the other tracks; "
                "use --start, --end or --slow"
            )
        if prefilter.stateful and settings.in_segments:
            raise UsageError(
                f"--resume and --cluster cannot run {prefilter.stateful} in --vf: it may keep state from frame to "
                "frame, so segments would differ from an unbroken run; leave them out, or filter the source first"
            )
        if prefilter.stateful and settings.start:
            log.info("%s may keep state, so the frames before --start are filtered too", prefilter.stateful)
        return prefilter

    def advise(self) -> None:
        """Warn of what an image will lose, or if samples of the source's fields call for other flags."""
        if self.images:
            self.images.name_losses(self.source.name)
        is_video = not self.is_still and not (self.images and self.images.is_animation)
        if is_video and not (self.prefilter.chain and self.prefilter.chain.deinterlaces):
            self._inspection.advise(self._settings.work.prefilter, deinterlace=self._settings.deinterlace)

    def _reading(self, time: Fraction, frames: int) -> tuple[Fraction, int]:
        """From when to decode, and with what lead, for so many right frames ahead of `time`."""
        if self.prefilter.stateful:
            return self._reader.clock.anchor, 1
        seconds, lead = self.prefilter.lead(frames)
        return time - seconds, lead

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise VstrtError(f"decoding {self.source.name} failed: {error.strerror}") from error

    def _find_start(self, frames: Iterator[Timed], start: Fraction | None) -> list[Timed]:
        """The clip's first two frames. One that is shown before `start` counts only if it stays well past it."""
        if start is not None:
            slack = self.period * Fraction(3, 2)
            frames = itertools.dropwhile(lambda it: it.time < start and it.time + it.duration < start + slack, frames)
        opening = list(itertools.islice(frames, 2))
        if not opening and start is None:
            raise VstrtError(f"--vf leaves no frame of {self.source.name}")
        if not opening or (self.end is not None and opening[0].time >= self.end):
            raise VstrtError(f"{self.source.name} has no frame in the range that --start and --end give")
        self._first_time = opening[0].time
        self.origin = self._first_time if start is None else max(self._first_time, start)
        if start is None:
            self.zero = min(self.zero, self.origin)
        else:
            self.zero = self.origin if self.origin - start <= 2 * self.period else start
        return opening

    def _minded(self, frames: Iterator[Timed]) -> Iterator[Timed]:
        """Warns of what only begins in mid-stream."""
        for timed in frames:
            if not self.prefilter.joins_fields:
                self._inspection.mind(timed.frame)
            if timed.frame.key_frame:
                self.side_data.mind(timed.frame)
            yield timed

    def pictures(self, span: Span, before: int) -> Generator[SourceFrame]:
        """From `before` pictures ahead of the one that is shown at the span's start, to the clip's end."""
        if self._pipe is None:
            reading = self._reading(span.start, before + 1)
            decoded = self._reader.frames(*reading, self.losses, steady=span.steady, nvdec=self._nvdec)
        frames = self._trimmed(self._pipe or self.prefilter(self._minded(decoded)))
        with self._decoding():
            early: deque[Timed] = deque(maxlen=before + 2)
            for timed in frames:
                early.append(timed)
                if timed.time >= span.start:
                    break
            first_number = span.frames_before - sum(timed.time < span.start for timed in early)
            for number, timed in enumerate(itertools.chain(emptying(early), frames), first_number):
                yield self.intake.picture(number, timed)

    def _trimmed(self, frames: Iterator[Timed]) -> Iterator[Timed]:
        for frame, time, duration in frames:
            if self.end is not None and time >= self.end:
                return
            if time >= self._first_time:
                since, until = max(time, self.origin), time + duration
                if self.end is not None and until > self.end + self.period:
                    until = self.end
                yield Timed(frame, since, until - since)

    def has_rate(self, rate: Fraction) -> bool:
        """Whether every frame lasts the same, at this rate. It reads a file's packets if the header says so."""
        if rate * self.period != 1 or (self.prefilter.stateful and not self.prefilter.is_even):
            return False
        if self.prefilter.is_even or self._is_y4m or self.source.is_pipe:
            return self.prefilter.is_even or self._is_y4m
        times = self.prefilter.times(self._reader.times(exact=False)[0], self._first_time)
        return all(later - earlier == self.period for earlier, later in itertools.pairwise(times))

    def split(self, seconds: Fraction) -> Sequence[Span]:
        """Spans of this length that cover the clip. Only a factor that is no whole number needs `frames_before`."""
        every, steady = self._reader.times(exact=self._counts_frames)
        made = self.prefilter.times(every, self._first_time)
        times = [max(it, self.origin) for it in made if self.end is None or it < self.end]
        count = (max(times, default=self.origin) - self.origin) // seconds + 1
        starts = [self.origin + number * seconds for number in range(count)]
        return [
            Span(start, end, bisect.bisect_left(times, start), steady)
            for start, end in itertools.zip_longest(starts, starts[1:])
        ]
